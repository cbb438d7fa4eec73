"""Just enough of PNG to write an RGB picture."""

import struct

import numpy as np
from zlib_ng import zlib_ng

from explorer.core.shapes import Array

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_BITS_PER_CHANNEL = 8
_RGB = 2
# For the compression, the filter method and the interlacing.
_DEFAULT_METHODS = (0, 0, 0)


def as_png(picture: Array) -> bytes:
    """`picture` is uint8, and height × width × 3."""
    height, width, _ = picture.shape
    header = struct.pack(">2I5B", width, height, _BITS_PER_CHANNEL, _RGB, *_DEFAULT_METHODS)
    # Each line starts with a zero, which says that it is not filtered.
    lines = np.pad(picture.reshape(height, -1), ((0, 0), (1, 0))).tobytes()
    return (
        _SIGNATURE + _chunk(b"IHDR", header) + _chunk(b"IDAT", zlib_ng.compress(lines)) + _chunk(b"IEND", b"")
    )


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib_ng.crc32(kind + data))
