"""The pairs of units that have been found so far."""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeVar

from explorer.convert.matching.model import Model
from explorer.convert.matching.results import Certainty
from explorer.convert.matching.side import Side
from explorer.convert.matching.units import Unit, find_tables

_Key = TypeVar("_Key", bound=Hashable)


class Pool(NamedTuple):
    """Units that nothing has told apart yet. Each target is one of the sources, if it is any."""

    sources: list[Unit]
    targets: list[Unit]

    @property
    def is_even(self) -> bool:
        return len(self.sources) == len(self.targets)

    @property
    def is_pair(self) -> bool:
        return len(self.sources) == 1 == len(self.targets)

    @property
    def has_both(self) -> bool:
        return bool(self.sources and self.targets)

    def by(
        self, of_source: Callable[[Unit], _Key], of_target: Callable[[Unit], _Key] | None = None
    ) -> dict[_Key, "Pool"]:
        pools: dict[_Key, Pool] = {}
        for side, key_of in enumerate((of_source, of_target or of_source)):
            for unit in self[side]:
                if (pool := pools.get(key := key_of(unit))) is None:
                    pool = pools[key] = Pool([], [])
                pool[side].append(unit)
        return pools


class Pair(NamedTuple):
    source: Unit
    certainty: Certainty
    reason: str
    is_by_name: bool = False
    is_tie: bool = False


class Pairing:
    def __init__(self, source: Model, target: Model) -> None:
        self.source, self.target = Side(source), Side(target)
        find_tables(source, self.source.layers, self.target.layers)
        find_tables(target, self.target.layers, self.source.layers)
        # By target.
        self.pairs: dict[Unit, Pair] = {}
        # The first target of each source.
        self.taken: dict[Unit, Unit] = {}
        # Units of either side that are to have no partner, how sure that is, and why.
        self.alone: dict[Unit, tuple[Certainty, str]] = {}
        # Targets that the user must settle: the sources that each may be, and why it is open.
        self.open: dict[Unit, tuple[list[Unit], str]] = {}
        # For open layers that may be fused with their siblings, or split: the ways in which they would fit.
        self.fusions: dict[Unit, tuple[tuple[Unit, Unit], ...]] = {}
        # The user has paired modules, and units pair only with those of the same number here.
        self.scopes: dict[Unit, int] = {}
        # The user's choices for single keys that are not a layer's main weight: a source, or none, by target.
        self.chosen_keys: dict[str, str | None] = {}
        self.dropped_keys: set[str] = set()

    def pair(self, target: Unit, pair: Pair) -> None:
        self.pairs[target] = pair
        self.taken.setdefault(pair.source, target)

    def unpair(self, target: Unit) -> None:
        del self.taken[self.pairs.pop(target).source]

    def waiting(self) -> Pool:
        return Pool(self._free(self.source.units, self.taken), self._free(self.target.units, self.pairs))

    def _free(self, units: Iterable[Unit], paired: dict[Unit, Unit] | dict[Unit, Pair]) -> list[Unit]:
        return [unit for unit in units if unit not in paired and unit not in self.alone]

    def alike(self, pool: Pool) -> list[Pool]:
        """`pool` divided by form and size."""
        pools = pool.by(lambda unit: (unit.signature, self.scopes.get(unit)))
        return [one for one in pools.values() if one.has_both]
