"""Hugging Face shards: several files of weights, and a JSON index that says which holds which."""

from dataclasses import replace
from typing import Any

from explorer.core import text
from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CutShort, Unreadable
from explorer.core.messages import tr, tr_count
from explorer.core.paths import inside
from explorer.formats.detect import open_file
from explorer.formats.folders.specs import SHARDED
from explorer.formats.folders.spread import joined_name_tables, scatter_over
from explorer.storage.local import MANY_FILES
from explorer.storage.locations import is_file


def read_sharded(index: Checkpoint) -> Checkpoint:
    weight_map = _weight_map(index)
    shards = _open_shards(index, weight_map)
    lost = dict.fromkeys(key for shard in shards.values() for key in shard.lost)
    root = _merged_root(index, {key: name for key, name in weight_map.items() if key not in lost}, shards)
    root |= joined_name_tables(list(shards.values()))
    inner = next((shard for shard in shards.values() if shard.files), index).format
    title = tr_count(
        "{format}, {count:,} shard", "{format}, {count:,} shards", len(shards), format=inner.title
    )
    return replace(
        index,
        format=SHARDED.identity._replace(title=title, framework=inner.framework, inner=inner),
        root=root,
        scatter=scatter_over(list(shards.values()), root, index),
        files=(*index.files, *(file for shard in shards.values() for file in shard.files)),
        metadata=_merged_metadata(shards),
        side_data=tuple(one for shard in shards.values() for one in shard.side_data),
        unread=(
            *_repeated(index, weight_map, shards),
            *(one for shard in shards.values() for one in shard.unread),
        ),
        names=frozenset().union(*(shard.names for shard in shards.values())),
        cut_short=any(shard.cut_short for shard in shards.values()),
        lost=tuple(lost),
        notes=tuple(note for shard in shards.values() for note in shard.notes),
    )


def _weight_map(index: Checkpoint) -> dict[str, str]:
    """The name of the shard that holds each key."""
    fields = index.root if isinstance(index.root, dict) else {}
    weight_map = fields.get("weight_map")
    if isinstance(weight_map, dict) and weight_map and all(type(name) is str for name in weight_map.values()):
        return weight_map
    if {"base_code", "program"} <= fields.keys():
        from explorer.formats.lookalikes import paddle_program

        raise Unreadable(paddle_program(index.name))
    raise Unreadable(
        tr("{index} is JSON, but not an index of shards: it has no weight_map.", index=index.name)
    )


def _open_shards(index: Checkpoint, weight_map: dict[str, str]) -> dict[str, Checkpoint]:
    paths = {name: inside(index.path.parent, name, index.name) for name in dict.fromkeys(weight_map.values())}
    if missing := [name for name, path in paths.items() if not is_file(path)]:
        raise Unreadable(
            tr_count(
                "{index} lists {count:,} shard that its folder lacks: {names}. Download or copy what is "
                "missing.",
                "{index} lists {count:,} shards that its folder lacks: {names}. Download or copy what is "
                "missing.",
                len(missing),
                index=index.name,
                names=text.some(missing, 20),
            )
        )
    shards = {}
    for name, path in paths.items():
        try:
            shards[name] = open_file(path)
        except CutShort:  # with nothing left in it; the other shards may still be salvaged
            keys = tuple(key for key, holder in weight_map.items() if holder == name)
            note = tr("{name} is cut short before its first whole tensor.", name=name)
            shards[name] = replace(index, root={}, files=(), cut_short=True, lost=keys, notes=(note,))
        if len(paths) > MANY_FILES:
            for file in shards[name].files:
                file.release()
    return shards


def _merged_root(
    index: Checkpoint, weight_map: dict[str, str], shards: dict[str, Checkpoint]
) -> dict[str, Any]:
    root = {}
    for key, name in weight_map.items():
        if not isinstance(shards[name].root, dict) or key not in shards[name].root:
            raise Unreadable(
                tr(
                    "{index} says that {key} is in {shard}, but it is not. The files are from different "
                    "saves.",
                    index=index.name,
                    key=key,
                    shard=name,
                )
            )
        root[key] = shards[name].root[key]
    # transformers loads all that a shard holds, listed or not.
    unlisted = {
        key: value for shard in shards.values() for key, value in shard.root.items() if key not in root
    }
    return root | unlisted


def _repeated(index: Checkpoint, weight_map: dict[str, str], shards: dict[str, Checkpoint]) -> list[Unread]:
    return [
        Unread(
            tr("{key} in {shard}", key=key, shard=name),
            tr(
                "{index} takes it from {listed}, but {shard} has it too.",
                index=index.name,
                listed=weight_map[key],
                shard=name,
            ),
        )
        for name, shard in shards.items()
        for key in shard.root
        if weight_map.get(key, name) != name
    ]


def _merged_metadata(shards: dict[str, Checkpoint]) -> dict[str, str]:
    merged: dict[str, str] = {}
    for name, shard in shards.items():
        for key, value in shard.metadata.items():
            if merged.setdefault(key, value) != value:
                # Not translated: it is a key, which an export writes.
                merged[f"{key} in {name}"] = value
    return merged
