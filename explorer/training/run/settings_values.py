"""Turns a file of settings into what JSON could hold, be it JSON, YAML or a pickle, which is not run."""

import json
from collections.abc import Callable
from contextlib import closing, nullcontext
from itertools import count
from pathlib import Path
from typing import Any

from explorer.core import text
from explorer.core.account import Content
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.files import Embedded, File
from explorer.core.messages import tr
from explorer.core.objects import Global, Record, fields_of
from explorer.core.source import ByteSource
from explorer.core.speed import Lazy
from explorer.core.tree import named_children
from explorer.formats.detect import read_file
from explorer.formats.json_files import JSON, read_json
from explorer.formats.values import describe, number
from explorer.storage.locations import open_source

# A config that names the 21,000 classes of ImageNet takes 2 MB.
_MAX_BYTES = 16 << 20
# A pickle's parts may be shared or hold themselves, so a small file can unfold without end.
_MAX_VALUES = 500_000
_MAX_DEPTH = 32
_LEFT_OUT = "…"


def read_values(name: str, content: Content) -> tuple[dict[str, Any], frozenset[str]]:
    """With the classes and functions that the file names."""
    # A member of an archive stays open, as the checkpoint owns it.
    opened = nullcontext(content) if isinstance(content, ByteSource) else closing(open_source(content))
    with opened as file:
        if file.size > _MAX_BYTES:
            raise Unreadable(
                tr(
                    "{name} is too large to be read as settings: {size}.",
                    name=name,
                    size=text.size(file.size),
                )
            )
        read = _reader_for(name)(Embedded(file, Path(name)))
        values = _of_json(read.root) if read.format is JSON.identity else _as_plain(read.root)
    if not isinstance(values, dict):
        raise Unreadable(tr("{name} does not hold settings by name.", name=name))
    return values, read.names


def _reader_for(name: str) -> Callable[[File], Checkpoint]:
    if name.lower().endswith(".json"):
        return read_json
    if name.lower().endswith((".yaml", ".yml")):
        return Lazy("explorer.formats.yaml_files:read_yaml")
    return read_file


def parsed_texts(texts: dict[str, str]) -> dict[str, Any]:
    """Metadata can only be text, so tools put their lists and dicts there as JSON."""
    return {key: _parsed(value) for key, value in texts.items()}


def _parsed(value: str) -> Any:
    if not value.lstrip().startswith(("{", "[")):
        return value
    try:
        return _of_json(json.loads(value))
    except (ValueError, RecursionError):
        return value


def _of_json(root: Any) -> Any:
    """It is plain already, unless it nests too deep. Not copying it matters for kohya's lists of tags."""
    level: list[Any] = [[root]]
    for _ in range(_MAX_DEPTH):
        items = (item for holder in level for item in (holder.values() if type(holder) is dict else holder))
        level = [item for item in items if type(item) in (dict, list)]
    return _as_plain(root) if level else root


def _as_plain(root: Any) -> Any:
    """An object becomes its fields, and an enum its value."""
    return _plain(root, (), count())


def _plain(value: Any, holders: tuple[int, ...], made: "count[int]") -> Any:
    is_past_limit = next(made) > _MAX_VALUES or len(holders) > _MAX_DEPTH
    if value is None or type(value) in (str, bool):
        return value
    fields = fields_of(value)
    if fields is None and type(value) not in (list, tuple, set, frozenset):
        return _single_value(value)
    if is_past_limit or id(value) in holders:
        return _LEFT_OUT
    holders = (*holders, id(value))
    if fields is not None:
        return {name: _plain(item, holders, made) for name, item in named_children(fields)}
    items = [_plain(item, holders, made) for item in value]
    return sorted(items, key=str) if type(value) in (set, frozenset) else items


def _single_value(value: Any) -> Any:
    if (held := number(value)) is not None:
        return held
    if type(value) is not Record:
        return describe(value)
    match value.args:
        case [*steps] if value.class_name.startswith("pathlib.") and all(type(one) is str for one in steps):
            return "/".join(steps).replace("//", "/")
        # An enum or a device. Some versions of Python save an enum by its name.
        case [str() as held_text] | [Global(), str() as held_text]:
            return held_text
        case [only] if (held := number(only)) is not None:
            return held
    return describe(value)
