""".npy and .npz files. Arrays of objects are read as inertly as any pickle."""

import io
import json
from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Any

from explorer.core import text
from explorer.core.account import SideData, Unread
from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.dtypes import DTYPES
from explorer.core.errors import Refused
from explorer.core.files import Embedded, File
from explorer.core.objects import Opaque
from explorer.core.shapes import Shape
from explorer.core.source import Buffer, ByteSource, Slice
from explorer.core.tensor import Storage, StoredTensor, Tensor, strides_of
from explorer.formats.containers.trailing import rest_after
from explorer.formats.paddle import pickled
from explorer.formats.pickles.arrays import swapped
from explorer.formats.safetensors import framework_of
from explorer.formats.zip import archive
from explorer.formats.zip.writer import ArchiveWriter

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
        members.as_checkpoint(file, Format("npz", "NumPy", framework_of(metadata))), metadata=metadata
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


def can_hold(tensor: Tensor) -> bool:
    return tensor.dtype.numpy_code is not None


def write_npy(tensor: Tensor, write: Callable[[Buffer], None]) -> None:
    from numpy.lib import format as npy

    header = io.BytesIO()
    fields: dict[str, Any] = {
        "descr": tensor.dtype.numpy().str,
        "fortran_order": False,
        "shape": tensor.shape,
    }
    npy.write_array_header_1_0(header, fields)
    write(header.getvalue())
    for chunk in tensor.chunks():
        write(chunk)


def write_npz(tensors: dict[str, Tensor], metadata: dict[str, str], write: Callable[[Buffer], None]) -> None:
    """The metadata goes into the zip comment, which numpy ignores."""
    if others := [name for name, value in tensors.items() if not isinstance(value, Tensor)]:
        raise Refused(f"Only arrays of numbers can be written to an .npz file. Drop {text.some(others)}.")
    zipped = ArchiveWriter(write)
    for name, tensor in tensors.items():
        with zipped.member(f"{name}.npy", tensor.nbytes + _MAX_HEADER_BYTES) as write_member:
            write_npy(tensor, write_member)
    comment = json.dumps({"format": "", **metadata}).encode()
    zipped.finish(
        comment if len(comment) < 1 << 16 else json.dumps({"format": metadata.get("format", "")}).encode()
    )


def write_csv(tensor: Tensor, write: Callable[[Buffer], None]) -> None:
    """A line per row of the last axis; a vector is one column. Each number reads back exactly."""
    columns, column = tensor.shape[-1] if len(tensor.shape) > 1 else 1, 0
    for block in tensor.blocks(1 << 16):
        values = block if tensor.dtype.numpy_code else block.astype("f4")
        cells = values.astype("u1" if tensor.dtype.kind == "bool" else values.dtype).astype(str).tolist()
        ends = ["," if (column + at + 1) % columns else "\n" for at in range(len(cells))]
        write("".join(map(str.__add__, cells, ends)).encode())
        column += len(cells)
