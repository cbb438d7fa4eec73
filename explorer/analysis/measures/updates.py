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
from explorer.analysis.scan.tasks import TASK_ELEMENTS
from explorer.core.progress import Progress
from explorer.core.shapes import Array, Box
from explorer.core.tensor import Tensor, boxes
from explorer.formats.values import number
from explorer.training.naming.names import Naming
from explorer.training.optimizers import catalog
from explorer.training.optimizers.finding import Group, Optimizer, Slot
from explorer.training.typed import plain


class Layer(NamedTuple):
    name: str
    weight_norm: float | None
    momentum_norm: float | None
    update_norm: float | None

    @property
    def relative_update(self) -> float | None:
        return (
            self.update_norm / self.weight_norm if self.update_norm is not None and self.weight_norm else None
        )


class _Measure(NamedTuple):
    """The norm of `combine` applied to the tensors, element by element, times `factor`."""

    # They come from the file, so they may be anything until `_usable` has seen them.
    tensors: list[Any]
    factor: float = 1.0
    combine: Callable[..., Array] = lambda values: values


def _betas(group: Group) -> list[float] | None:
    saved = plain(group.fields.get("betas"))
    betas = saved[:2] if isinstance(saved, tuple | list) else ()
    usable = [beta for beta in betas if type(beta) in (int, float) and 0 <= beta < 1]
    return usable if len(usable) == 2 else None


def _prodigy_update(group: Group, slot: Slot, lr: float, eps: float) -> _Measure:
    """Its step, and both its moments, carry the estimated distance d."""
    distance, steps, betas = number(group.fields["d"]) or 0, number(group.fields.get("k")), _betas(group)
    if group.fields.get("use_bias_correction") is True and steps and steps > 0 and betas:
        lr *= math.sqrt(1 - betas[1] ** steps) / (1 - betas[0] ** steps)
    moments = [slot.state.get("exp_avg"), slot.state.get("exp_avg_sq")]
    return _Measure(moments, lr * distance, lambda m, v: m / (np.sqrt(v) + distance * eps))


def _update(optimizer: Optimizer, group: Group, slot: Slot) -> _Measure | None:
    state, lr = slot.state, group.lr
    eps = number(group.fields.get("eps")) or 1e-8
    if lr is None:
        return None
    if optimizer.kind == catalog.PRODIGY:
        return _prodigy_update(group, slot, lr, eps)
    # Other optimizers borrow these buffers' names for rules of their own.
    if not optimizer.is_known or optimizer.kind in ("Muon", catalog.SCHEDULE_FREE):
        return None
    if "step_size" in state:
        return _Measure([state["step_size"]])
    if "acc_delta" in state:
        return _Measure([state["acc_delta"]], lr, np.sqrt)
    for name in ("momentum_buffer", "velocity"):
        if name in state:
            return _Measure([state[name]], lr)
    if "moment1" in state and "beta1_pow_acc" in state:
        first, second = (1 - (number(state.get(f"beta{n}_pow_acc")) or 0) for n in (1, 2))
        momentum, squares = state["moment1"], state.get("moment2")
    elif "exp_avg" in state and slot.step and slot.step > 0 and (betas := _betas(group)):
        first, second = (1 - beta**slot.step for beta in betas)
        momentum, squares = state["exp_avg"], state.get("max_exp_avg_sq", state.get("exp_avg_sq"))
    else:
        return None
    if not first or not second:
        return None
    if "exp_inf" in state:
        return _Measure([momentum, state["exp_inf"]], lr / first, lambda m, largest: m / largest)
    return _Measure([momentum, squares], lr / first, lambda m, v: m / (np.sqrt(v / second) + eps))


def _usable(measure: _Measure | None) -> _Measure | None:
    tensors = measure.tensors if measure else [None]
    fits = all(isinstance(one, Tensor) and one.dtype.trainable for one in tensors)
    return measure if fits and len({one.shape for one in tensors if one}) == 1 else None


def _norm_of_part(measure: _Measure, box: Box) -> float:
    norms = []
    with np.errstate(all="ignore"):
        for blocks in zip(*(small_blocks(tensor.read(box)) for tensor in measure.tensors), strict=True):
            values = measure.combine(*(real(block).astype(np.float64) for block in blocks))
            norms.append(math.sqrt(dot(values, values)))
    return math.hypot(*norms)


def layers(optimizer: Optimizer, naming: Naming, progress: Progress) -> list[Layer]:
    measures: list[_Measure | None] = []
    for slot, name in zip(optimizer.slots, naming.names, strict=True):
        momentum = next((slot.state[key] for key in catalog.MOMENTUM_BUFFERS if key in slot.state), None)
        weight = name.weight.tensor if name and name.weight and not naming.twins else slot.key
        found = (
            _Measure([weight]),
            _Measure([momentum]),
            _update(optimizer, optimizer.groups[slot.group], slot),
        )
        measures += map(_usable, found)
    parts = [list(boxes(measure.tensors[0].shape, TASK_ELEMENTS)) if measure else [] for measure in measures]

    tasks = [
        executor.Task(
            sum(one.nbytes for one in measure.tensors) // len(own), partial(_norm_of_part, measure, box)
        )
        for measure, own in zip(measures, parts, strict=True)
        if measure
        for box in own
    ]
    progress.begin(sum(task.nbytes for task in tasks))
    results = executor.run(tasks, progress)
    norms = iter(
        [
            measure.factor * math.hypot(*islice(results, len(own))) if measure else None
            for measure, own in zip(measures, parts, strict=True)
        ]
    )
    return [
        Layer(name.text if name else f"parameter {at}", *islice(norms, 3))
        for at, name in enumerate(naming.names)
    ]
