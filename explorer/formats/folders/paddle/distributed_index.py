"""The N.metadata of paddle.distributed.save_state_dict: which piece of which tensor lies in which file."""

from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

from explorer.core.messages import tr
from explorer.core.objects import fields_of
from explorer.core.shapes import Shape, is_shape
from explorer.core.tree import clone

# The keys that lead to a tensor in the nested dict that was saved.
KeyPath = tuple[str, ...]


class Piece(NamedTuple):
    corner: Shape
    shape: Shape
    # Where a rank has only a run of that block's elements: the run's start and end.
    run: tuple[int, int] | None
    # Each holds a copy. Paddle loads the first, unless the loading rank has its own.
    files: list[str]

    @property
    def saved_shape(self) -> Shape:
        return self.shape if self.run is None else (self.run[1] - self.run[0],)


class Entry(NamedTuple):
    path: KeyPath
    shape: Shape
    # Early versions do not save it.
    dtype: str | None
    pieces: list[Piece]


class Change(NamedTuple):
    """What becomes of an entry."""

    key: str
    path: KeyPath
    dtype: str


def entries_of(metadata: Any) -> dict[str, Entry]:
    """By the flat key under which the ranks' files have their pieces. Call it within `parsing`."""
    fields = _fields(metadata)
    holders: dict[tuple[Any, ...], list[str]] = {}
    stored = [(_fields(place), file) for place, file in fields["storage_metadata"].items()]
    for place, file in sorted(stored, key=lambda pair: pair[0].get("replica_id") or 0):
        if type(file) is not str:
            raise ValueError(tr("a file's name in it is garbled"))
        shape = place.get("local_shape")
        where = place["tensor_key"], *_start_of(place), None if shape is None else _shape(shape)
        holders.setdefault(where, []).append(file)
    paths = fields.get("flat_mapping") or {}
    return {
        key: _entry(key, tuple(paths.get(key, [key])), list(map(_fields, described)), holders)
        for key, described in fields["state_dict_metadata"].items()
    }


def _entry(
    key: str, path: KeyPath, described: list[dict[str, Any]], holders: dict[tuple[Any, ...], list[str]]
) -> Entry:
    if not path or not all(type(step) is str for step in (key, *path)):
        raise ValueError(tr("a path in it is garbled"))
    pieces = []
    for one in described:
        (corner, run), shape = _start_of(one), _shape(one["local_shape"])
        files = holders.get((key, corner, run, shape)) or holders.get((key, corner, run, None))
        if files is None:
            raise ValueError(tr("it names no file for a piece of {key}", key=key))
        pieces.append(
            Piece(corner, shape, (run or (0, prod(shape))) if one.get("is_flattened") else None, files)
        )
    whole = described[0].get("global_shape")
    if whole is None:
        ends = [[sum(pair) for pair in zip(one.corner, one.shape, strict=True)] for one in pieces]
        whole = [max(axis) for axis in zip(*ends, strict=True)]
    return Entry(path, _shape(whole), described[0].get("dtype"), pieces)


def _start_of(fields: dict[str, Any]) -> tuple[Shape, tuple[int, int] | None]:
    run = fields.get("flattened_range")
    if run is not None:
        start, end = _shape(run)
        run = start, end
    return _shape(fields["global_offset"]), run


def _shape(lengths: Any) -> Shape:
    if not is_shape(lengths):
        raise ValueError(tr("a shape or an offset in it is impossible"))
    return tuple(lengths)


def _fields(record: Any) -> dict[str, Any]:
    fields = fields_of(record)
    if fields is None:
        raise ValueError(tr("it is not the index of a distributed checkpoint"))
    return fields


def changed_metadata(metadata: Any, kept: Mapping[str, Change]) -> Any:
    """A copy with only the entries in `kept`, which is by their former keys."""
    changed = clone(metadata)
    fields = _fields(changed)
    described, stored = fields["state_dict_metadata"], fields["storage_metadata"]
    for key, change in kept.items():
        for piece in map(_fields, described[key]):
            if "dtype" in piece:
                piece["dtype"] = change.dtype
    fields["state_dict_metadata"] = {change.key: described[key] for key, change in kept.items()}
    fields["storage_metadata"] = {
        one: file for one, file in stored.items() if _fields(one)["tensor_key"] in kept
    }
    for place in map(_fields, fields["storage_metadata"]):
        place["tensor_key"] = kept[place["tensor_key"]].key
    if fields.get("flat_mapping"):
        fields["flat_mapping"] = {change.key: change.path for change in kept.values()}
    return changed
