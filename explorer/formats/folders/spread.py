"""One dict whose tensors are spread over several files, each of them whole in one."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from explorer.core import text
from explorer.core.account import Disagreement
from explorer.core.checkpoint import Checkpoint, Scatter
from explorer.core.compare import differs
from explorer.core.derived import origins
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.core.tensor import Tensor
from explorer.formats.paddle.specs import NAME_TABLE


def joined_name_tables(files: Sequence[Checkpoint]) -> dict[str, Any]:
    """Paddle gives each file a table of its own keys. The result is empty, or has the one table for all."""
    tables = [table for file in files if isinstance(table := file.root.get(NAME_TABLE), dict)]
    return {NAME_TABLE: {key: name for table in tables for key, name in table.items()}} if tables else {}


def disagreements_of(files: Sequence[Checkpoint], key: str) -> Iterator[Disagreement]:
    """For a value that each of the files has a copy of."""
    first, *others = files
    if differing := [one.name for one in others if differs(first.root.get(key), one.root.get(key))]:
        reason = tr(
            "{key} is not the same in {files} as in {first}, so the files are from different saves.",
            key=key,
            files=text.some(differing),
            first=first.name,
        )
        yield Disagreement(key, reason)


def scatter_over(files: Sequence[Checkpoint], joined: dict[Any, Any], index: Checkpoint | None) -> Scatter:
    """`joined` is the root that `files` make together. `index` has their weight_map, if anything does."""

    def scatter(root: Any) -> dict[Location, Checkpoint]:
        if not isinstance(root, dict) or not any(isinstance(value, Tensor) for value in root.values()):
            name = (index or files[0]).name
            raise Refused(tr("{file} would have no tensors left. Drop it whole, or export.", file=name))
        shares = _shares([file.root for file in files], joined, root)
        edited = [replace(file, root=share) for file, share in zip(files, shares, strict=True)]
        pairs = list(zip(files, edited, strict=True))
        if index:
            pairs.append((index, replace(index, root=_listing(index.root, files, edited))))
        return {new.path: new for old, new in pairs if differs(old.root, new.root)}

    return scatter


def _shares(olds: list[dict[Any, Any]], joined: dict[Any, Any], new: dict[Any, Any]) -> list[dict[Any, Any]]:
    """What each file holds of `new`. A renamed tensor stays in its file; a new value goes to the first."""
    shares: list[dict[Any, Any]] = [{} for _ in olds]
    holders: dict[Hashable, list[int]] = {}
    for position, old in enumerate(olds):
        for key, value in old.items():
            holders.setdefault(key, []).append(position)
            if isinstance(value, Tensor):
                holders[value] = [position]
    for key, value in new.items():
        if key == NAME_TABLE:
            continue
        source = origins(value)[0][0] if isinstance(value, Tensor) else None
        positions = holders.get(source) or holders.get(key) or [0]
        if isinstance(value, dict) and _has_tensors(joined.get(key)):
            inner = _shares([olds[position][key] for position in positions], joined[key], value)
        elif key in joined and not isinstance(value, Tensor) and not differs(joined[key], value):
            inner = [olds[position][key] for position in positions]
        else:
            inner = [value] * len(positions)
        for position, share in zip(positions, inner, strict=True):
            shares[position][key] = share
    for old, share in zip(olds, shares, strict=True):
        if NAME_TABLE in old and isinstance(table := new.get(NAME_TABLE), dict):
            share[NAME_TABLE] = {key: name for key, name in table.items() if key in share}
    return shares


def _has_tensors(value: Any) -> bool:
    return isinstance(value, dict) and any(isinstance(inner, Tensor) for inner in value.values())


def _listing(index: dict[str, Any], old: Sequence[Checkpoint], new: list[Checkpoint]) -> dict[str, Any]:
    """The index for the edited files. It spells their names as it did, and keeps its order."""
    listed = index["weight_map"]
    spelled = dict(zip((file.path for file in old), dict.fromkeys(listed.values()), strict=True))
    holders = {key: spelled[file.path] for file in new for key in file.root if key != NAME_TABLE}
    edited = index | {"weight_map": {key: holders[key] for key in listed if key in holders} | holders}
    totals = index.get("metadata")
    if isinstance(totals, dict) and "total_size" in totals and _size(new) != _size(old):
        edited["metadata"] = totals | {"total_size": _size(new)}
    return edited


def _size(files: Sequence[Checkpoint]) -> int:
    return sum(tensor.nbytes for file in files for _, tensor in file.tensors)
