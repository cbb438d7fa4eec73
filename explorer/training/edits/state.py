"""Edits to what an optimizer remembers about its parameters."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from explorer.core.derived import Scaled
from explorer.core.dtypes import DTYPES
from explorer.core.errors import Refused
from explorer.core.objects import fields_of
from explorer.core.tensor import StoredTensor, Tensor
from explorer.formats.paddle import NAME_TABLE
from explorer.formats.values import number
from explorer.training.edits.draft import Draft, Edit
from explorer.training.edits.selection import matching_slots
from explorer.training.optimizers import MASTER_WEIGHTS, Group, Optimizer, Slot

# Switching a setting on makes the next step read a buffer that only the first step creates.
_NEEDED_BUFFERS = {
    ("amsgrad", "exp_avg_sq"): "max_exp_avg_sq",
    ("centered", "square_avg"): "grad_avg",
    ("momentum", "square_avg"): "momentum_buffer",
}


def _filled(like: Tensor, value: float) -> Tensor:
    made = StoredTensor.holding(value, like.dtype, like.shape)
    made.storage.device, made.traits = (
        like.device,
        like.traits._replace(origin=None, requires_grad=False, parameter=False),
    )
    return made


def fresh_adagrad_state(group: Group, like: Tensor) -> dict[str, Any]:
    """Adagrad creates its state when it is built, not at the first step, so that cannot be left out."""
    start = number(group.fields.get("initial_accumulator_value")) or 0
    return {"step": StoredTensor.holding(0, DTYPES["float32"], ()), "sum": _filled(like, start)}


def add_needed_buffers(slots: Iterable[Slot], setting: str) -> None:
    for slot in slots:
        for (switch, existing), needed in _NEEDED_BUFFERS.items():
            like = slot.state.get(existing)
            if switch == setting and isinstance(like, Tensor) and needed not in slot.state:
                # The largest average so far is at least the present one.
                slot.state[needed] = _copied(like) if setting == "amsgrad" else _filled(like, 0)


def _copied(tensor: Tensor) -> Tensor:
    if not isinstance(tensor, StoredTensor):
        return Scaled(tensor, 1)
    old = tensor.storage
    storage = type(old)(old.source, old.nbytes, old.dtype, old.device)
    return StoredTensor(storage, tensor.dtype, tensor.shape, tensor.strides, tensor.offset)


def clear_state(optimizer: Optimizer, slot: Slot) -> None:
    """Make the parameter start afresh, keeping its place in its group."""
    if optimizer.framework == "paddle":
        _clear_paddle_state(optimizer, slot)
    elif optimizer.kind == "Adagrad" and isinstance(slot.state.get("sum"), Tensor):
        optimizer.state[slot.key] = fresh_adagrad_state(optimizer.groups[slot.group], slot.state["sum"])
    else:
        remove_state(optimizer, slot)


def remove_state(optimizer: Optimizer, slot: Slot) -> None:
    if optimizer.kind == "LBFGS":  # one flat state covers all its parameters
        optimizer.state.clear()
    optimizer.state.pop(slot.key, None)
    for key in (slot.buffer_keys or {}).values():
        optimizer.fields.pop(key, None)
        (fields_of(optimizer.fields.get(NAME_TABLE)) or {}).pop(key, None)
    (fields_of(optimizer.fields.get(MASTER_WEIGHTS)) or {}).pop(slot.key, None)


def _clear_paddle_state(optimizer: Optimizer, slot: Slot) -> None:
    """Paddle insists on finding every accumulator, so the momentum is zeroed and the rest stays."""
    assert slot.buffer_keys is not None
    momentum = [name for name in ("velocity", "moment1", "momentum", "moment") if name in slot.state]
    if not momentum:
        raise Refused(f"Paddle's {optimizer.kind} keeps no momentum that could be reset.")
    optimizer.fields[slot.buffer_keys[momentum[0]]] = _filled(slot.state[momentum[0]], 0)


@dataclass(frozen=True)
class ResetMomentum(Edit):
    selector: str
    optimizer: str | None = None

    @property
    def label(self) -> str:
        return f"Reset momentum of {self.selector}"

    def apply(self, draft: Draft) -> None:
        optimizer = draft.optimizer(self.optimizer)
        draft.tuning(optimizer)
        for position in matching_slots(optimizer, draft.naming(optimizer), self.selector):
            clear_state(optimizer, optimizer.slots[position])
        draft.judge("yes", "Parameters whose momentum was reset build it up again from their next gradient.")
        draft.refresh()
