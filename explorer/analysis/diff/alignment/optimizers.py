"""Lines up the state of two optimizers of one framework by parameter, as its ids differ from file to file."""

from collections.abc import Iterator
from typing import Any

from explorer.analysis.diff.alignment.frameworks import crossing_of_optimizers
from explorer.analysis.diff.comparison import Comparison, PlacedTensor, TensorPair, ValueChange
from explorer.analysis.diff.values import value_changes
from explorer.core import text
from explorer.core.messages import tr, tr_count
from explorer.core.tensor import StoredTensor, Tensor
from explorer.core.tree import join
from explorer.training.naming.names import namings
from explorer.training.naming.results import Naming
from explorer.training.optimizers.base import Optimizer, Slot
from explorer.training.optimizers.discovery import optimizers
from explorer.training.weights.wrappers import unwrapped

_MAX_GROUPS_LISTED = 8

# For each position in an optimizer's slots: its parameter's name without wrappers, if that is known.
_Names = list[str | None]


def pair_optimizers(comparison: Comparison) -> list[tuple[Optimizer, Optimizer]]:
    """By path, and the rest in order."""
    of_b = {optimizer.path: optimizer for optimizer in optimizers(comparison.b)}
    pairs, rest = [], []
    for optimizer in optimizers(comparison.a):
        if optimizer.path in of_b:
            pairs.append((optimizer, of_b.pop(optimizer.path)))
        else:
            rest.append(optimizer)
    pairs += zip(rest, of_b.values(), strict=False)
    return [(a, b) for a, b in pairs if not crossing_of_optimizers(a, b)]


def pair_state(comparison: Comparison, a: Optimizer, b: Optimizer) -> list[TensorPair]:
    """Changed settings and counters are added to the comparison's values."""
    pairs, section = [], section_of(a)
    for name, ours, theirs in _pair_slots(comparison, a, b):
        for key in {**(ours.state if ours else {}), **(theirs.state if theirs else {})}:
            in_a, in_b = _buffer(ours, key), _buffer(theirs, key)
            if in_a or in_b:
                pairs.append(TensorPair(section, f"{name}.{key}", "optimizer", in_a, in_b))
        # An optimizer that saves no groups has flat state, whose values are among its other fields.
        if a.saves_groups and ours and theirs and (_holds_values(ours) or _holds_values(theirs)):
            comparison.values += value_changes(ours.state, theirs.state, ours.path or "", theirs.path or "")
    if a.saves_groups:
        _compare_groups(comparison, a, b)
    comparison.values += _other_field_changes(a, b)
    if a.kind != b.kind:
        comparison.obstacles.append(kinds_differ(a, b))
    return pairs


def section_of(optimizer: Optimizer) -> str:
    return optimizer.path or "optimizer"


def kinds_differ(a: Optimizer, b: Optimizer) -> str:
    return tr("The optimizer is {a} in A, but {b} in B.", a=a.title, b=b.title)


def _pair_slots(
    comparison: Comparison, a: Optimizer, b: Optimizer
) -> Iterator[tuple[str, Slot | None, Slot | None]]:
    """Each parameter's name with its two slots: those of A in order, and then those that only B has."""
    naming_a, naming_b = namings(comparison.a)[a], namings(comparison.b)[b]
    names_a, names_b = _bare_names(naming_a), _bare_names(naming_b)
    in_b = {name: position for position, name in enumerate(names_b) if name}
    by_name = {position: in_b[name] for position, name in enumerate(names_a) if name in in_b}
    by_name |= _partners_by_candidates(naming_a, naming_b)
    by_position = _partners_by_position(a, b, names_a, names_b, by_name)
    if by_position:
        comparison.aligned.append(
            tr("Optimizer state without a name on both sides was matched by position, as loading it would.")
        )
    elif any(a.slots[ours].key != b.slots[theirs].key for ours, theirs in by_name.items()):
        comparison.aligned.append(
            tr("Optimizer state was matched by parameter name, as inferred from shapes.")
            if naming_a.is_inferred or naming_b.is_inferred
            else tr("Optimizer state was matched by parameter name.")
        )
    partners = by_name | by_position
    for position, slot in enumerate(a.slots):
        name, partner = names_a[position], None
        if position in partners:
            name, partner = name or names_b[partners[position]], b.slots[partners[position]]
        yield name or tr("parameter {position}", position=position), slot, partner
    taken = set(partners.values())
    for position, slot in enumerate(b.slots):
        if position not in taken:
            yield names_b[position] or tr("B's parameter {position}", position=position), None, slot


def _bare_names(naming: Naming) -> _Names:
    return [unwrapped(name.text) if name else None for name in naming.names]


def _partners_by_candidates(a: Naming, b: Naming) -> dict[int, int]:
    """Open slots with the same candidates are in the model's order, also after a group was split."""

    def alike(naming: Naming) -> dict[frozenset[str], list[int]]:
        sets = {id(names): frozenset(names) for names in naming.open_choices()}
        found: dict[frozenset[str], list[int]] = {}
        for position, names in naming.candidates.items():
            found.setdefault(sets[id(names)], []).append(position)
        return found

    in_b, partners = alike(b), dict[int, int]()
    for names, positions in alike(a).items():
        if len(in_b.get(names, ())) == len(positions):
            partners.update(zip(positions, in_b[names], strict=True))
    return partners


def _partners_by_position(
    a: Optimizer, b: Optimizer, names_a: _Names, names_b: _Names, by_name: dict[int, int]
) -> dict[int, int]:
    """For the slots of A that no name has paired: the position in B that loading would give each."""
    by_key = (
        {slot.key: position for position, slot in enumerate(b.slots)} if a.keys_are_internal_names else {}
    )
    goes_by_order = not by_key or len(a.slots) == len(b.slots)
    partners, taken = {}, set(by_name.values())
    for position, slot in enumerate(a.slots):
        if position in by_name:
            continue
        other = by_key.get(slot.key, position if goes_by_order else None)
        if other is None or other >= len(b.slots) or other in taken:
            continue
        # Once some names agree, two names that do not are two different parameters.
        if by_name and names_a[position] and names_b[other]:
            continue
        partners[position] = other
        taken.add(other)
    return partners


def _buffer(slot: Slot | None, key: Any) -> PlacedTensor | None:
    if slot is None:
        return None
    value = slot.state.get(key)
    return PlacedTensor(slot.buffer_path(key), value) if isinstance(value, Tensor) else None


def _holds_values(slot: Slot) -> bool:
    """Whether its state has anything but plain tensors, which their pairs cover."""
    return any(type(value) is not StoredTensor or value.traits.attributes for value in slot.state.values())


def _compare_groups(comparison: Comparison, a: Optimizer, b: Optimizer) -> None:
    comparison.values += value_changes(
        _group_settings(a), _group_settings(b), join(a.path, "param_groups"), join(b.path, "param_groups")
    )
    sizes_a, sizes_b = [group.size for group in a.groups], [group.size for group in b.groups]
    if sizes_a != sizes_b:
        comparison.obstacles.append(
            # TRANSLATORS: {a} and {b} are as in "2 groups of 10, 4".
            tr("The optimizer has {a} parameters in A, but {b} in B.", a=_groups(sizes_a), b=_groups(sizes_b))
        )


def _group_settings(optimizer: Optimizer) -> list[dict[str, Any]]:
    """The ids under "params" mean nothing in another file, so only their number is compared."""
    return [
        {**group.settings, "params": tr_count("{count:,} parameter", "{count:,} parameters", group.size)}
        for group in optimizer.groups
    ]


def _groups(sizes: list[int]) -> str:
    listed = text.some(list(map(str, sizes)), _MAX_GROUPS_LISTED)
    return tr_count("{count:,} group of {sizes}", "{count:,} groups of {sizes}", len(sizes), sizes=listed)


def _other_field_changes(a: Optimizer, b: Optimizer) -> Iterator[ValueChange]:
    """The other fields of two optimizers at the top level are compared with the rest of the trees."""

    def other_fields(optimizer: Optimizer) -> dict[Any, Any]:
        return {key: value for key, value in optimizer.fields.items() if key not in ("state", "param_groups")}

    if a.path or b.path:
        yield from value_changes(other_fields(a), other_fields(b), a.path, b.path)
