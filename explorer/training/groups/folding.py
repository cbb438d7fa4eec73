"""Puts equal param groups together, for optimizers that have one for each parameter."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from explorer.core.tree import SCALARS
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.values.plain import describe_plain

# More groups than this are folded unless the user says otherwise.
MANY_GROUPS = 20


def listed_groups(optimizer: Optimizer, folded: bool) -> list[list[Group]]:
    """The groups of each row. Their names may differ."""
    if not folded:
        return [[group] for group in optimizer.groups]
    alike: dict[object, list[Group]] = defaultdict(list)
    for group in optimizer.groups:
        settings = ((key, likeness(value)) for key, value in group.settings.items() if key != "name")
        alike[tuple(settings)].append(group)
    return list(alike.values())


def selector(groups: list[Group]) -> str:
    """0-3,7"""
    runs: list[list[int]] = []
    for number in sorted(group.number for group in groups):
        if not runs or runs[-1][-1] != number - 1:
            runs.append([])
        runs[-1].append(number)
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def likeness(value: Any) -> Hashable:
    """Equal for equal settings."""
    if type(value) is tuple:
        return tuple(map(likeness, value))
    return value if type(value) in SCALARS else describe_plain(value)
