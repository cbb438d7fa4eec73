"""Edits to what an optimizer remembers about its parameters."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from explorer.core.derived import Scaled
from explorer.core.dtypes import DTYPES
from explorer.core.errors import Refused, ValueNeeded
from explorer.core.messages import tr
from explorer.core.objects import fields_of
from explorer.core.remedies import Remedy
from explorer.core.tensor import StoredTensor, Tensor
from explorer.edits.draft import Draft, Edit
from explorer.formats.paddle.pickled import NAME_TABLE
from explorer.formats.values import number
from explorer.training.optimizers import catalog
from explorer.training.optimizers.finding import MASTER_WEIGHTS, Group, Optimizer, Slot
from explorer.training.typed import store

# Switching a setting on makes the next step read a buffer that only the first step creates.
_NEEDED_BUFFERS = {
    ("amsgrad", "exp_avg_sq"): "max_exp_avg_sq",
    ("centered", "square_avg"): "grad_avg",
    ("momentum", "square_avg"): "momentum_buffer",
}


# What a group's own counts start at. All but the first are schedule-free's.
_GROUP_COUNTS = {"step": 0, "k": 0, "weight_sum": 0.0, "lr_max": -1.0}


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


def _clear_state(optimizer: Optimizer, slot: Slot) -> None:
    """Make the parameter start afresh, keeping its place in its group."""
    if optimizer.kind == "Adagrad" and isinstance(slot.state.get("sum"), Tensor):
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


def _fresh_paddle_values(draft: Draft, optimizer: Optimizer) -> dict[str, float]:
    """What Paddle starts its accumulators at, where that is not 0."""
    values = dict.fromkeys(("beta1_pow", "beta2_pow", "momentum_decay_pow", "mu_product", "rho"), 1.0)
    buffers = {name for slot in optimizer.slots for name in slot.state}
    if "learning_rates" in buffers:
        raise Refused("Paddle's Rprop starts afresh from the script's learning_rate, which the file lacks.")
    if "beta1_pow_acc" not in buffers:
        return values
    tuning = draft.tuning(optimizer)
    from explorer.training.optimizers.paddle_powers import recovered_betas

    names = [name for name in ("beta1_pow_acc", "beta2_pow_acc") if name in buffers]
    powers = {tuple(number(slot.state.get(name)) or 0.0 for name in names) for slot in optimizer.slots}
    betas = tuning.betas or recovered_betas([None] * len(names), powers)
    if betas is None:
        raise ValueNeeded(
            "Paddle starts Adam's state afresh from the betas, which the file does not show.",
            "betas",
            tr(
                "Give it with {betas}, as the Paddle script has them.",
                betas=Remedy("set", blank="betas=BETA1,BETA2"),
            ),
        )
    tuning.used_betas = True
    return values | dict(zip(names, betas, strict=False))


def _reset_paddle_state(draft: Draft, optimizer: Optimizer, slots: list[Slot]) -> None:
    """Paddle insists on finding every accumulator, so each gets its starting value."""
    fresh = _fresh_paddle_values(draft, optimizer)
    for slot in slots:
        for name, key in (slot.buffer_keys or {}).items():
            optimizer.fields[key] = _filled(slot.state[name], fresh.get(name, 0))


def _reset_group_counts(optimizer: Optimizer, positions: list[int]) -> None:
    """Some optimizers count steps in the group. With the old count, fresh state steps far too much."""
    if optimizer.kind == catalog.PRODIGY:
        raise Refused(
            "Prodigy estimates its step size from the state of all parameters together, so none can start "
            "afresh. To start over, export clean weights."
        )
    chosen = set(positions)
    for group, members in zip(optimizer.groups, optimizer.members, strict=True):
        counts = [key for key in _GROUP_COUNTS if number(group.fields.get(key)) is not None]
        if optimizer.kind != catalog.SCHEDULE_FREE:
            counts = [key for key in counts if key == "step"]
        if not counts or chosen.isdisjoint(members):
            continue
        if not chosen.issuperset(members):
            raise Refused(
                f"This optimizer counts steps for all of group {group.number} at once, so a part of it "
                "cannot start afresh. Split that part off first (--split GLOB)."
            )
        for key in counts:
            store(group.fields, key, _GROUP_COUNTS[key])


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
        positions = draft.select(optimizer, self.selector)
        slots = [optimizer.slots[position] for position in positions]
        if optimizer.framework == "paddle":
            _reset_paddle_state(draft, optimizer, slots)
        else:
            _reset_group_counts(optimizer, positions)
            for slot in slots:
                _clear_state(optimizer, slot)
        if optimizer.is_known:
            draft.judge("yes", "Once the optimizer is loaded, those parameters step as new ones do.")
        else:
            draft.judge(
                "depends",
                "The optimizer is not one that we know. See that its step() makes missing state anew.",
            )
        draft.refresh()
