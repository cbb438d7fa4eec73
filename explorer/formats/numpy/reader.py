""".npy and .npz files. Arrays of objects are read as inertly as any pickle."""

import io
import json
from dataclasses import replace
from math import prod
from tokenize import TokenError
from typing import Any

from numpy.lib import format as npy

from explorer.core.account import SideData, Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.dtypes import DTYPES
from explorer.core.files import Embedded, File
from explorer.core.messages import tr
from explorer.core.objects import Opaque
from explorer.core.shapes import Shape, strides_of
from explorer.core.source import ByteSource, Slice
from explorer.core.tensor import Storage, StoredTensor, Tensor
from explorer.formats.nesting.members import Members, member_of
from explorer.formats.nesting.trailing import rest_after
from explorer.formats.numpy.specs import MAX_HEADER_BYTES, NPY, NPZ
from explorer.formats.pickles.arrays import swapped
from explorer.formats.safetensors.header import tagged_framework
from explorer.formats.zip import archive

# Text, bytes, dates and durations.
_KINDS_WITHOUT_NUMBERS = "USMm"


def read_npy(file: File) -> Checkpoint:
    return replace(_read_array(file, tr("the array")), files=(file,))


def read_npz(file: File, listing: archive.Listing) -> Checkpoint:
    members = Members()
    for name, member in listing.members.items():
        array = _read_array(member_of(file, name, member), "(values)")
        if not isinstance(array.root, Tensor):  # it is through its tensors that a checksum gets checked
            member.verify()
        members.add(name.removesuffix(".npy"), array)
    saved = json.loads(listing.comment) if listing.comment.startswith(b'{"format": ') else {}
    metadata = {key: value for key, value in saved.items() if type(value) is str}
    format = NPZ.identity._replace(framework=tagged_framework(metadata))
    return replace(members.as_checkpoint(file, format), metadata=metadata)


def _read_array(source: File, name: str) -> Checkpoint:
    """`name` is for values that the tree cannot show."""
    head = io.BytesIO(source.read(0, min(source.size, MAX_HEADER_BYTES)))
    shape, fortran, described = _read_header(head)
    start = head.tell()
    if described.hasobject:
        return _read_objects(Embedded(Slice(source, start, source.size - start), source.path), shape)
    data: ByteSource = Slice(source, start, prod(shape) * described.itemsize)
    if min(shape, default=0) < 0:
        raise ValueError(tr("an array has an impossible shape"))
    if start + data.size > source.size:
        raise EOFError
    found = replace(Checkpoint.of(source, NPY.identity, None), unread=rest_after(source, start + data.size))
    dtype = DTYPES.get(described.name)
    if dtype is None:
        found = replace(
            found, root=Opaque(tr("NumPy array {dtype} {shape}", dtype=described, shape=list(shape)))
        )
        if described.kind in _KINDS_WITHOUT_NUMBERS:
            return replace(found, side_data=(SideData(name, data),))
        reason = tr("An array of {dtype} cannot be read as a tensor.", dtype=described)
        return replace(found, unread=(Unread(name, reason, content=data), *found.unread))
    if described.byteorder == ">":
        data = swapped(data, dtype)
    tensor = StoredTensor(Storage(data, data.size, dtype), dtype, shape, strides_of(shape, fortran))
    return replace(found, root=tensor.checked())


def _read_header(head: io.BytesIO) -> tuple[Shape, bool, Any]:
    """The shape, whether the array is in Fortran's order, and its NumPy dtype."""
    read = npy.read_array_header_1_0 if npy.read_magic(head) == (1, 0) else npy.read_array_header_2_0
    try:
        return read(head)
    except (TokenError, SyntaxError, ValueError) as error:
        # NumPy raises one kind of error for a cut and for damage, so only its words tell them apart.
        if isinstance(error, ValueError) and str(error).startswith("EOF"):
            raise EOFError from None
        raise ValueError(tr("the header of an array is garbled")) from None


def _read_objects(file: File, shape: Shape) -> Checkpoint:
    """Such an array is a pickle. `numpy.save` of a dict makes one with no axes, whose item is the root."""
    from explorer.formats.paddle.pickled import read_pickle

    found = read_pickle(file)
    items = found.root.state[-1]
    if type(items) is not list or len(items) != prod(shape):
        raise ValueError(tr("an array of objects does not fill its shape"))
    format = NPY.identity._replace(framework=found.format.framework)
    return replace(found, format=format, root=items if shape else items[0])
