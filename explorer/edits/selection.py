"""What a selector covers: group indices, a group's name, or a glob over parameter names."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase, translate

from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import sentences, tr, tr_count
from explorer.training.naming.names import Naming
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
    """Positions in `optimizer.slots`. Refused if a parameter with no known name might match too."""
    if (numbers := whole_groups(optimizer, selector)) is not None:
        return [position for number in numbers for position in optimizer.members[number]]
    matches = name_matcher(selector)
    found = [
        position
        for position, name in enumerate(naming.names)
        if name and (matches(name.text) or (name.weight and matches(name.weight.path)))
    ]
    if not naming.complete:
        _check_unnamed_cannot_match(optimizer, naming, selector)
    if not found:
        problem = tr('"{selector}" matches no group or parameter.', selector=selector)
        examples = text.some([name.text for name in naming.names if name], 3)
        hint = tr("Parameters are named like {examples}.", examples=examples) if examples else None
        raise Refused(sentences(problem, hint))
    return found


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
