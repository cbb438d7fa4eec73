"""Resets and completes what a torch optimizer remembers about its parameters."""

from collections.abc import Iterable
from typing import Any

from explorer.core.derived import Scaled
from explorer.core.dtypes import DTYPES
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.core.tensor import StoredTensor, Tensor
from explorer.edits.tree_changes import filled_like
from explorer.formats.values import number
from explorer.training.optimizers import catalog
from explorer.training.optimizers.base import Group, Optimizer, Slot
from explorer.training.values.plain import store

# Switching a setting on makes the next step read a buffer that only the first step creates.
_NEEDED_BUFFERS = {
    ("amsgrad", "exp_avg_sq"): "max_exp_avg_sq",
    ("centered", "square_avg"): "grad_avg",
    ("momentum", "square_avg"): "momentum_buffer",
}

# What a group's own counts start at.
_GROUP_COUNTS: dict[str, float] = {"step": 0}
_SCHEDULE_FREE_COUNTS = {**_GROUP_COUNTS, "k": 0, "weight_sum": 0.0, "lr_max": -1.0}


def fresh_adagrad_state(group: Group, like: Tensor) -> dict[str, Any]:
    """Adagrad creates its state when it is built, not at the first step, so that cannot be left out."""
    start = number(group.fields.get("initial_accumulator_value")) or 0
    return {"step": StoredTensor.holding(0, DTYPES["float32"], ()), "sum": filled_like(like, start)}


def add_needed_buffers(slots: Iterable[Slot], setting: str) -> None:
    for slot in slots:
        for (switch, existing), needed in _NEEDED_BUFFERS.items():
            like = slot.state.get(existing)
            if switch == setting and isinstance(like, Tensor) and needed not in slot.state:
                # The largest average so far is at least the present one.
                slot.state[needed] = copied(like) if setting == "amsgrad" else filled_like(like, 0)


def copied(tensor: Tensor) -> Tensor:
    if not isinstance(tensor, StoredTensor):
        return Scaled(tensor, 1)
    old = tensor.storage
    storage = type(old)(old.source, old.nbytes, old.dtype, old.device)
    return StoredTensor(storage, tensor.dtype, tensor.shape, tensor.strides, tensor.offset)


def remove_state(optimizer: Optimizer, slot: Slot) -> None:
    if optimizer.kind == "LBFGS":  # one flat state covers all its parameters
        optimizer.state.clear()
    optimizer.state.pop(slot.key, None)


def reset_state(optimizer: Optimizer, positions: list[int]) -> None:
    """Makes these parameters start afresh, keeping their places in their groups."""
    _reset_group_counts(optimizer, set(positions))
    for position in positions:
        slot = optimizer.slots[position]
        if optimizer.kind == "Adagrad" and isinstance(slot.state.get("sum"), Tensor):
            optimizer.state[slot.key] = fresh_adagrad_state(optimizer.groups[slot.group], slot.state["sum"])
        else:
            remove_state(optimizer, slot)


def _reset_group_counts(optimizer: Optimizer, positions: set[int]) -> None:
    """Some optimizers count steps in the group. With the old count, fresh state steps far too much."""
    if optimizer.kind == catalog.PRODIGY:
        raise Refused(
            tr(
                "Prodigy estimates its step size from the state of all parameters together, so none can "
                "start afresh. To start over, export clean weights."
            )
        )
    starts = _SCHEDULE_FREE_COUNTS if optimizer.kind == catalog.SCHEDULE_FREE else _GROUP_COUNTS
    for group, members in zip(optimizer.groups, optimizer.members, strict=True):
        counts = [key for key in starts if number(group.fields.get(key)) is not None]
        if not counts or positions.isdisjoint(members):
            continue
        if not positions.issuperset(members):
            raise Refused(
                tr(
                    "This optimizer counts steps for all of group {number} at once, so a part of it cannot "
                    "start afresh. Split that part off first ({split}).",
                    number=group.number,
                    split=Remedy("split", blank="GLOB"),
                )
            )
        for key in counts:
            store(group.fields, key, starts[key])
