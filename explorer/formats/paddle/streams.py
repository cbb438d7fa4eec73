"""Paddle's own stream of tensors: for each, a version, its LoD levels, a description and its values."""

import struct
from collections.abc import Iterator
from math import prod

from explorer.core import progress
from explorer.core.dtypes import DTYPES
from explorer.core.errors import PastLimit
from explorer.core.files import File
from explorer.core.messages import tr
from explorer.core.source import Slice
from explorer.core.tensor import StoredTensor
from explorer.core.tree import MAX_NODES
from explorer.formats.paddle.protobuf import tensor_description

# By their numbers in Paddle's VarType.
_DTYPES = {
    **dict(enumerate(("bool", "int16", "int32", "int64", "float16", "float32", "float64"))),
    **dict(enumerate(("uint8", "int8", "bfloat16", "complex64", "complex128"), 20)),
    32: "float8_e4m3fn",
    33: "float8_e5m2",
    **dict(enumerate(("uint16", "uint32", "uint64"), 36)),
}
_MAX_LEVELS = 8
_MAX_DESCRIPTION_BYTES = 1024
_UINT32, _UINT64 = "<I", "<Q"


def tensors_in(file: File) -> Iterator[StoredTensor]:
    position = 0

    def take(size: int) -> int:
        nonlocal position
        position += size
        if position > file.size:
            raise EOFError
        return position - size

    def number(code: str) -> int:
        size = struct.calcsize(code)
        return int(struct.unpack(code, file.read(take(size), size))[0])

    for _ in range(MAX_NODES):
        if position == file.size:
            return
        progress.check()
        # Both versions are 0.
        if number(_UINT32) or (levels := number(_UINT64)) > _MAX_LEVELS:
            raise ValueError(tr("no tensor starts at byte {position:,}", position=position))
        for _ in range(levels):
            take(number(_UINT64))
        if number(_UINT32) or (length := number(_UINT32)) > _MAX_DESCRIPTION_BYTES:
            raise ValueError(tr("the tensor at byte {position:,} has no description", position=position))
        code, shape = tensor_description(file.read(take(length), length))
        if code not in _DTYPES:
            raise ValueError(tr("a tensor has the unknown dtype {dtype}", dtype=code))
        dtype = DTYPES[_DTYPES[code]]
        size = prod(shape) * dtype.size
        yield StoredTensor.over(Slice(file, take(size), size), dtype, shape).checked()
    raise PastLimit(tr("it has more than {limit:,} tensors", limit=MAX_NODES))
