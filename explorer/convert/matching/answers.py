"""The sources that fit a row, each with the pins that choose it in every block."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from explorer.convert.matching.leftovers import is_near
from explorer.convert.matching.model import Model
from explorer.convert.matching.patterns import Names, Pattern, listed_in
from explorer.convert.matching.results import Candidate, LayerMatch, Matching, Pin
from explorer.convert.matching.templates import fold, folded_pins, template_of
from explorer.convert.matching.units import Signature, units_of

# More than anyone would read. Any other source can still be named in a pin.
MOST_CANDIDATES = 24


def fitting_sources(
    layers: Sequence[LayerMatch], matching: Matching, source: Model, target: Model
) -> list[tuple[str, ...]]:
    """For each layer, the sources of its size. Those in its own source's block, if there are any."""
    targets = {unit.name: unit for unit in units_of(target)}
    dropped = {layer.sources[0] for layer in matching.layers if layer.how == "dropped"}
    sources = sorted(units_of(source), key=lambda unit: unit.name not in dropped)
    by_size: dict[Signature, tuple[str, ...]] = {}
    by_block: dict[tuple[Signature, tuple[int, ...]], list[str]] = defaultdict(list)
    for wanted in {targets[layer.target].signature: targets[layer.target] for layer in layers}.values():
        names = [one.name for one in sources if one.signature == wanted.signature]
        names += [
            one.name for one in sources if one.name in dropped and not one.is_small and is_near(one, wanted)
        ]
        by_size[wanted.signature] = tuple(names)
        for name in names:
            by_block[wanted.signature, template_of(name).numbers].append(name)
    fitting = []
    for layer in layers:
        signature = targets[layer.target].signature
        near = by_block[signature, template_of(layer.sources[0]).numbers] if layer.sources else []
        fitting.append(tuple(near) if near and len(layers) > 1 else by_size[signature])
    return fitting


class Answers:
    def __init__(self, matching: Matching) -> None:
        self._matching = matching
        # By the identity of a tuple of names, which the layers of a large pool share.
        self._grouped: dict[int, tuple[tuple[str, ...], dict[str, list[str]]]] = {}

    def _by_template(self, names: tuple[str, ...]) -> dict[str, list[str]]:
        if id(names) not in self._grouped:
            groups = defaultdict(list)
            for name in names:
                groups[template_of(name).text].append(name)
            for group in groups.values():
                group.sort(key=lambda name: template_of(name).numbers)
            self._grouped[id(names)] = names, groups
        return self._grouped[id(names)][1]

    def choices(self, layers: Sequence[LayerMatch], candidates: Sequence[tuple[str, ...]]) -> list[list[str]]:
        """The ways to give each layer of a row one of its candidates, all of one pattern."""
        if len(layers) == 1:
            return [[name] for name in candidates[0][:MOST_CANDIDATES]]
        sharing: dict[int, list[int]] = defaultdict(list)
        for at in sorted(range(len(layers)), key=lambda at: template_of(layers[at].target).numbers):
            sharing[id(candidates[at])].append(at)
        return list(islice(self._whole_patterns(candidates, list(sharing.values())), MOST_CANDIDATES))

    def _whole_patterns(
        self, candidates: Sequence[tuple[str, ...]], sharing: list[list[int]]
    ) -> Iterator[list[str]]:
        """Layers that share their candidates take them in the order of their numbers."""
        for template in self._by_template(candidates[0]):
            chosen: dict[int, str] = {}
            for places in sharing:
                names = self._by_template(candidates[places[0]]).get(template, [])
                if len(names) != len(places):
                    break
                chosen.update(zip(places, names, strict=True))
            if len(set(chosen.values())) == len(candidates):
                yield [chosen[at] for at in range(len(candidates))]

    def candidate(self, layers: Sequence[LayerMatch], sources: Sequence[str]) -> Candidate:
        pairs = [
            Pin(source, layer.together or layer.target) for source, layer in zip(sources, layers, strict=True)
        ]
        # The layer that has had this source takes this row's own, or keeps it if the row had none.
        traded = [
            Pin("+".join(layer.sources) or source, user)
            for source, layer in zip(sources, layers, strict=True)
            if (user := self._users.get(source))
        ]
        return Candidate(_label(sources), (*self._pins(traded), *self._pins(pairs)))

    def fusions(self, layers: Sequence[LayerMatch]) -> Iterator[Candidate]:
        """A split is labelled with its targets too, as each way has the same source."""
        if len({len(layer.fusions) for layer in layers}) == 1:
            for pairs in zip(*(layer.fusions for layer in layers), strict=True):
                sources, targets = zip(*pairs, strict=True)
                label = _label(sources) if "+" in sources[0] else f"{_label(sources)}={_label(targets)}"
                yield Candidate(label, tuple(self._pins(pairs)))

    def _pins(self, pairs: Sequence[Pin]) -> Iterator[Pin]:
        """A pattern that would change further layers is spelled out."""
        if len(pairs) < 2:
            yield from pairs
            return
        for pin, items in folded_pins(pairs):
            own = [pairs[at] for at in items]
            yield from [pin] if len(own) == 1 or self._changes_only(pin, own) else own

    def _changes_only(self, pin: Pin, own: list[Pin]) -> bool:
        targets = {one.target.partition("+")[0] for one in own}
        names = self._targets[template_of(own[0].target.partition("+")[0]).text]
        source = Pattern(pin.source)
        return all(
            name in targets or source.filled(values) == self._sources[name]
            for name, values in Pattern(listed_in(pin.target)[0]).found_in(names)
        )

    @cached_property
    def _targets(self) -> dict[str, Names]:
        """By their templates."""
        names = defaultdict(list)
        for layer in self._matching.layers:
            names[template_of(layer.target).text].append(layer.target)
        return {template: Names(found) for template, found in names.items()}

    @cached_property
    def _users(self) -> dict[str, str]:
        """The target of each source that is copied."""
        return {layer.sources[0]: layer.target for layer in self._matching.layers if layer.how == "copy"}

    @cached_property
    def _sources(self) -> dict[str, str | None]:
        return {
            one.target: None if one.how == "open" else "+".join(one.sources) for one in self._matching.layers
        }


def _label(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else next(fold([[template_of(name)] for name in names])).patterns[0]
