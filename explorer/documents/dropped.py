"""What unsaved edits have taken out of a tree, and where it stood."""

from collections import Counter
from typing import Any, NamedTuple

from explorer.core.tensor import Tensor
from explorer.core.tree import CONTAINERS, index, named_children


class Dropped(NamedTuple):
    name: str
    value: Any
    # The nearest sibling before it that is still there, or None.
    after: str | None


def dropped_from(original: Any, edited: Any) -> dict[str, list[Dropped]]:
    """By the start of its siblings' paths. What was only renamed or moved is not among them."""
    before, now = dict(index(original).tensors), dict(index(edited).tensors)
    moved = Counter(id(tensor) for path, tensor in now.items() if before.get(path) is not tensor)
    found: dict[str, list[Dropped]] = {}
    pending, seen = [("", original, edited)], {id(original)}
    while pending:
        prefix, old, new = pending.pop()
        if type(old) not in CONTAINERS or type(new) not in CONTAINERS:
            continue
        kept, after = dict(named_children(new)), None
        for name, value in named_children(old):
            if name in kept:
                after = name
                if type(value) in CONTAINERS and id(value) not in seen:
                    seen.add(id(value))
                    pending.append((f"{prefix}{name}/", value, kept[name]))
            elif _is_gone(value, old, moved):
                found.setdefault(prefix, []).append(Dropped(name, value, after))
    return found


def _is_gone(value: Any, container: Any, moved: Counter[int]) -> bool:
    tensors = [value] if isinstance(value, Tensor) else [tensor for _, tensor in index(value).tensors]
    if not tensors:
        # A list that is shorter now, such as a group's parameters, does not show which item went.
        return type(container) not in (list, tuple)
    if any(moved[id(tensor)] for tensor in tensors):
        moved.subtract(id(tensor) for tensor in tensors if moved[id(tensor)])
        return False
    return True
