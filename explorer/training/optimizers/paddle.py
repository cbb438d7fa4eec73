"""An optimizer as Paddle saves it: one flat dict of accumulators, with no groups and no hyperparameters."""

import re
from functools import cached_property
from typing import Any

from explorer.core.objects import fields_of
from explorer.core.tensor import Tensor
from explorer.core.tree import join
from explorer.training.optimizers import catalog
from explorer.training.optimizers.base import Group, Optimizer, Slot

PADDLE_SCHEDULER = "LR_Scheduler"
MASTER_WEIGHTS = "master_weights"

_BUFFERS = "|".join(sorted(catalog.PADDLE_BUFFERS, key=len, reverse=True))
_ACCUMULATOR = rf"(?P<parameter>.+?)(?:_fp32_master_\d+)?_(?P<buffer>{_BUFFERS})_\d+"


class PaddleOptimizer(Optimizer):
    """Its one group stands for the whole optimizer, and is not part of the tree."""

    framework = "paddle"
    keys_are_internal_names = True
    buffer_meanings = catalog.PADDLE_BUFFERS

    @cached_property
    def kind(self) -> str:
        buffers = self.buffer_names
        return next((kind for name, kind in catalog.PADDLE_KINDS.items() if name in buffers), catalog.UNKNOWN)

    @property
    def master_weights(self) -> dict[Any, Any]:
        return fields_of(self.fields.get(MASTER_WEIGHTS)) or {}

    @property
    def master_weights_path(self) -> str:
        return join(self.path, MASTER_WEIGHTS)

    @property
    def schedule(self) -> dict[Any, Any] | None:
        """The scheduler's position, such as last_epoch and last_lr."""
        return fields_of(self.fields.get(PADDLE_SCHEDULER))

    @property
    def schedule_path(self) -> str:
        return join(self.path, PADDLE_SCHEDULER)


def as_paddle_optimizer(path: str, fields: dict[Any, Any]) -> PaddleOptimizer | None:
    slots: dict[str, Slot] = {}
    accumulator = re.compile(_ACCUMULATOR)
    for key, value in fields.items():
        if not isinstance(value, Tensor):
            continue
        match = accumulator.fullmatch(key) if type(key) is str else None
        if match is None:
            if not slots:
                return None
            continue
        parameter, buffer = match["parameter"], match["buffer"]
        if parameter not in slots:
            slots[parameter] = Slot(parameter, 0, {}, path, {})
        slot = slots[parameter]
        assert slot.buffer_keys is not None
        slot.state[buffer] = value
        slot.buffer_keys[buffer] = key
    schedule = fields_of(fields.get(PADDLE_SCHEDULER))
    shows_kind = any(name in catalog.PADDLE_KINDS for slot in slots.values() for name in slot.state)
    if schedule is None and not shows_kind:
        return None
    settings: dict[str, Any] = {"params": list(slots)}
    if schedule and "last_lr" in schedule:
        settings["lr"] = schedule["last_lr"]
    return PaddleOptimizer(path, fields, [Group(0, path, settings)], list(slots.values()))
