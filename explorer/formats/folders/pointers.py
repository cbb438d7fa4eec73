"""The small text files in which a trainer notes which checkpoint it saved last."""

import codecs
from typing import NamedTuple

from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.storage.locations import open_source

_MAX_BYTES = 4096
_UTF_16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Pointer(NamedTuple):
    # One line, without the white space around it.
    text: str
    # Why its trainer would not read it so, though a person would.
    flaw: str | None


def read_pointer(path: Location) -> Pointer:
    """Raises Unreadable unless the file holds one line of text."""
    file = open_source(path)
    try:
        size, content = file.size, file.read(0, min(file.size, _MAX_BYTES))
    finally:
        file.close()
    encoding = "utf-16" if content.startswith(_UTF_16_MARKS) else "utf-8-sig"
    text = content.decode(encoding, "replace").strip()
    if size > _MAX_BYTES or not text.isprintable() or "\N{REPLACEMENT CHARACTER}" in text:
        raise Unreadable(
            tr("{file} should name one checkpoint, but is not one line of text.", file=path.name)
        )
    if not text:
        raise Unreadable(tr("{file} should name a checkpoint, but is empty.", file=path.name))
    if not content.startswith((codecs.BOM_UTF8, *_UTF_16_MARKS)):
        return Pointer(text, None)
    flaw = tr(
        "{file} starts with a byte order mark, which its trainer takes for a part of the name. Save it as "
        "plain UTF-8.",
        file=path.name,
    )
    return Pointer(text, flaw)
