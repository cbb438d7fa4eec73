""".npy and .npz files. Arrays of objects are read as inertly as any pickle."""

import io
import json
from dataclasses import replace
from math import prod

from explorer.core.account import SideData, Unread
from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.dtypes import DTYPES
from explorer.core.files import Embedded, File
from explorer.core.objects import Opaque
from explorer.core.shapes import Shape
from explorer.core.source import ByteSource, Slice
from explorer.core.tensor import Storage, StoredTensor, Tensor, strides_of
from explorer.formats.containers.trailing import rest_after
from explorer.formats.paddle import pickled
from explorer.formats.pickles.arrays import swapped
from explorer.formats.safetensors.header import tagged_framework
from explorer.formats.zip import archive

NPY = Format("npy", "NumPy", None)

# Text, bytes, dates and durations.
_KINDS_WITHOUT_NUMBERS = "USMm"
_MAGIC = b"\x93NUMPY"
_MAX_HEADER_BYTES = 10_240


def is_npy(head: bytes) -> bool:
    return head.startswith(_MAGIC)


def read_npy(file: File) -> Checkpoint:
    return replace(_read_array(file, "the array"), files=(file,))


def is_npz(listing: archive.Listing) -> bool:
    return bool(listing.members) and all(name.endswith(".npy") for name in listing.members)


def read_npz(file: File, listing: archive.Listing) -> Checkpoint:
    from explorer.formats.containers.members import Members, member_of

    members = Members()
    for name, member in listing.members.items():
        array = _read_array(member_of(file, name, member), "(values)")
        if not isinstance(array.root, Tensor):  # it is through its tensors that a checksum gets checked
            member.verify()
        members.add(name.removesuffix(".npy"), array)
    saved = json.loads(listing.comment) if listing.comment.startswith(b'{"format": ') else {}
    metadata = {key: value for key, value in saved.items() if type(value) is str}
    return replace(
        members.as_checkpoint(file, Format("npz", "NumPy", tagged_framework(metadata))), metadata=metadata
    )


def _read_array(source: File, name: str) -> Checkpoint:
    """`name` is for values that the tree cannot show."""
    from tokenize import TokenError

    from numpy.lib import format as npy

    head = io.BytesIO(source.read(0, min(source.size, _MAX_HEADER_BYTES)))
    read_header = npy.read_array_header_1_0 if npy.read_magic(head) == (1, 0) else npy.read_array_header_2_0
    try:
        shape, fortran, described = read_header(head)
    except (TokenError, SyntaxError):
        raise ValueError("the header of an array is garbled") from None
    except ValueError as error:
        raise (
            EOFError if str(error).startswith("EOF") else ValueError("the header of an array is garbled")
        ) from None
    start = head.tell()
    if described.hasobject:
        return _read_objects(Embedded(Slice(source, start, source.size - start), source.path), shape)
    data: ByteSource = Slice(source, start, prod(shape) * described.itemsize)
    if min(shape, default=0) < 0:
        raise ValueError("an array has an impossible shape")
    if start + data.size > source.size:
        raise EOFError
    found = replace(Checkpoint.of(source, NPY, None), unread=rest_after(source, start + data.size))
    dtype = DTYPES.get(described.name)
    if dtype is None:
        found = replace(found, root=Opaque(f"NumPy array {described} {list(shape)}"))
        if described.kind in _KINDS_WITHOUT_NUMBERS:
            return replace(found, side_data=(SideData(name, data),))
        reason = f"An array of {described} cannot be read as a tensor."
        return replace(found, unread=(Unread(name, reason, content=data), *found.unread))
    if described.byteorder == ">":
        data = swapped(data, dtype)
    tensor = StoredTensor(Storage(data, data.size, dtype), dtype, shape, strides_of(shape, fortran))
    return replace(found, root=tensor.checked())


def _read_objects(file: File, shape: Shape) -> Checkpoint:
    """Such an array is a pickle. `numpy.save` of a dict makes one with no axes, whose item is the root."""
    found = pickled.read_pickle(file)
    items = found.root.state[-1]
    if type(items) is not list or len(items) != prod(shape):
        raise ValueError("an array of objects does not fill its shape")
    format = NPY._replace(framework=found.format.framework)
    return replace(found, format=format, root=items if shape else items[0])
