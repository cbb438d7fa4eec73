"""Pairs the blocks of two models of different depths by their numbers, and sets the further ones aside."""

from functools import cached_property

from explorer.convert.matching.pairing import Pairing, Pool
from explorer.convert.matching.segments import Segment, segment
from explorer.convert.matching.sequences import Branches, numbered
from explorer.convert.matching.side import Series, Side
from explorer.convert.matching.units import Unit
from explorer.core.messages import tr


class Depths:
    def __init__(self, pairing: Pairing) -> None:
        self._pairing = pairing
        self._sides = pairing.source, pairing.target
        # For each side, the blocks that the other has no number for.
        self._further: tuple[set[int], set[int]] = set(), set()

    @cached_property
    def _counts(self) -> list[tuple[list[int], list[int]]]:
        """For each side, how many units each module holds, and how many of those are paired."""
        paired = list(self._pairing.taken), list(self._pairing.pairs)
        return [
            (side.totals(dict.fromkeys(side.units, 1)), side.totals(dict.fromkeys(units, 1)))
            for side, units in zip(self._sides, paired, strict=True)
        ]

    def divide(self, pool: Pool) -> list[Pool]:
        if pool.is_even:
            return []
        deep = int(len(pool.targets) > len(pool.sources))
        longer = numbered(self._sides[deep], pool[deep])
        shorter = numbered(self._sides[1 - deep], pool[1 - deep])
        if longer is None or not (blocks := self._blocks(deep, longer)):
            return []
        ours = list(longer.children.values())
        if shorter and len(shorter.children) == len(ours) and self._blocks(1 - deep, shorter):
            theirs = list(shorter.children.values())
        else:
            starts = self._start(deep, pool[deep]), self._start(1 - deep, pool[1 - deep])
            # Under one name, another first number means that blocks are absent, as from a pruned model.
            if starts[0] and starts[1] and starts[0].words == starts[1].words and starts[0] != starts[1]:
                return []
            theirs = self._first_blocks(deep, longer, shorter, pool[1 - deep])
            further = blocks[len(theirs) :]
            if not theirs or any(self._counts[deep][1][block] for block in further):
                return []
            self._further[deep].update(further)
        return [Pool(b, a) if deep else Pool(a, b) for a, b in zip(ours, theirs, strict=False)]

    def _blocks(self, side: int, series: Branches) -> list[int]:
        """Nothing if they are single layers, as then any of them may be the one that was put in."""
        modules = [self._sides[side].modules.get((*series.module, name), 0) for name in series.children]
        return modules if all(module and self._counts[side][0][module] > 1 for module in modules) else []

    def _start(self, side: int, units: list[Unit]) -> Segment | None:
        """The name of the first block of the list that holds them."""
        branches = numbered(self._sides[side], units)
        path = (*branches.module, min(branches.children)) if branches else units[0].path[:-1]
        while path and not segment(path[-1]).numbers:
            path = path[:-1]
        return self._first_names[side].get((path[:-1], segment(path[-1]).words)) if path else None

    @cached_property
    def _first_names(self) -> list[dict[Series, Segment]]:
        return [_first_names(side) for side in self._sides]

    def _first_blocks(
        self, deep: int, longer: Branches, shorter: Branches | None, units: list[Unit]
    ) -> list[list[Unit]]:
        """The shallower side's units, by block, if its blocks are like the first of the deeper side."""
        if (
            shorter
            and shorter.sizes == longer.sizes[: len(shorter.sizes)]
            and self._blocks(1 - deep, shorter)
        ):
            return list(shorter.children.values())
        is_in_block = all(any(segment(text).numbers for text in unit.path[:-1]) for unit in units)
        return [units] if is_in_block and len(units) == longer.sizes[0] else []

    def set_aside(self) -> bool:
        """Whether there were further blocks."""
        reasons = tr("the target has fewer blocks"), tr("the source has fewer blocks")
        waiting = self._pairing.waiting()
        for side, further, units, reason in zip(self._sides, self._further, waiting, reasons, strict=True):
            for unit in _inside(side, further, units):
                self._pairing.alone[unit] = "inferred", reason
        return any(self._further)


def _inside(side: Side, modules: set[int], units: list[Unit]) -> list[Unit]:
    return [unit for unit in units if not modules.isdisjoint(side.ancestors(unit))] if modules else []


def _first_names(side: Side) -> dict[Series, Segment]:
    """A Sequential that has plain layers too is left out, as its blocks may start anywhere."""
    firsts: dict[Series, Segment] = {}
    holders = {unit.path[:-1] for unit in side.layers}
    for path in side.modules:
        if path and (own := segment(path[-1])).numbers and not (own.is_index and path[:-1] in holders):
            firsts[path[:-1], own.words] = min(own, firsts.get((path[:-1], own.words), own))
    return firsts
