"""Hugging Face shards: several files of weights, and a JSON index that says which holds which."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from explorer.core import text
from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CutShort, Refused, Unreadable
from explorer.core.paths import Location, inside
from explorer.core.tensor import Tensor
from explorer.storage.local import MANY_FILES
from explorer.storage.locations import is_file

INDEX_SUFFIX = ".index.json"
SHARD_NAME = re.compile(r"-\d{5}-of-\d{5}\.\w+$")
_SIZE = re.compile(r"(\d{1,20}(?:\.\d+)?) *(?:([kmgt])(i?))?b?")


def read_sharded(index: Checkpoint, open_file: Callable[[Location], Checkpoint]) -> Checkpoint:
    weight_map = index.root.get("weight_map") if isinstance(index.root, dict) else None
    if (
        not isinstance(weight_map, dict)
        or not weight_map
        or not all(type(name) is str for name in weight_map.values())
    ):
        if isinstance(index.root, dict) and {"base_code", "program"} <= index.root.keys():
            from explorer.formats.lookalikes import PADDLE_PROGRAM

            raise Unreadable(f"{index.name} {PADDLE_PROGRAM}")
        raise Unreadable(f"{index.name} is JSON, but not an index of shards: it has no weight_map.")
    names = list(dict.fromkeys(weight_map.values()))
    paths = {name: inside(index.path.parent, name, index.name) for name in names}
    if missing := [name for name, path in paths.items() if not is_file(path)]:
        raise Unreadable(
            f"{index.name} lists {text.counted(len(missing), 'shard')} that its folder lacks: "
            f"{text.some(missing, 20)}. Download or copy what is missing."
        )
    shards = {}
    for name, path in paths.items():
        try:
            shards[name] = open_file(path)
        except CutShort:  # with nothing left in it; the other shards may still be salvaged
            keys = tuple(key for key, holder in weight_map.items() if holder == name)
            cause = f"{name} is cut short before its first whole tensor."
            shards[name] = replace(index, root={}, files=(), cut_short=True, lost=keys, notes=(cause,))
        if len(paths) > MANY_FILES:
            for file in shards[name].files:
                file.release()
    lost = dict.fromkeys(key for shard in shards.values() for key in shard.lost)
    root = {}
    for key, name in weight_map.items():
        if key in lost:
            continue
        if not isinstance(shards[name].root, dict) or key not in shards[name].root:
            raise Unreadable(
                f"{index.name} says that {key} is in {name}, but it is not. The files are from different "
                "saves."
            )
        root[key] = shards[name].root[key]
    # transformers loads all that a shard holds, listed or not.
    root.update(
        {key: value for shard in shards.values() for key, value in shard.root.items() if key not in root}
    )
    repeated = [
        Unread(f"{key} in {name}", f"{index.name} takes it from {weight_map[key]}, but {name} has it too.")
        for name, shard in shards.items()
        for key in shard.root
        if weight_map.get(key, name) != name
    ]
    first = next((shard for shard in shards.values() if shard.files), index)
    format = first.format._replace(
        name="sharded", title=f"{first.format.title}, {text.counted(len(names), 'shard')}"
    )
    files = (*index.files, *(file for shard in shards.values() for file in shard.files))
    return replace(
        index,
        format=format,
        root=root,
        files=files,
        metadata=_merged_metadata(shards),
        side_data=tuple(one for shard in shards.values() for one in shard.side_data),
        unread=(*repeated, *(one for shard in shards.values() for one in shard.unread)),
        names=frozenset().union(*(shard.names for shard in shards.values())),
        cut_short=any(shard.cut_short for shard in shards.values()),
        lost=tuple(lost),
        notes=tuple(note for shard in shards.values() for note in shard.notes),
    )


def _merged_metadata(shards: dict[str, Checkpoint]) -> dict[str, str]:
    merged: dict[str, str] = {}
    for name, shard in shards.items():
        for key, value in shard.metadata.items():
            if merged.setdefault(key, value) != value:
                merged[f"{key} in {name}"] = value
    return merged


def parse_size(given: int | str) -> int:
    match = _SIZE.fullmatch(str(given).strip().lower())
    power = " kmgt".index(match[2] or " ") if match else 0
    size = int(float(match[1]) * (1024 if match[3] else 1000) ** power) if match else 0
    if size < 1:
        raise Refused(f'"{given}" is not a shard size. Type one like 5GB, 500MiB or 1000000.')
    return size


def split(weights: dict[str, Any], limit: int) -> list[dict[str, Any]]:
    """In order. A tensor larger than the limit gets a shard of its own."""
    shards: list[dict[str, Any]] = [{}]
    filled = 0
    for key, value in weights.items():
        size = value.nbytes if isinstance(value, Tensor) else 0
        if shards[-1] and filled + size > limit:
            shards.append({})
            filled = 0
        shards[-1][key] = value
        filled += size
    return shards


def shard_name(whole: Path, number: int, count: int) -> str:
    return f"{whole.stem}-{number + 1:05}-of-{count:05}{whole.suffix}"


def index_path(whole: Path) -> Path:
    return whole.with_name(whole.name + INDEX_SUFFIX)


def index_of(shards: dict[str, dict[str, Any]]) -> dict[str, Any]:
    total = sum(
        value.nbytes for shard in shards.values() for value in shard.values() if isinstance(value, Tensor)
    )
    return {
        "metadata": {"total_size": total},
        "weight_map": {key: name for name, shard in shards.items() for key in shard},
    }
