"""What reading and writing both know of the header."""

from explorer.core.dtypes import DTYPES

# The file starts with the header's length.
LENGTH_BYTES = 8
MAX_HEADER_BYTES = 100_000_000
METADATA_KEY = "__metadata__"
# The header counts 4-bit items, where torch counts the bytes that hold two each.
PAIRED = DTYPES["float4_e2m1fn_x2"]
# What the metadata's "format" is for each framework.
FORMAT_TAGS = {"torch": "pt", "paddle": "paddle"}

_FRAMEWORKS = {"pt": "torch", "paddle": "paddle", "pd": "paddle"}


def tagged_framework(metadata: dict[str, str]) -> str | None:
    return _FRAMEWORKS.get(metadata.get("format", ""))
