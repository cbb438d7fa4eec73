"""Finds optimizers by their structure, wherever they sit in a tree."""

from collections.abc import Hashable
from typing import Any

from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.objects import Record, fields_of
from explorer.core.tensor import Tensor
from explorer.formats.paddle.specs import SCHEDULER_FILE
from explorer.training.optimizers.base import Optimizer
from explorer.training.optimizers.paddle import as_paddle_optimizer
from explorer.training.optimizers.pytorch import as_torch_optimizer


@per_checkpoint
def optimizers(checkpoint: Checkpoint) -> list[Optimizer]:
    found: list[Optimizer] = []
    seen = set()
    may_be_paddle = checkpoint.format.framework != "torch" or bool(checkpoint.parts)
    apart = checkpoint.parts.get(SCHEDULER_FILE)
    scheduler = (SCHEDULER_FILE, apart.root) if apart else None
    for path, value in checkpoint.index.mappings:
        fields = fields_of(value)
        assert fields is not None
        if "param_groups" in fields:
            # A wrapper such as Lookahead shows the same groups as the optimizer inside it.
            if id(fields["param_groups"]) in seen:
                continue
            if of_torch := as_torch_optimizer(path, value, fields):
                seen.add(id(fields["param_groups"]))
                found.append(of_torch)
        elif may_be_paddle and (of_paddle := as_paddle_optimizer(path, fields, scheduler)):
            found.append(of_paddle)
    return found


@per_checkpoint
def copied_optimizers(checkpoint: Checkpoint) -> dict[Optimizer, Optimizer]:
    """A scheduler saved as an object brings its optimizer along. Maps that copy to the one saved apart."""
    found = optimizers(checkpoint)
    if len(found) < 2:
        return {}
    held = {id(_optimizer_held_by(value)) for _, value in checkpoint.index.mappings if type(value) is Record}
    apart = [one for one in found if id(one.fields) not in held]
    originals = {}
    for copy in (one for one in found if one not in apart):
        alike = [one for one in apart if len(one.slots) == len(copy.slots)]
        alike = [one for one in alike if _buffers(one) & _buffers(copy)] or alike
        if len(alike) == 1:
            originals[copy] = alike[0]
    return originals


def _optimizer_held_by(scheduler: Record) -> dict[Any, Any] | None:
    fields = fields_of(scheduler) or {}
    return fields_of(fields.get("optimizer")) if "last_epoch" in fields else None


def _buffers(optimizer: Optimizer) -> set[Hashable]:
    values = (value for slot in optimizer.slots for value in slot.state.values())
    return {value.identity for value in values if isinstance(value, Tensor)}
