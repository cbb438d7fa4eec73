"""Writes tensors by name as a safetensors file."""

import json
from typing import Any

from explorer.core.ahead import Ahead
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.tensor import Tensor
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
    write(_encoded(header))
    with Ahead(map(tensors.__getitem__, in_file_order)) as ahead:
        for name in in_file_order:
            for chunk in ahead.chunks(tensors[name]):
                write(chunk)


def _encoded(header: dict[str, Any]) -> bytes:
    try:
        encoded = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise Refused(tr("A key is not valid Unicode, so safetensors cannot hold it.")) from None
    encoded += b" " * (-len(encoded) % _ALIGNMENT)
    if len(encoded) > MAX_HEADER_BYTES:
        raise Refused(tr("The list of tensors is larger than the 100 MB that safetensors allows."))
    return len(encoded).to_bytes(LENGTH_BYTES, "little") + encoded
