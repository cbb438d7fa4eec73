"""What a selector covers: group indices, a group's name, or a glob over parameter names."""

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase, translate
from itertools import takewhile

from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import sentences, tr, tr_count
from explorer.training.naming.names import Name, Naming
from explorer.training.optimizers.base import Optimizer
from explorer.training.weights.wrappers import unwrapped

EVERYTHING = "*"
_INDICES = re.compile(r"\d{1,9}(-\d{1,9})?( *, *\d{1,9}(-\d{1,9})?)*")


def name_matcher(glob: str) -> Callable[[str], bool]:
    """A glob matches a name with or without its wrappers, and a module's name matches all inside it."""
    glob = glob.strip()
    pattern = re.compile(
        "|".join([translate(glob), re.escape(glob.removesuffix(".")) + r"(\..*)?\Z"]), re.DOTALL
    )
    return lambda name: bool(pattern.match(name) or pattern.match(unwrapped(name)))


def path_matcher(glob: str) -> Callable[[str], bool]:
    """A leading slash says that the glob is a path, and that it means just what it spells."""
    glob = glob.strip()
    if glob.startswith("/"):
        return lambda path: fnmatchcase(path, glob[1:])
    return name_matcher(glob.rstrip("/"))


def whole_groups(optimizer: Optimizer, selector: str) -> list[int] | None:
    """The groups that `selector` names outright; None if it is a glob."""
    selector, count = selector.strip(), len(optimizer.groups)
    if selector == EVERYTHING:
        return list(range(count))
    if not _INDICES.fullmatch(selector):
        return [group.number for group in optimizer.groups if group.name == selector] or None
    numbers: dict[int, None] = {}
    for part in selector.split(","):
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
    if naming.names.count(None) > len(naming.candidates):
        _check_unnamed_cannot_match(optimizer, naming, selector)
    found, doubtful = _Matcher(naming, selector).divide()
    if doubtful:
        raise Refused(_why_open(naming, selector, doubtful))
    if not found:
        problem = tr('"{selector}" matches no group or parameter.', selector=selector)
        known = [name.text for name in naming.names if name]
        examples = text.some(known or [names[0] for names in naming.open_choices()], 3)
        hint = tr("Parameters are named like {examples}.", examples=examples) if examples else None
        raise Refused(sentences(problem, hint))
    return found


class _Matcher:
    def __init__(self, naming: Naming, selector: str) -> None:
        self._naming = naming
        self._selector = selector
        self._matches = name_matcher(selector)
        self._stacked = naming.stacked()

    def divide(self) -> tuple[list[int], list[tuple[str, ...]]]:
        """The slots that match, and the candidates of those that match under some of their names only."""
        naming = self._naming
        outcomes = {id(names): set(map(self._covers, names)) for names in naming.open_choices()}
        found = [position for position, names in naming.candidates.items() if outcomes[id(names)] == {True}]
        found += [position for position, name in enumerate(naming.names) if name and self._covers_name(name)]
        return sorted(found), [names for names in naming.open_choices() if len(outcomes[id(names)]) > 1]

    def _covers_name(self, name: Name) -> bool:
        if name.weight:
            return self._matches(name.text) or self._matches(name.weight.path)
        return self._covers(name.text)

    def _covers(self, name: str) -> bool:
        if self._matches(name):
            return True
        if name not in self._stacked:
            return any(self._matches(model.path_of(name)) for model in self._naming.models)
        inside = [self._matches(one.key) or self._matches(one.path) for one in self._stacked[name]]
        if any(inside) and not all(inside):
            raise Refused(
                tr(
                    '"{selector}" matches only a part of {name}. The file has that as {count:,} weights, but '
                    "the optimizer trains it as one parameter. Select it whole.",
                    selector=self._selector,
                    name=name,
                    count=len(inside),
                )
            )
        return any(inside)


def _why_open(naming: Naming, selector: str, doubtful: list[tuple[str, ...]]) -> str:
    matches = name_matcher(selector)
    names = sorted(doubtful[0], key=matches, reverse=True)
    problem = tr(
        '"{selector}" cannot be matched safely: the files do not settle which parameter is {matched}, and '
        "which is {other}.",
        selector=selector,
        matched=names[0],
        other=names[-1],
    )
    for wider in _wider_selectors(names, in_every_block=selector.strip().startswith("*")):
        if not _Matcher(naming, wider).divide()[1]:
            return sentences(problem, tr('Select them together, as with "{wider}".', wider=wider))
    return sentences(problem, tr("Select groups by number instead."))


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


def _check_unnamed_cannot_match(optimizer: Optimizer, naming: Naming, selector: str) -> None:
    matches = name_matcher(selector)
    shapes = {slot.shape for slot, name in zip(optimizer.slots, naming.names, strict=True) if name is None}
    doubtful = [
        weight.key
        for weight in naming.unclaimed()
        if (matches(weight.key) or matches(weight.path)) and (None in shapes or weight.tensor.shape in shapes)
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
            selector=selector,
            cause=cause,
        )
    )
