"""Opens a safetensors file, and checks its whole header first."""

import json
from dataclasses import replace
from math import prod
from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.dtypes import DTYPES
from explorer.core.errors import PastLimit, Unreadable
from explorer.core.files import File
from explorer.core.messages import tr
from explorer.core.shapes import is_shape
from explorer.core.source import Partial, Slice
from explorer.core.speed import paused_gc
from explorer.core.tensor import StoredTensor, Tensor
from explorer.formats.safetensors.header import (
    LENGTH_BYTES,
    MAX_HEADER_BYTES,
    METADATA_KEY,
    PAIRED,
    tagged_framework,
)
from explorer.formats.safetensors.specs import SAFETENSORS

_BY_CODE = {dtype.safetensors: dtype for dtype in DTYPES.values() if dtype.safetensors}
_SIX_BITS = ("F6_E2M3", "F6_E3M2")


def read_safetensors(file: File) -> Checkpoint:
    length = int.from_bytes(file.read(0, LENGTH_BYTES), "little")
    if length > MAX_HEADER_BYTES:
        raise PastLimit(tr("its header is larger than the 100 MB that safetensors allows"))
    data_start = LENGTH_BYTES + length
    if data_start > file.size:
        raise EOFError
    with paused_gc():
        # The hook only gives other threads their turns, or a large header would stall the window.
        header = json.loads(file.read(LENGTH_BYTES, length).decode(), object_hook=lambda entry: entry)
        metadata = header.pop(METADATA_KEY, None) or {}
        if not all(type(value) is str for value in metadata.values()):
            raise ValueError(tr("its metadata holds something other than text"))
        root = {name: _tensor(file, data_start, name, entry) for name, entry in header.items()}
    end = data_start + _size_of_data(header)
    if end < file.size:
        raise ValueError(tr("it goes on after its last tensor"))
    format = SAFETENSORS.identity._replace(framework=tagged_framework(metadata))
    return replace(Checkpoint.of(file, format, root, metadata), cut_short=end > file.size)


def _size_of_data(header: dict[str, Any]) -> int:
    end = 0
    # By their middles, so that an empty tensor comes before another that starts at the same byte.
    for name in sorted(header, key=lambda name: sum(header[name]["data_offsets"])):
        start, stop = header[name]["data_offsets"]
        if start != end:
            raise ValueError(tr("{name} does not start where the tensor before it ends", name=name))
        end = stop
    return end


def _tensor(file: File, data_start: int, name: str, entry: Any) -> Tensor:
    # A match statement would take as long as all the rest.
    try:
        code, shape, (start, stop) = entry["dtype"], entry["shape"], entry["data_offsets"]
    except (KeyError, TypeError, ValueError):
        raise _incomplete(name) from None
    if not (type(code) is str and type(shape) is list and type(start) is type(stop) is int):
        raise _incomplete(name)
    if code in _SIX_BITS:
        raise _unaligned(file, name, code)
    if code not in _BY_CODE:
        raise ValueError(tr("{name} has the unknown dtype {dtype}", name=name, dtype=code))
    if not is_shape(shape):
        raise ValueError(tr("{name} has an impossible shape", name=name))
    dtype = _BY_CODE[code]
    if dtype is PAIRED:
        if not shape or shape[-1] % 2:
            raise _unaligned(file, name, tr("{dtype} with an odd last axis", dtype=code))
        shape = [*shape[:-1], shape[-1] // 2]
    if prod(shape) * dtype.size != stop - start:
        raise ValueError(
            tr("the shape of {name} does not match its {size} bytes", name=name, size=stop - start)
        )
    tensor = StoredTensor.over(Slice(file, data_start + start, stop - start), dtype, tuple(shape))
    if data_start + stop > file.size and stop > start:
        tensor.storage.source = Partial(file, data_start + start, max(0, file.size - data_start - start))
    return tensor if stop > start else tensor.checked()


def _incomplete(name: str) -> ValueError:
    return ValueError(tr("the header entry of {name} is incomplete", name=name))


def _unaligned(file: File, name: str, dtype: str) -> Unreadable:
    return Unreadable(
        tr(
            "{file} holds {name} as {dtype}, which cannot be read: neither torch nor Paddle has such a "
            "tensor. Save it in a wider type.",
            file=file.path.name,
            name=name,
            dtype=dtype,
        )
    )
