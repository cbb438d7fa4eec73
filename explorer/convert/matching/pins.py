"""Applies the user's pins, which name layers, whole modules or single keys."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from explorer.convert.matching.pairing import Pair, Pairing
from explorer.convert.matching.patterns import Names, Pattern, Values, listed_in
from explorer.convert.matching.results import Pin
from explorer.convert.matching.roles import Role
from explorer.convert.matching.side import Side
from explorer.convert.matching.units import Unit, taken_together
from explorer.core import progress, text
from explorer.core.errors import Refused
from explorer.core.messages import tr

_CHOSEN = tr("you chose it")
_YOU_DROPPED = tr("you chose to drop it")
_YOU_LEFT = tr("you chose no source for it")
_Found = list[tuple[tuple[str, ...], tuple[str, ...]]]


class _Index:
    """A side's names, of each kind that a pin may have."""

    def __init__(self, side: Side) -> None:
        self.side = side
        self.units = {".".join(unit.path): unit for unit in side.layers} | {
            unit.name: unit for unit in side.layers
        }
        self.layers = Names(self.units)

    @cached_property
    def modules(self) -> Names:
        return Names(name[:at] for name in self.units for at, mark in enumerate(name) if mark == ".")

    @cached_property
    def keys(self) -> Names:
        return Names(self.side.model.shapes)

    def inside(self, module: str) -> dict[str, Unit]:
        """By the rest of their names."""
        return {name[len(module) :]: self.units[name] for name in self.layers.starting_with(f"{module}.")}

    def first_unknown(self, patterns: str) -> str | None:
        for one in listed_in(patterns) if patterns else ():
            if not any(
                any(Pattern(one).found_in(names, True)) for names in (self.layers, self.modules, self.keys)
            ):
                return one
        return None

    def examples(self) -> str:
        return text.some([unit.name for unit in self.side.layers], 3)


def apply_pins(pairing: Pairing, pins: Sequence[Pin]) -> None:
    if pins:
        choices = _Choices(pairing)
        for pin in pins:
            progress.check()
            choices.add(pin)
        choices.settle()


class _Choices:
    def __init__(self, pairing: Pairing) -> None:
        self._pairing = pairing
        self._ours, self._theirs = _Index(pairing.source), _Index(pairing.target)
        # For each target layer: its sources, and the targets that share them.
        self._chosen: dict[Unit, tuple[tuple[Unit, ...], tuple[Unit, ...]]] = {}
        # For each source, its targets, each with the source's module if that was chosen whole.
        self._fed: dict[Unit, dict[Unit, str | None]] = {}
        self._scopes = 0

    def add(self, pin: Pin) -> None:
        pin = Pin(*(one.strip().removesuffix(".") for one in pin))
        ours, theirs = self._ours, self._theirs
        for crosses_dots in (False, True):
            if found := expand(pin, ours.layers, theirs.layers, crosses_dots):
                module = pin.source if pin.source.endswith("*") and pin.target.endswith("*") else None
                for sources, targets in found:
                    self._choose(
                        [ours.units[one] for one in sources],
                        [theirs.units[one] for one in targets],
                        module,
                    )
                return None
            if found := expand(pin, ours.modules, theirs.modules, crosses_dots):
                return self._add_modules(found)
            if found := expand(pin, ours.keys, theirs.keys, crosses_dots):
                return self._add_keys(found)
        raise Refused(self._why_nothing(pin))

    def _add_modules(self, found: _Found) -> None:
        for sources, targets in found:
            ours = [self._ours.inside(module) for module in sources]
            theirs = [self._theirs.inside(module) for module in targets]
            if not ours or not theirs:
                for unit in (unit for inside in (*ours, *theirs) for unit in inside.values()):
                    self._choose([unit] if ours else [], [] if ours else [unit])
                continue
            self._scopes += 1
            for inside in (*ours, *theirs):
                self._pairing.scopes.update(dict.fromkeys(inside.values(), self._scopes))
            for rest in ours[0]:
                if all(rest in inside for inside in (*ours, *theirs)):
                    self._choose([one[rest] for one in ours], [one[rest] for one in theirs], sources[0])

    def _add_keys(self, found: _Found) -> None:
        """A layer's main weight stands for the layer."""
        for old, new in found:
            sources = [self._ours.side.by_key[key] for key in old]
            targets = [self._theirs.side.by_key[key] for key in new]
            is_main = all(
                unit.key == key for unit, key in zip((*sources, *targets), (*old, *new), strict=True)
            )
            if is_main or max(len(old), len(new)) > 1:
                self._choose(sources, targets)
            elif new:
                self._pairing.chosen_keys[new[0]] = old[0] if old else None
            else:
                self._pairing.dropped_keys.add(old[0])

    def _choose(self, sources: list[Unit], targets: list[Unit], module: str | None = None) -> None:
        """A source may go to several targets, but leaves one that it had only as part of another module."""
        for source in sources:
            for target, earlier in list(self._fed.get(source, {}).items()):
                if earlier not in (None, module) or not targets:
                    self._forget(target)
        for target in targets:
            self._forget(target)
        alone = self._pairing.alone
        if not sources or not targets:
            alone.update(
                dict.fromkeys((*sources, *targets), ("chosen", _YOU_DROPPED if sources else _YOU_LEFT))
            )
            return
        for unit in (*sources, *targets):
            alone.pop(unit, None)
        self._chosen.update(dict.fromkeys(targets, ((*sources,), (*targets,))))
        for source in sources:
            self._fed.setdefault(source, {}).update(dict.fromkeys(targets, module))

    def _forget(self, target: Unit) -> None:
        sources, targets = self._chosen.get(target, ((), ()))
        for one in targets:
            self._chosen.pop(one, None)
            for source in sources:
                self._fed[source].pop(one, None)

    def settle(self) -> None:
        pairing = self._pairing
        groups: tuple[list[Unit], list[Unit]] = [], []
        for choice in dict.fromkeys(self._chosen.values()):
            source, target = (
                one[0] if len(one) == 1 else taken_together(list(one), Role.NONE) for one in choice
            )
            for unit, of_side in zip((source, target), groups, strict=True):
                if unit.members:
                    of_side.append(unit)
            pairing.pair(target, Pair(source, "chosen", _CHOSEN))
        pairing.source.regroup(groups[0])
        pairing.target.regroup(groups[1])

    def _why_nothing(self, pin: Pin) -> str:
        if name := self._ours.first_unknown(pin.source):
            return tr(
                'The source has no layer "{name}". Its layers are named like {examples}.',
                name=name,
                examples=self._ours.examples(),
            )
        if name := self._theirs.first_unknown(pin.target):
            return tr(
                'The template has no layer "{name}". Its layers are named like {examples}.',
                name=name,
                examples=self._theirs.examples(),
            )
        return tr(
            '"{source}={target}" pairs nothing. Name layers on both sides, or modules, or weights, with '
            "numbers that both models have.",
            source=pin.source,
            target=pin.target,
        )


def expand(pin: Pin, ours: Names, theirs: Names, crosses_dots: bool = False) -> _Found:
    """The sources and targets that `pin` puts together, where they all exist."""
    if (not pin.source or pin.source in ours) and (not pin.target or pin.target in theirs):
        return [(_one_or_none(pin.source), _one_or_none(pin.target))] if any(pin) else []
    sources, targets = ([Pattern(one) for one in listed_in(side)] if side else [] for side in pin)
    lead, *others = (*sources, *targets)
    if any(not other.variables <= lead.variables for other in others):
        raise Refused(
            tr(
                'In "{source}={target}", a * or a {{letter}} repeats nothing: the first name must have each.',
                source=pin.source,
                target=pin.target,
            )
        )
    found: dict[tuple[str, ...], tuple[tuple[str, ...], tuple[str, ...]]] = {}
    for _, values in lead.found_in(ours if sources else theirs, crosses_dots):
        old, new = (
            tuple(_existing(patterns, values, names))
            for patterns, names in ((sources, ours), (targets, theirs))
        )
        if len(old) < len(sources) or len(new) < len(targets):
            continue
        if (earlier := found.setdefault(new or old, (old, new))) != (old, new):
            raise Refused(
                tr(
                    '"{source}={target}" would put both {first} and {second} into {layer}. To fuse, '
                    "join their names with +.",
                    source=pin.source,
                    target=pin.target,
                    first=earlier[0][0],
                    second=old[0],
                    layer=new[0],
                )
            )
    return list(found.values())


def _one_or_none(name: str) -> tuple[str, ...]:
    return (name,) if name else ()


def _existing(patterns: list[Pattern], values: Values, names: Names) -> Iterator[str]:
    return (name for pattern in patterns if (name := pattern.filled(values)) is not None and name in names)
