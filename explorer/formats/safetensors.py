"""safetensors: a JSON header, then the tensors back to back."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Any

from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.dtypes import DTYPES
from explorer.core.errors import PastLimit, Refused, Unreadable
from explorer.core.files import File
from explorer.core.source import Buffer, Partial, Slice
from explorer.core.speed import paused_gc
from explorer.core.tensor import StoredTensor, Tensor, is_shape

MAX_HEADER_BYTES = 100_000_000
METADATA_KEY = "__metadata__"

_BY_CODE = {dtype.safetensors: dtype for dtype in DTYPES.values() if dtype.safetensors}
# The header counts 4-bit items, where torch counts the bytes that hold two each.
_PAIRED = DTYPES["float4_e2m1fn_x2"]
_SIX_BITS = ("F6_E2M3", "F6_E3M2")
_FRAMEWORKS = {"pt": "torch", "paddle": "paddle", "pd": "paddle"}
FORMAT_TAGS = {"torch": "pt", "paddle": "paddle"}
RANK_PREFIX = "shard-"
JOIN_PIECES = (
    "Join the pieces with torch.distributed.checkpoint's HuggingFaceStorageReader, or save with "
    "enable_consolidation=True."
)


def is_safetensors(head: bytes) -> bool:
    return head[8:].lstrip().startswith(b"{") and head[4:8] == bytes(4)


def read_safetensors(file: File) -> Checkpoint:
    length = int.from_bytes(file.read(0, 8), "little")
    if length > MAX_HEADER_BYTES:
        raise PastLimit("its header is larger than the 100 MB that safetensors allows")
    if 8 + length > file.size:
        raise EOFError
    with paused_gc():
        header = json.loads(file.read(8, length).decode())
        metadata = header.pop(METADATA_KEY, None) or {}
        if not all(type(value) is str for value in metadata.values()):
            raise ValueError("its metadata holds something other than text")
        root = {name: _tensor(file, 8 + length, name, entry) for name, entry in header.items()}
    end = 0
    for (start, stop), name in sorted((entry["data_offsets"], name) for name, entry in header.items()):
        if start != end:
            raise ValueError(f"{name} does not start where the tensor before it ends")
        end = stop
    if 8 + length + end < file.size:
        raise ValueError("it goes on after its last tensor")
    format = Format("safetensors", "safetensors", framework_of(metadata))
    return replace(Checkpoint.of(file, format, root, metadata), cut_short=8 + length + end > file.size)


def holds_pieces(checkpoint: Checkpoint) -> bool:
    """Whole tensors have this entry too, as does the first rank, with offsets of 0. Only the name differs."""
    pieces = checkpoint.metadata.get("DCP_SHARDING_INFO", "")
    is_later_rank = re.search(r'"saved_offsets": \[[0, ]*[1-9]', pieces) is not None
    return bool(pieces) and (checkpoint.name.startswith(RANK_PREFIX) or is_later_rank)


def framework_of(metadata: dict[str, str]) -> str | None:
    return _FRAMEWORKS.get(metadata.get("format", ""))


def _tensor(file: File, data_start: int, name: str, entry: Any) -> Tensor:
    match entry:
        case {"dtype": str(code), "shape": list(shape), "data_offsets": [int(start), int(stop)]}:
            pass
        case _:
            raise ValueError(f"the header entry of {name} is incomplete")
    if code in _SIX_BITS:
        raise _unaligned(file, name, code)
    if code not in _BY_CODE:
        raise ValueError(f"{name} has the unknown dtype {code}")
    if not is_shape(shape):
        raise ValueError(f"{name} has an impossible shape")
    dtype = _BY_CODE[code]
    if dtype is _PAIRED:
        if not shape or shape[-1] % 2:
            raise _unaligned(file, name, f"{code} with an odd last axis")
        shape = [*shape[:-1], shape[-1] // 2]
    if prod(shape) * dtype.size != stop - start:
        raise ValueError(f"the shape of {name} does not match its {stop - start} bytes")
    tensor = StoredTensor.over(Slice(file, data_start + start, stop - start), dtype, tuple(shape))
    if data_start + stop > file.size and stop > start:
        tensor.storage.source = Partial(file, data_start + start, max(0, file.size - data_start - start))
    return tensor if stop > start else tensor.checked()


def _unaligned(file: File, name: str, what: str) -> Unreadable:
    return Unreadable(
        f"{file.path.name} holds {name} as {what}, which cannot be read: neither torch nor Paddle has such "
        "a tensor. Save it in a wider type."
    )


def can_hold(tensor: Tensor) -> bool:
    return tensor.dtype.safetensors is not None and (tensor.dtype is not _PAIRED or bool(tensor.shape))


def write_safetensors(
    tensors: dict[str, Tensor], metadata: dict[str, str], write: Callable[[Buffer], None]
) -> None:
    # Wider elements go first, which leaves every tensor aligned for mapping.
    laid_out = sorted(tensors, key=lambda name: -tensors[name].dtype.size)
    header: dict[str, Any] = {METADATA_KEY: metadata} if metadata else {}
    header.update(dict.fromkeys(tensors))
    end = 0
    for name in laid_out:
        tensor = tensors[name]
        shape = [*tensor.shape[:-1], tensor.shape[-1] * 2] if tensor.dtype is _PAIRED else tensor.shape
        start, end = end, end + tensor.nbytes
        header[name] = {"dtype": tensor.dtype.safetensors, "shape": shape, "data_offsets": (start, end)}
    try:
        encoded = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise Refused("A key is not valid Unicode, so safetensors cannot hold it.") from None
    encoded += b" " * (-len(encoded) % 8)
    if len(encoded) > MAX_HEADER_BYTES:
        raise Refused("The list of tensors is larger than the 100 MB that safetensors allows.")
    write(len(encoded).to_bytes(8, "little") + encoded)
    for name in laid_out:
        for chunk in tensors[name].chunks():
            write(chunk)
