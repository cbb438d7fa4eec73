"""For each parameter: the size of its weight, of its momentum, and of the update that its state implies.

The next gradient is unknown, so the update is the one that the saved averages give, without weight decay.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from explorer.analysis.scan import executor
from explorer.analysis.scan.blocks import dot, real, small_blocks
from explorer.analysis.scan.scratch import TASK_ELEMENTS
from explorer.core.dtypes import DTYPES
from explorer.core.messages import tr
from explorer.core.progress import Progress
from explorer.core.shapes import Array, Box, boxes
from explorer.core.tensor import StoredTensor, Tensor
from explorer.formats.values import number
from explorer.training.naming.results import Naming
from explorer.training.optimizers import catalog
from explorer.training.optimizers.base import Group, Optimizer, Slot
from explorer.training.values.plain import plain

_MOMENTUM_IN_STATE1 = (catalog.BITSANDBYTES_ADAMW, catalog.BITSANDBYTES_LION, catalog.BITSANDBYTES_SGD)


class ParameterNorms(NamedTuple):
    name: str
    weight_norm: float | None
    momentum_norm: float | None
    update_norm: float | None

    @property
    def relative_update(self) -> float | None:
        if self.update_norm is None or not self.weight_norm:
            return None
        return self.update_norm / self.weight_norm


class _Formula(NamedTuple):
    """`factor` times `combine` applied to the tensors, element by element."""

    # They come from the file, so they may be anything until `_is_usable` has seen them.
    tensors: list[Any]
    factor: float = 1.0
    combine: Callable[..., Array] = lambda values: values


def parameter_norms(optimizer: Optimizer, naming: Naming, progress: Progress) -> list[ParameterNorms]:
    formulas: list[_Formula | None] = []
    for slot, name in zip(optimizer.slots, naming.names, strict=True):
        # An optimizer that was pickled whole has the weight itself as the slot's key.
        weight = name.weight.tensor if name and name.weight and not naming.twins else slot.key
        formulas += [_Formula([weight]), _Formula([_momentum(optimizer, slot)]), _update(optimizer, slot)]
    norms = iter(_norms(formulas, progress))
    return [
        ParameterNorms(name.text if name else tr("parameter {position}", position=at), *islice(norms, 3))
        for at, name in enumerate(naming.names)
    ]


def _momentum(optimizer: Optimizer, slot: Slot) -> Any:
    names = ("state1",) if optimizer.kind in _MOMENTUM_IN_STATE1 else catalog.MOMENTUM_BUFFERS
    return next((slot.state[key] for key in names if key in slot.state), None)


def _update(optimizer: Optimizer, slot: Slot) -> _Formula | None:
    group, state = optimizer.groups[slot.group], slot.state
    if optimizer.kind == catalog.TRANSFORMERS_ADAFACTOR:
        return _adafactor_update(group, slot)
    lr = group.lr
    if lr is None:
        return None
    if optimizer.kind in (catalog.LION, catalog.BITSANDBYTES_LION):
        return _Formula([_momentum(optimizer, slot)], lr, np.sign)
    if optimizer.kind == catalog.BITSANDBYTES_SGD:
        return _Formula([state.get("state1")], lr)
    if optimizer.kind == catalog.BITSANDBYTES_ADAMW:
        moments = {"exp_avg": state.get("state1"), "exp_avg_sq": state.get("state2")}
        return _adam_update(group, slot._replace(state=state | moments), lr)
    if optimizer.kind == catalog.PRODIGY:
        return _prodigy_update(group, slot, lr)
    # Other optimizers borrow these buffers' names for rules of their own.
    if not optimizer.is_known or optimizer.kind in ("Muon", catalog.SCHEDULE_FREE):
        return None
    if "step_size" in state:
        return _Formula([state["step_size"]])
    if "acc_delta" in state:
        return _Formula([state["acc_delta"]], lr, np.sqrt)
    for name in ("momentum_buffer", "velocity"):
        if name in state:
            return _Formula([state[name]], lr)
    return _adam_update(group, slot, lr)


def _adam_update(group: Group, slot: Slot, lr: float) -> _Formula | None:
    """`first` and `second` are the bias corrections of the two moments, 1 − beta ** step."""
    state, eps, betas = slot.state, group.eps, _betas(group)
    if "moment1" in state and "beta1_pow_acc" in state:
        first, second = (1 - (number(state.get(key)) or 0) for key in ("beta1_pow_acc", "beta2_pow_acc"))
        momentum, squares = state["moment1"], state.get("moment2")
    elif "exp_avg" in state and slot.step and slot.step > 0 and betas:
        first, second = (1 - beta**slot.step for beta in betas)
        momentum, squares = state["exp_avg"], state.get("max_exp_avg_sq", state.get("exp_avg_sq"))
    else:
        return None
    if not first or not second:
        return None
    if "exp_inf" in state:
        return _Formula([momentum, state["exp_inf"]], lr / first, lambda m, largest: m / largest)
    return _Formula([momentum, squares], lr / first, lambda m, v: m / (np.sqrt(v / second) + eps))


def _prodigy_update(group: Group, slot: Slot, lr: float) -> _Formula:
    """Its step, and both its moments, carry the estimated distance d."""
    d, steps, betas = number(group.fields["d"]) or 0, number(group.fields.get("k")), _betas(group)
    if group.fields.get("use_bias_correction") is True and steps and steps > 0 and betas:
        lr *= math.sqrt(1 - betas[1] ** steps) / (1 - betas[0] ** steps)
    moments, eps = [slot.state.get("exp_avg"), slot.state.get("exp_avg_sq")], group.eps
    return _Formula(moments, lr * d, lambda m, v: m / (np.sqrt(v) + d * eps))


def _adafactor_update(group: Group, slot: Slot) -> _Formula | None:
    """Its momentum is of whole updates. Without one, this is the step for a gradient of the usual size."""
    if "exp_avg" in slot.state:
        return _Formula([slot.state["exp_avg"]])
    settings, rate, step = group.fields, group.lr, slot.step
    if not step or step < 0 or slot.shape is None:
        return None
    if settings["relative_step"] is True:
        rate = min(1e-6 * step if settings.get("warmup_init") is True else 1e-2, step**-0.5)
    if rate is None:
        return None
    if settings["scale_parameter"] is True:
        eps = settings.get("eps")
        least = number(eps[-1]) if isinstance(eps, tuple | list) and eps else None
        rate *= max(least or 0, number(slot.state.get("RMS")) or 0)
    size = min(1, number(settings["clip_threshold"]) or 1)
    return _Formula(
        [StoredTensor.holding(size, DTYPES["float32"], ())], rate * math.sqrt(math.prod(slot.shape))
    )


def _betas(group: Group) -> list[float] | None:
    saved = plain(group.fields.get("betas"))
    betas = saved[:2] if isinstance(saved, tuple | list) else ()
    usable = [beta for beta in betas if type(beta) in (int, float) and 0 <= beta < 1]
    return usable if len(usable) == 2 else None


def _norms(formulas: list[_Formula | None], progress: Progress) -> list[float | None]:
    """None for a formula that cannot be computed."""
    usable = [formula if formula and _is_usable(formula) else None for formula in formulas]
    tasks = [_tasks(formula) if formula else [] for formula in usable]
    progress.begin(sum(task.nbytes for own in tasks for task in own))
    of_parts = executor.run((task for own in tasks for task in own), progress)
    return [
        formula.factor * math.hypot(*islice(of_parts, len(own))) if formula else None
        for formula, own in zip(usable, tasks, strict=True)
    ]


def _is_usable(formula: _Formula) -> bool:
    are_numbers = all(isinstance(one, Tensor) and one.dtype.trainable for one in formula.tensors)
    return are_numbers and len({tensor.shape for tensor in formula.tensors}) == 1


def _tasks(formula: _Formula) -> list[executor.Task[float]]:
    parts = list(boxes(formula.tensors[0].shape, TASK_ELEMENTS))
    nbytes = sum(tensor.nbytes for tensor in formula.tensors)
    return [executor.Task(nbytes // len(parts), partial(_norm_of_part, formula, box)) for box in parts]


def _norm_of_part(formula: _Formula, box: Box) -> float:
    norms = []
    with np.errstate(all="ignore"):
        for blocks in zip(*(small_blocks(tensor.read(box)) for tensor in formula.tensors), strict=True):
            values = formula.combine(*(real(block).astype(np.float64) for block in blocks))
            norms.append(math.sqrt(dot(values, values)))
    return math.hypot(*norms)
