"""Where q, k and v lie among the rows of a fused weight, and how to get from one order to another."""

from collections.abc import Sequence
from typing import NamedTuple

from explorer.core.regrouped import Run


class RowOrder(NamedTuple):
    """Each of `groups` has its share of every part in turn. One group is a plain concatenation."""

    sizes: tuple[int, ...]
    groups: int = 1

    def runs_of(self, part: int, start: int, stop: int) -> list[Run]:
        """Where these rows of one part lie."""
        share, group_size = self.sizes[part] // self.groups, sum(self.sizes) // self.groups
        before = sum(self.sizes[:part]) // self.groups
        runs = []
        for group in range(start // share, -(-stop // share)) if share else ():
            offset = group * (group_size - share) + before
            runs.append(Run(offset + max(start, group * share), offset + min(stop, (group + 1) * share)))
        return runs


def runs_for_part(source: RowOrder, part: int) -> list[Run]:
    return _merged(source.runs_of(part, 0, source.sizes[part]))


def runs_for_order(source: RowOrder, groups: int) -> list[Run]:
    """The rows of `source` in the order that this many groups give."""
    runs = []
    for group in range(groups):
        for part, size in enumerate(source.sizes):
            runs += source.runs_of(part, group * size // groups, (group + 1) * size // groups)
    return _merged(runs)


def _merged(runs: Sequence[Run]) -> list[Run]:
    merged: list[Run] = []
    for run in runs:
        if merged and merged[-1].stop == run.start:
            merged[-1] = Run(merged[-1].start, run.stop)
        else:
            merged.append(run)
    return merged
