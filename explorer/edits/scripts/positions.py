"""Code that makes the new groups from those that the script builds now, for where names cannot be used."""

from collections.abc import Iterator
from typing import Any

from explorer.edits.scripts.rules import entry
from explorer.training.optimizers.base import Optimizer

# A group's number, and a position in it.
Place = tuple[int, int]
# By a slot's key: where it was when the file was saved.
Origins = dict[Any, Place]


def positions_in_groups(optimizer: Optimizer) -> Origins:
    return {
        key: (group.number, at) for group in optimizer.groups for at, key in enumerate(group.fields["params"])
    }


def groups_by_position(groups: list[tuple[list[Place], dict[str, Any]]]) -> str:
    """Each group is its members' former places, and its settings. Not translated: code."""
    lines = [
        "before = [group['params'] for group in optimizer.param_groups]  # as the script builds them now",
        "param_groups = [",
        *(entry(f"[{', '.join(_slices(places))}]", settings) for places, settings in groups),
        "]",
    ]
    return "\n".join(lines)


def _slices(places: list[Place]) -> Iterator[str]:
    """Takes together the places that follow one another at even steps. Not translated: code."""
    start = 0
    while start < len(places):
        group, first = places[start]
        step = max(places[start + 1][1] - first, 1) if start + 1 < len(places) else 1
        count = 1
        while places[start + count : start + count + 1] == [(group, first + count * step)]:
            count += 1
        if count == 1 or (count == 2 and step > 1):
            count = 1
            yield f"before[{group}][{first}]"
        else:
            stop = first + (count - 1) * step + 1
            yield f"*before[{group}][{first}:{stop}{f':{step}' if step > 1 else ''}]"
        start += count
