"""Roles that only a layer's siblings show."""

from collections import defaultdict

from explorer.convert.matching.roles import FUSED, Role
from explorer.convert.matching.segments import segment
from explorer.convert.matching.units import Unit

_LETTERS = {role.value for role in FUSED[Role.QKV]}


def name_by_siblings(units: list[Unit]) -> None:
    _name_numbered_gates(units)
    _name_further_projections(units)


def _name_further_projections(units: list[Unit]) -> None:
    """A name with a q among other words is a query's if its siblings have a k and a v in that place."""
    alike: dict[object, dict[str, Unit]] = defaultdict(dict)
    for unit in units:
        if (
            unit.path
            and not unit.role
            and len(found := _LETTERS.intersection(segment(unit.path[-1]).words)) == 1
        ):
            alike[unit.path[:-1], unit.qualifiers, unit.is_small][found.pop()] = unit
    for by_role in alike.values():
        if len(by_role) == len(_LETTERS) or (by_role.keys() == {Role.Q, Role.K} and by_role[Role.Q].is_small):
            for role, unit in by_role.items():
                unit.role = Role(role)


def _name_numbered_gates(units: list[Unit]) -> None:
    """Where w1 and w3 widen and w2 narrows, they are the gate, up and down of a gated MLP."""
    numbered = {unit.path: unit for unit in units if unit.path[-1:] in (("w1",), ("w2",), ("w3",))}
    for path, gate in numbered.items():
        down, up = (numbered.get((*path[:-1], name)) for name in ("w2", "w3"))
        if path[-1] == "w1" and down and up and gate.size == up.size == down.size[::-1] != down.size:
            gate.role, up.role, down.role = Role.GATE, Role.UP, Role.DOWN
