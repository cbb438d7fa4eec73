"""An optimizer as Paddle saves it: one flat dict of accumulators, with no groups and no hyperparameters."""

import re
from functools import cached_property
from typing import Any

from explorer.core.messages import tr
from explorer.core.objects import fields_of
from explorer.core.tensor import Tensor
from explorer.core.tree import join
from explorer.formats.paddle.specs import MASTER_WEIGHTS, PADDLE_SCHEDULER
from explorer.formats.values import number
from explorer.training.optimizers import catalog
from explorer.training.optimizers.base import Group, Optimizer, Slot

_BUFFERS = "|".join(sorted(catalog.PADDLE_BUFFERS, key=len, reverse=True))
# Ordinarily a buffer follows the parameter's internal name and an underscore. It follows the weight's own
# key and a slash in PaddleNLP's unified checkpoint, or a dot in a sharded_state_dict.
_JOINT = r"(?:_fp32_master_\d+)?_|[/.](?=moment[12]|velocity|beta[12]_pow_acc)"
_ACCUMULATOR = rf"(?P<parameter>.+?)(?:{_JOINT})(?P<buffer>{_BUFFERS})_\d+"


class PaddleOptimizer(Optimizer):
    """Its one group stands for the whole optimizer, and is not part of the tree."""

    framework = "paddle"
    keys_are_internal_names = True
    buffer_meanings = catalog.PADDLE_BUFFERS

    def __init__(
        self, path: str, fields: dict[Any, Any], slots: list[Slot], scheduler: tuple[str, Any] | None
    ) -> None:
        """`scheduler` is the path and the dict of one that is saved apart, and loaded after the optimizer."""
        self.schedule_path, saved = scheduler or (join(path, PADDLE_SCHEDULER), fields.get(PADDLE_SCHEDULER))
        # The scheduler's position, such as last_epoch and last_lr.
        self.schedule = fields_of(saved)
        settings: dict[str, Any] = {"params": [slot.key for slot in slots]}
        if self.schedule and "last_lr" in self.schedule:
            settings["lr"] = self.schedule["last_lr"]
        super().__init__(path, fields, [Group(0, path, settings)], slots)

    @cached_property
    def kind(self) -> str:
        buffers = self.buffer_names
        return next((kind for name, kind in catalog.PADDLE_KINDS.items() if name in buffers), catalog.UNKNOWN)

    @property
    def title(self) -> str:
        """Paddle saves the same buffers for both."""
        return tr("Adam or AdamW") if self.kind == "Adam" else super().title

    @property
    def has_own_schedule(self) -> bool:
        return self.schedule_path == join(self.path, PADDLE_SCHEDULER)

    @property
    def steps_taken(self) -> float | None:
        """As its own state shows: by its copy of the schedule, or else by Adam's powers of the betas."""
        if own := fields_of(self.fields.get(PADDLE_SCHEDULER)):
            return number(own.get("last_epoch"))
        # It loads numpy.
        from explorer.training.optimizers.paddle_powers import exponent_of, recovered_betas

        saved = ((slot.state.get("beta1_pow_acc"), slot.state.get("beta2_pow_acc")) for slot in self.slots)
        powers = [
            (first, second) for one, other in saved if (first := number(one)) and (second := number(other))
        ]
        # The smallest are those of the parameter that was stepped most often.
        least = min(powers, key=lambda pair: pair[1], default=None)
        betas = least and recovered_betas([None, None], [least])
        found = exponent_of(betas, least) if betas and least else None
        return found[0] - 1 if found and not found[1] else None

    @property
    def master_weights(self) -> dict[Any, Any]:
        return fields_of(self.fields.get(MASTER_WEIGHTS)) or {}

    @property
    def master_weights_path(self) -> str:
        return join(self.path, MASTER_WEIGHTS)


def goes_by_weights_key(slot: Slot) -> bool:
    """Whether its key is that of its weight, and so must change with it."""
    return any(key[len(slot.key)] != "_" for key in (slot.buffer_keys or {}).values())


def as_paddle_optimizer(
    path: str, fields: dict[Any, Any], scheduler: tuple[str, Any] | None = None
) -> PaddleOptimizer | None:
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
    shows_kind = any(name in catalog.PADDLE_KINDS for slot in slots.values() for name in slot.state)
    # Plain SGD has no buffers.
    has_only_masters = fields.keys() == {MASTER_WEIGHTS} and _are_named_tensors(fields[MASTER_WEIGHTS])
    if not (shows_kind or has_only_masters or fields_of(fields.get(PADDLE_SCHEDULER)) is not None):
        return None
    return PaddleOptimizer(path, fields, list(slots.values()), scheduler)


def _are_named_tensors(masters: Any) -> bool:
    return any(
        isinstance(one, Tensor) and one.traits.paddle_name for one in (fields_of(masters) or {}).values()
    )
