"""Which of the trained parameters a new one is most like, so that it can join that one's group."""

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from explorer.convert.weights.layers import last_part
from explorer.core.shapes import Shape
from explorer.training.optimizers.base import Group


class Neighbour(NamedTuple):
    name: str
    shape: Shape
    # None if another optimizer trains it.
    group: Group | None
    # Whether the output has no place for it. A new parameter has then probably taken its place.
    is_gone: bool = False


class Neighbours:
    """Scripts deal parameters to groups by where they are, or by kind: biases, norms, matrices."""

    def __init__(self, known: Iterable[Neighbour]) -> None:
        # By module and kind. The last is kept, since new layers tend to come at the end.
        self._last: dict[tuple[str, Hashable], Neighbour] = {}
        for one in sorted(known, key=lambda one: one.is_gone):
            kinds = _kinds(one.name, one.shape)
            self._last |= {(module, kind): one for module in _modules(one.name) for kind in kinds}

    def group_for(self, name: str, shape: Shape) -> Group | None:
        found = [near for kind in _kinds(name, shape) if (near := self._nearest(name, kind))]
        if not found:
            return None
        (alike_closeness, alike), (closeness, nearest) = found[0], found[-1]
        if alike.group and nearest.group and closeness > alike_closeness:
            # Groups that decay alike were not dealt by kind.
            return nearest.group if nearest.group.weight_decay == alike.group.weight_decay else alike.group
        return alike.group

    def _nearest(self, name: str, kind: Hashable) -> tuple[tuple[int, bool], Neighbour] | None:
        for module in _modules(name):
            if one := self._last.get((module, kind)):
                return (len(module), one.is_gone), one
        return None


def _kinds(name: str, shape: Shape) -> tuple[Hashable, ...]:
    """From the narrowest to the one that every parameter is of."""
    is_matrix = len(shape) > 1
    return (last_part(name), is_matrix), is_matrix, None


def _modules(name: str) -> Iterator[str]:
    """From the one that holds it to the model itself."""
    while name:
        name = name.rpartition(".")[0]
        yield name
