"""Which of an optimizer's parameters a selector covers. Its parts may be groups too, by number or name."""

import re
from collections.abc import Callable, Iterator
from itertools import takewhile

from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import sentences, tr, tr_count
from explorer.training.naming.results import Name, Naming, Weight
from explorer.training.optimizers.base import Optimizer
from explorer.training.selecting.kinds import Kinds, kinds_by_name, kinds_in
from explorer.training.selecting.selectors import EVERYTHING, Chooser, name_matcher

_INDICES = re.compile(r"\d{1,9}(-\d{1,9})?( *, *\d{1,9}(-\d{1,9})?)*")
_BY_NUMBER = tr("Select groups by number instead.")


def whole_groups(optimizer: Optimizer, selector: str) -> list[int] | None:
    """The groups that `selector` names outright; None if it is a glob."""
    selector, count = selector.strip(), len(optimizer.groups)
    if selector == EVERYTHING:
        return list(range(count))
    if not _INDICES.fullmatch(spelled := text.as_typed_in_ascii(selector)):
        return [group.number for group in optimizer.groups if group.name == selector] or None
    numbers: dict[int, None] = {}
    for part in spelled.split(","):
        ends = [int(end) for end in part.split("-")]
        if max(ends) >= count:
            raise Refused(
                tr_count(
                    "There is no group {number}: the optimizer has {count:,} group, numbered from 0.",
                    "There is no group {number}: the optimizer has {count:,} groups, numbered from 0.",
                    count,
                    number=max(ends),
                )
            )
        numbers.update(dict.fromkeys(range(min(ends), max(ends) + 1)))
    return list(numbers)


def matching_slots(optimizer: Optimizer, naming: Naming, selector: str) -> list[int]:
    """Positions in `optimizer.slots`. Refused if they depend on which names the open slots have."""
    if (numbers := whole_groups(optimizer, selector)) is not None:
        return [position for number in numbers for position in optimizer.members[number]]
    return sorted(SlotChooser(optimizer, naming).choose(selector))


def kinds_of_parameters(optimizer: Optimizer, naming: Naming) -> dict[str, Kinds]:
    """By each name that a slot has or may have."""
    by_model = {model: kinds_in(model) for model in naming.models}
    kinds = {key: one for found in reversed(by_model.values()) for key, one in found.items()}
    weights = ((name.text, name.weight) for name in naming.names if name and name.weight)
    kinds |= {name: by_model[weight.model][weight.key] for name, weight in weights}
    pairs = zip(optimizer.slots, naming.names, strict=True)
    return kinds | kinds_by_name({name.text: slot.shape for slot, name in pairs if name and not name.weight})


def possible_names(naming: Naming, position: int) -> tuple[str, ...]:
    name = naming.names[position]
    return (name.text,) if name else naming.candidates.get(position, ())


class SlotChooser(Chooser[int]):
    def __init__(self, optimizer: Optimizer, naming: Naming) -> None:
        self._optimizer, self._naming = optimizer, naming
        self._stacked = naming.stacked()
        self._has_unnamed = naming.has_unnamed

    def everything(self) -> set[int]:
        return set(range(len(self._optimizer.slots)))

    def matching(self, glob: str) -> set[int]:
        optimizer = self._optimizer
        if (numbers := whole_groups(optimizer, glob)) is not None:
            return {position for number in numbers for position in optimizer.members[number]}
        matches = name_matcher(glob)
        if self._has_unnamed:
            self._check_unnamed(glob, lambda weight: matches(weight.key) or matches(weight.path))
        found, doubtful = self._divide(glob)
        if doubtful:
            raise Refused(self._why_open(glob, doubtful[0]))
        return found or self._tied_to(matches)

    def as_spelled(self, selector: str) -> set[int]:
        """Its parts may all be groups, which need no names."""
        if self._has_unnamed and whole_groups(self._optimizer, selector) is None:
            return self._divide(selector)[0]
        return super().as_spelled(selector)

    def kinds(self, wanted: frozenset[str]) -> Iterator[tuple[int, str, Kinds]]:
        naming, by_name = self._naming, kinds_of_parameters(self._optimizer, self._naming)
        word = ",".join(f"@{kind}" for kind in sorted(wanted))

        def may_be_meant(name: str) -> bool:
            kinds = by_name.get(name, Kinds())
            return not wanted.isdisjoint(kinds.sure | kinds.open)

        if self._has_unnamed:
            self._check_unnamed(word, lambda weight: may_be_meant(weight.key))
        # For each set of candidates, the least sure of them stands for all.
        standing_for = {}
        for names in naming.open_choices():
            ordered = sorted(
                names,
                key=lambda name: (may_be_meant(name), wanted.isdisjoint(by_name.get(name, Kinds()).sure)),
            )
            if may_be_meant(ordered[-1]) and not may_be_meant(ordered[0]):
                raise Refused(sentences(_either_of(word, ordered[-1], ordered[0]), _BY_NUMBER))
            standing_for[id(names)] = ordered[-1]
        for position, name in enumerate(naming.names):
            if known := name.text if name else standing_for.get(id(naming.candidates.get(position))):
                yield position, known, by_name.get(known, Kinds())

    def no_match(self, word: str) -> str:
        naming = self._naming
        problem = tr('"{selector}" matches no group or parameter.', selector=word)
        known = [name.text for name in naming.names if name] or [names[0] for names in naming.open_choices()]
        if inner := next(
            (glob for glob in (f"*.{word}", f"*.{word}.*") if any(map(name_matcher(glob), known))), None
        ):
            return sentences(problem, tr('Did you mean "{selector}"?', selector=inner))
        hint = tr("Parameters are named like {examples}.", examples=text.some(known, 3)) if known else None
        return sentences(problem, hint)

    def _divide(self, glob: str) -> tuple[set[int], list[tuple[str, ...]]]:
        """The slots that match, and the candidates of those that match under some of their names only."""
        naming, matches = self._naming, name_matcher(glob)

        def covers(name: Name) -> bool:
            if name.weight:
                return matches(name.text) or matches(name.weight.path)
            return self._covers(glob, matches, name.text)

        outcomes = {
            id(names): {self._covers(glob, matches, name) for name in names}
            for names in naming.open_choices()
        }
        found = {position for position, names in naming.candidates.items() if outcomes[id(names)] == {True}}
        found.update(position for position, name in enumerate(naming.names) if name and covers(name))
        return found, [names for names in naming.open_choices() if len(outcomes[id(names)]) > 1]

    def _covers(self, glob: str, matches: Callable[[str], bool], name: str) -> bool:
        if matches(name):
            return True
        if name not in self._stacked:
            return any(matches(model.path_of(name)) for model in self._naming.models)
        inside = [matches(one.key) or matches(one.path) for one in self._stacked[name]]
        if any(inside) and not all(inside):
            raise Refused(
                tr(
                    '"{selector}" matches only a part of {name}. The file has that as {count:,} weights, but '
                    "the optimizer trains it as one parameter. Select it whole.",
                    selector=glob,
                    name=name,
                    count=len(inside),
                )
            )
        return any(inside)

    def _tied_to(self, matches: Callable[[str], bool]) -> set[int]:
        """A slot has the first name of a tied weight, and people know GPT-2's as lm_head too."""
        tensors = ((key, tensor) for model in self._naming.models for key, tensor in model.tensors.items())
        tied = {tensor.identity for key, tensor in tensors if matches(key)}
        weights = (name and name.weight for name in self._naming.names)
        return {position for position, one in enumerate(weights) if one and one.tensor.identity in tied}

    def _why_open(self, glob: str, candidates: tuple[str, ...]) -> str:
        names = sorted(candidates, key=name_matcher(glob), reverse=True)
        problem = _either_of(glob, names[0], names[-1])
        for wider in _wider_selectors(names, in_every_block=glob.startswith("*")):
            if not self._divide(wider)[1]:
                return sentences(problem, tr('Select them together, as with "{wider}".', wider=wider))
        return sentences(problem, _BY_NUMBER)

    def _check_unnamed(self, word: str, is_meant: Callable[[Weight], bool]) -> None:
        """Refuses if a slot without a name may be a weight that is meant."""
        naming = self._naming
        pairs = zip(self._optimizer.slots, naming.names, strict=True)
        shapes = {slot.shape for slot, name in pairs if name is None}
        doubtful = [
            weight.key
            for weight in naming.unclaimed()
            if is_meant(weight) and (None in shapes or weight.tensor.shape in shapes)
        ]
        if doubtful:
            cause = tr("the file does not settle which of them is {weights}", weights=text.some(doubtful))
        elif not naming.models:
            cause = naming.evidence
        else:
            return
        raise Refused(
            tr_count(
                '"{selector}" cannot be matched safely: {count:,} parameter could not be named ({cause}). '
                "Select groups by number instead.",
                '"{selector}" cannot be matched safely: {count:,} parameters could not be named ({cause}). '
                "Select groups by number instead.",
                naming.names.count(None),
                selector=word,
                cause=cause,
            )
        )


def _either_of(selector: str, matched: str, other: str) -> str:
    return tr(
        '"{selector}" cannot be matched safely: the files do not settle which parameter is {matched}, and '
        "which is {other}.",
        selector=selector,
        matched=matched,
        other=other,
    )


def _wider_selectors(names: list[str], in_every_block: bool) -> Iterator[str]:
    """The modules that hold all of `names`, the smallest first. A number may stand for every block."""
    paths = [name.split(".") for name in names]
    starred = [["*" if segment.isdecimal() else segment for segment in path] for path in paths]
    for choice in (starred,) if in_every_block else (paths, starred):
        shared = takewhile(lambda column: len(set(column)) == 1, zip(*choice, strict=False))
        modules = [column[0] for column in shared]
        for depth in range(len(modules), 0, -1):
            # Above the blocks, a selector is too far from what was asked for.
            if depth < len(modules) and "*" not in starred[0][:depth]:
                break
            whole = depth == len(choice[0])
            yield ".".join(modules[:depth] if whole else [*modules[:depth], "*"])
