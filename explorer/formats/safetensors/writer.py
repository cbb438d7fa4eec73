"""Writes tensors by name as a safetensors file."""

import json
from collections import Counter
from typing import Any

from explorer.core.ahead import Ahead
from explorer.core.cloning import SMALLEST_CLONE, cloned, padding_for
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.source import ByteSource
from explorer.core.tensor import StoredTensor, Tensor
from explorer.formats.safetensors.header import LENGTH_BYTES, MAX_HEADER_BYTES, METADATA_KEY, PAIRED
from explorer.formats.spec import Contents, Write

_ALIGNMENT = 8


def write_safetensors(contents: Contents, write: Write) -> None:
    tensors: dict[str, Tensor] = contents.root
    # Wider elements go first, which leaves every tensor aligned for mapping.
    in_file_order = sorted(tensors, key=lambda name: -tensors[name].dtype.size)
    header: dict[str, Any] = {METADATA_KEY: contents.metadata} if contents.metadata else {}
    header.update(dict.fromkeys(tensors))
    end = 0
    for name in in_file_order:
        tensor = tensors[name]
        shape = [*tensor.shape[:-1], tensor.shape[-1] * 2] if tensor.dtype is PAIRED else tensor.shape
        start, end = end, end + tensor.nbytes
        header[name] = {"dtype": tensor.dtype.safetensors, "shape": shape, "data_offsets": (start, end)}
    encoded = _encoded(header)
    sources = {name: source for name in tensors if (source := _whole_source(tensors[name]))}
    starts = {source: len(encoded) + header[name]["data_offsets"][0] for name, source in sources.items()}
    encoded += b" " * _padding_to_clone_most(starts, write)
    if len(encoded) > MAX_HEADER_BYTES:
        raise Refused(tr("The list of tensors is larger than the 100 MB that safetensors allows."))
    write(len(encoded).to_bytes(LENGTH_BYTES, "little") + encoded)
    with Ahead(map(tensors.__getitem__, in_file_order)) as ahead:
        for name in in_file_order:
            if not (name in sources and cloned(sources[name], write)):
                for chunk in ahead.chunks(tensors[name]):
                    write(chunk)


def _padding_to_clone_most(starts: dict[ByteSource, int], write: Write) -> int:
    """Tensors have no gaps between them, so the header's padding must serve for all."""
    served = Counter[int]()
    for source, start in starts.items():
        padding = padding_for(source, write, LENGTH_BYTES + start)
        if padding is not None and not padding % _ALIGNMENT:
            served[padding] += source.size
    return max(served, key=served.__getitem__, default=0)


def _whole_source(tensor: Tensor) -> ByteSource | None:
    """Of a tensor that is worth cloning, and is all of its storage."""
    if isinstance(tensor, StoredTensor) and SMALLEST_CLONE <= tensor.storage.source.size == tensor.nbytes:
        return tensor.storage.source if tensor.contiguous else None
    return None


def _encoded(header: dict[str, Any]) -> bytes:
    try:
        encoded = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise Refused(tr("A key is not valid Unicode, so safetensors cannot hold it.")) from None
    return encoded + b" " * (-len(encoded) % _ALIGNMENT)
