"""Lines up two optimizers' state by parameter, since its ids differ from file to file."""

from collections.abc import Iterator
from typing import Any

from explorer.analysis.diff.pairs import Comparison, Pair, Placed, ValueChange
from explorer.analysis.diff.values import value_changes
from explorer.core import text
from explorer.core.tensor import StoredTensor, Tensor
from explorer.core.tree import join
from explorer.training.naming.names import namings
from explorer.training.optimizers.finding import Optimizer, Slot, optimizers
from explorer.training.weights.wrappers import unwrapped


def pair_optimizers(comparison: Comparison) -> list[tuple[Optimizer, Optimizer]]:
    """By path, and the rest in order."""
    ours, theirs = optimizers(comparison.a), {one.path: one for one in optimizers(comparison.b)}
    pairs = [(one, theirs.pop(one.path)) for one in ours if one.path in theirs]
    pairs += zip([one for one in ours if not any(one is a for a, _ in pairs)], theirs.values(), strict=False)
    return [(a, b) for a, b in pairs if a.framework == b.framework]


def _pair_slots(
    comparison: Comparison, a: Optimizer, b: Optimizer
) -> Iterator[tuple[str, Slot | None, Slot | None]]:
    ours, theirs = (
        [unwrapped(name.text) if name else None for name in namings(side)[optimizer].names]
        for side, optimizer in ((comparison.a, a), (comparison.b, b))
    )
    by_name = {name: position for position, name in enumerate(theirs) if name}
    partners = {position: by_name[name] for position, name in enumerate(ours) if name in by_name}
    by_key = {slot.key: position for position, slot in enumerate(b.slots)} if a.framework == "paddle" else {}
    taken, named = set(partners.values()), len(partners)
    for position, slot in enumerate(a.slots):
        other = by_key.get(slot.key, position if len(a.slots) == len(b.slots) or not by_key else len(b.slots))
        if (
            position not in partners
            and other < len(b.slots)
            and other not in taken
            and not (named and ours[position] and theirs[other])
        ):
            partners[position] = other
            taken.add(other)
    if len(partners) > named:
        comparison.aligned.append(
            "Optimizer state without a name on both sides was matched by position, as loading it would."
        )
    elif any(a.slots[ours].key != b.slots[theirs].key for ours, theirs in partners.items()):
        inferred = namings(comparison.a)[a].is_inferred or namings(comparison.b)[b].is_inferred
        comparison.aligned.append(
            "Optimizer state was matched by parameter name, as inferred from shapes."
            if inferred
            else "Optimizer state was matched by parameter name."
        )
    for position, slot in enumerate(a.slots):
        other_slot, other_name = (
            (b.slots[partners[position]], theirs[partners[position]])
            if position in partners
            else (None, None)
        )
        yield ours[position] or other_name or f"parameter {position}", slot, other_slot
    yield from (
        (theirs[at] or f"B's parameter {at}", None, slot)
        for at, slot in enumerate(b.slots)
        if at not in taken
    )


def pair_state(comparison: Comparison, a: Optimizer, b: Optimizer) -> list[Pair]:
    """Changed settings and counters are added to the comparison's values."""
    pairs = []
    for name, ours, theirs in _pair_slots(comparison, a, b):
        states = [slot.state if slot else {} for slot in (ours, theirs)]
        for key in {**states[0], **states[1]}:
            x, y = (
                Placed(slot.buffer_path(key), state[key])
                if slot and isinstance(state.get(key), Tensor)
                else None
                for slot, state in zip((ours, theirs), states, strict=True)
            )
            if x or y:
                pairs.append(Pair(a.path or "optimizer", f"{name}.{key}", "optimizer", x, y))
        if ours and theirs and a.framework == "torch" and not all(map(_holds_plain_tensors, states)):
            comparison.values += value_changes(states[0], states[1], ours.path or "", theirs.path or "")
    comparison.values += _setting_changes(a, b)
    sizes = [[group.size for group in one.groups] for one in (a, b)]
    if a.framework == "torch" and sizes[0] != sizes[1]:
        first, second = (
            f"{text.counted(len(own), 'group')} of {text.some(list(map(str, own)), 8)}" for own in sizes
        )
        comparison.obstacles.append(f"The optimizer has {first} parameters in A, but {second} in B.")
    if a.kind != b.kind:
        comparison.obstacles.append(kinds_in_words(a, b))
    return pairs


def kinds_in_words(a: Optimizer, b: Optimizer) -> str:
    return f"The optimizer is {a.title} in A, but {b.title} in B."


def _holds_plain_tensors(state: dict[Any, Any]) -> bool:
    return all(type(value) is StoredTensor and not value.traits.attributes for value in state.values())


def _setting_changes(a: Optimizer, b: Optimizer) -> Iterator[ValueChange]:
    def settings(optimizer: Optimizer) -> list[dict[str, Any]]:
        return [
            {**group.settings, "params": text.counted(group.size, "parameter")} for group in optimizer.groups
        ]

    if a.framework == "torch":
        yield from value_changes(
            settings(a), settings(b), join(a.path, "param_groups"), join(b.path, "param_groups")
        )
    rest = (
        {key: value for key, value in one.fields.items() if key not in ("state", "param_groups")}
        for one in (a, b)
    )
    if a.path or b.path:
        yield from value_changes(next(rest), next(rest), a.path, b.path)
