""".npy and .npz files. Arrays of objects are named but never unpickled."""

import io
import json
from collections.abc import Callable
from math import prod
from typing import Any

from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.dtypes import DTYPES
from explorer.core.files import File
from explorer.core.objects import Opaque
from explorer.core.source import Buffer, ByteSource, Slice
from explorer.core.tensor import Storage, StoredTensor, Tensor, strides_of
from explorer.formats import archive
from explorer.formats.archive_writer import ArchiveWriter
from explorer.formats.pickles.arrays import swapped
from explorer.formats.safetensors import framework_of

_MAGIC = b"\x93NUMPY"
_MAX_HEADER_BYTES = 10_240


def is_npy(head: bytes) -> bool:
    return head.startswith(_MAGIC)


def read_npy(file: File) -> Checkpoint:
    return Checkpoint.of(file, Format("npy", "NumPy", None), _array(file))


def is_npz(listing: archive.Listing) -> bool:
    return bool(listing.members) and all(name.endswith(".npy") for name in listing.members)


def read_npz(file: File, listing: archive.Listing) -> Checkpoint:
    root = {name.removesuffix(".npy"): _array(member) for name, member in listing.members.items()}
    saved = json.loads(listing.comment) if listing.comment.startswith(b'{"format": ') else {}
    metadata = {key: value for key, value in saved.items() if type(value) is str}
    return Checkpoint.of(file, Format("npz", "NumPy", framework_of(metadata)), root, metadata)


def _array(source: ByteSource) -> Tensor | Opaque:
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
    dtype = DTYPES.get(described.name)
    if dtype is None:
        return Opaque(f"NumPy array {described.name} {list(shape)}")
    data: ByteSource = Slice(source, head.tell(), prod(shape) * dtype.size)
    if head.tell() + data.size > source.size:
        raise EOFError
    if described.byteorder == ">":
        data = swapped(data, dtype)
    strides = strides_of(shape, fortran)
    return StoredTensor(Storage(data, data.size, dtype), dtype, shape, strides).checked()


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
