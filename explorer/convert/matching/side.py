"""One model's units, with the modules that hold them and what is known of their order."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import groupby, pairwise

from explorer.convert.matching.model import Model
from explorer.convert.matching.segments import LETTER, segment
from explorer.convert.matching.siblings import name_by_siblings
from explorer.convert.matching.units import Unit, units_of

Path = tuple[str, ...]
# Numbered siblings: their module, and the words that their names share.
Series = tuple[Path, tuple[str, ...]]
ROOT = 0
# A file may be sorted within each dtype or each shard, so a few keys out of line do not show a kept order.
_FEW = 0.1
# A Sequential's numbers skip its activations. With wider gaps than that, numbers are only labels.
_WIDEST_STEP = 3
_MADE = re.compile(r"([a-z_]+?)(?:[123]d)?_(\d{1,9})\.[wb]_\d+")


class Side:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.layers = units_of(model)
        name_by_siblings(self.layers)
        # The same, but for projections that are taken together.
        self.units = self.layers
        # Modules go by number, and each comes after its parent.
        self.modules: dict[Path, int] = {(): ROOT}
        self.parents = [ROOT]
        # What the other model counts backwards, and what it may.
        self.backwards: set[Series] = set()
        self.crossed: set[Series] = set()
        self.module_of = {unit: self._module(unit.path[:-1]) for unit in self.layers}

    def _module(self, path: Path) -> int:
        if (number := self.modules.get(path)) is None:
            self.parents.append(self._module(path[:-1]))
            number = self.modules[path] = len(self.parents) - 1
        return number

    def regroup(self, groups: list[Unit]) -> None:
        members = {member for group in groups for member in group.members}
        self.module_of.update({group: self.module_of[group.members[0]] for group in groups})
        kept = [unit for unit in self.units if unit not in members]
        self.units = sorted([*kept, *groups], key=lambda unit: unit.position)

    def ancestors(self, unit: Unit) -> Iterator[int]:
        """From its own module up to the root."""
        module = self.module_of[unit]
        while module != ROOT:
            yield module
            module = self.parents[module]
        yield ROOT

    def totals(self, values: Mapping[Unit, int]) -> list[int]:
        """For each module, the sum over all units inside it."""
        totals = [0] * len(self.parents)
        for unit, value in values.items():
            totals[self.module_of[unit]] += value
        for module in range(len(totals) - 1, ROOT, -1):
            totals[self.parents[module]] += totals[module]
        return totals

    def is_counted_otherwise(self, unit: Unit) -> bool:
        if not self.backwards and not self.crossed:
            return False
        around = [(unit.path[:at], segment(text).words) for at, text in enumerate(unit.path)]
        return not (self.backwards.isdisjoint(around) and self.crossed.isdisjoint(around))

    def is_alias(self, unit: Unit) -> bool:
        return unit.key in self.model.ties

    @cached_property
    def depths(self) -> list[int]:
        """By module."""
        return [len(path) for path in self.modules]

    @cached_property
    def by_key(self) -> dict[str, Unit]:
        return {key: unit for unit in self.layers for key in unit.leaves}

    @cached_property
    def keeps_order(self) -> bool:
        keys = list(self.model.shapes)
        descents = sum(later < earlier for earlier, later in pairwise(keys))
        if not self.model.keeps_order or min(descents, len(keys) - 1 - descents) <= _FEW * len(keys):
            return False
        scattered = sum(1 for _ in groupby(self.by_key[key] for key in keys)) - len(self.layers)
        return scattered <= _FEW * len(self.layers)

    @cached_property
    def has_cross_attention_first(self) -> bool:
        """Whether it has, or may have. Its author may then number a block's norms that way too."""
        attention = [unit for unit in self.layers if "attn" in unit.words and not unit.is_small]
        cross = next((unit for unit in attention if "cross" in unit.words), None)
        if cross is None:
            return False
        if not self.keeps_order:
            # Self-attention comes first in the usual decoder, whose cross-attention has keys.
            return not any("k" in unit.role for unit in attention if "cross" in unit.words)
        depth = next((at + 1 for at, text in enumerate(cross.path) if segment(text).numbers), 0)
        return next(unit for unit in attention if unit.path[:depth] == cross.path[:depth]) is cross

    def declared(self, unit: Unit) -> tuple[str, int] | None:
        """A place in the order of declaration, which compares with the places that have the same text.

        Paddle counts the layers of each class as they are made, and sorting the keys does not undo that.
        """
        if self.keeps_order:
            return "", unit.position
        made = _MADE.fullmatch(self.model.internal_names.get(unit.key, ""))
        return (made[1], int(made[2])) if made else None

    @cached_property
    def _mere_labels(self) -> set[Series]:
        """The families whose numbers count nothing, by their module and their words."""
        families: dict[Series, dict[str, None]] = defaultdict(dict)
        for path in (*self.modules, *(unit.path for unit in self.layers)):
            if path and (own := segment(path[-1])).numbers and own.words:
                families[path[:-1], own.words][path[-1]] = None
        return {family for family, names in families.items() if not self._counts(list(names))}

    def _counts(self, names: list[str]) -> bool:
        # A gated MLP's w1, w2 and w3 are gate, down and up for some authors, but not for all.
        if "w3" in names:
            return False
        numbers = [segment(name).numbers for name in names]
        firsts = {one[0] for one in numbers}
        if max(firsts) - min(firsts) > _WIDEST_STEP * (len(firsts) - 1):
            return False
        # A decoder may be declared from up4 down to up1, and another author would count the other way.
        is_backwards = self.keeps_order and numbers == sorted(numbers, reverse=True)
        first = segment(names[0])
        return not is_backwards or len(names) < 2 or first.names_a_layer or LETTER in first.template

    def is_series(self, module: Path, names: list[str]) -> bool:
        """Whether numbers put these children of `module` in order."""
        segments = [segment(name) for name in names]
        words = segments[0].words
        if any(one.words != words or not one.numbers for one in segments):
            return False
        # branch1 lies beside branch2a and branch2b, and not before them.
        if len({LETTER in one.template for one in segments}) > 1:
            return False
        is_distinct = len({one.numbers for one in segments}) == len(names)
        if (module, words) in self.crossed:
            return False
        return is_distinct and (not words or (module, words) not in self._mere_labels)
