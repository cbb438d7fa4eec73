"""What a map can be coloured by."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple

from explorer.analysis.measures.statistics import Statistics, statistics_of_all
from explorer.analysis.model_map.colouring import Colouring, by_cell
from explorer.core import text
from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.messages import tr
from explorer.core.progress import Progress
from explorer.core.tensor import Tensor
from explorer.documents.overview.mapped import Mapped
from explorer.documents.trained_map import coloured_by_training
from explorer.training.adapters.discovery import adapter_in
from explorer.training.groups.multipliers import bases_of
from explorer.training.naming.names import namings
from explorer.training.naming.relations import relations
from explorer.training.naming.results import Naming
from explorer.training.optimizers.base import Optimizer
from explorer.training.trained import TRAINING_LABELS, by_weight, training_of

# The statistics that the tab has so far. What a measure reads is added to them.
Known = dict[Tensor, Statistics | None]


class Measure(NamedTuple):
    label: str
    meaning: str
    colouring: Callable[[Mapped, Known, Progress], Colouring]
    # The weights are what a health check reads too.
    reads: Literal["nothing", "weights", "optimizer"] = "nothing"

    def is_ready(self, mapped: Mapped, known: Known) -> bool:
        """Whether what it needs has been read before."""
        if self.reads == "optimizer":
            return bool(_updates_read(mapped.checkpoint))
        return self.reads == "nothing" or not _unread(mapped, known)


def measures_for(mapped: Mapped) -> list[Measure]:
    """Those that say something here. The first says most, but may have to read the values."""
    checkpoint = mapped.checkpoint
    adapter = adapter_in(checkpoint)
    factors = {layer.up for layer in adapter.layers} if adapter else set()
    training = training_of(checkpoint)
    states = {training.get(path) for path in mapped.paths.values()} - {None, "buffer"}
    identities = {
        tensor.identity for name, tensor in mapped.tensors.items() if mapped.paths[name] in training
    }
    offered = {
        CHANGE: not factors.isdisjoint(mapped.tensors.values()),
        SPREAD: True,
        LARGEST: True,
        SIZE: True,
        TRAINED: bool(states),
        LR_MULTIPLIER: not identities.isdisjoint(_lr_multipliers(checkpoint)),
        UPDATE: "trained" in states and not identities.isdisjoint(relations(checkpoint)),
    }
    return [measure for measure, is_offered in offered.items() if is_offered]


def _unread(mapped: Mapped, known: Known) -> list[Tensor]:
    """The floats that have no statistics yet, under any of their names."""
    floats = [tensor for tensor in mapped.tensors.values() if tensor.dtype.trainable]
    read = {tensor.identity for tensor in floats if tensor in known}
    return list({tensor.identity: tensor for tensor in floats if tensor.identity not in read}.values())


def _of_statistics(
    figure: Callable[[Statistics], float], mapped: Mapped, known: Known, progress: Progress
) -> Colouring:
    missing = _unread(mapped, known)
    known.update(zip(missing, statistics_of_all(missing, progress), strict=True))
    by_identity = {tensor.identity: known[tensor] for tensor in mapped.tensors.values() if tensor in known}
    values = {}
    for name, tensor in mapped.tensors.items():
        if (found := by_identity.get(tensor.identity)) and tensor.numel:
            values[name] = math.nan if found.nan else math.inf if found.inf else figure(found)
    figures = by_cell(mapped.map, values, main_only=True)
    return Colouring(figures, unknown=tr("no floats"), minor_apart=True)


def _size(mapped: Mapped, known: Known, progress: Progress) -> Colouring:
    figures = by_cell(mapped.map, {name: tensor.numel for name, tensor in mapped.tensors.items()}, sum)
    return Colouring(figures, lambda count: text.count(int(count)), minor_apart=True)


def _trained(mapped: Mapped, known: Known, progress: Progress) -> Colouring:
    return coloured_by_training(mapped.checkpoint, mapped.map, mapped.paths)


def _lr_multiplier(mapped: Mapped, known: Known, progress: Progress) -> Colouring:
    values = _of_parameters(mapped, _lr_multipliers(mapped.checkpoint))
    return Colouring(by_cell(mapped.map, values), partial(_unless_zero, sign="×"))


def _unless_zero(value: float, sign: str = "") -> str:
    return sign + text.number(value, 3) if value else tr("not updated")


def _update(mapped: Mapped, known: Known, progress: Progress) -> Colouring:
    from explorer.analysis.measures.updates import parameter_norms

    def of_slots(optimizer: Optimizer, naming: Naming) -> list[float | None]:
        return [norms.relative_update for norms in parameter_norms(optimizer, naming, progress)]

    updates = _updates_read(mapped.checkpoint)
    if not updates:
        updates.update(_by_identity(mapped.checkpoint, of_slots))
    figures = by_cell(mapped.map, _of_parameters(mapped, updates), main_only=True)
    return Colouring(figures, _unless_zero, minor_apart=True)


def _change(mapped: Mapped, known: Known, progress: Progress) -> Colouring:
    from explorer.analysis.adapter_info import change_sizes

    adapter = adapter_in(mapped.checkpoint)
    assert adapter is not None
    sizes = dict(zip((layer.up for layer in adapter.layers), change_sizes(adapter, progress), strict=True))
    values = {name: sizes[tensor] for name, tensor in mapped.tensors.items() if tensor in sizes}
    return Colouring(by_cell(mapped.map, values))


@per_checkpoint
def _updates_read(checkpoint: Checkpoint) -> dict[Hashable, float]:
    return {}


@per_checkpoint
def _lr_multipliers(checkpoint: Checkpoint) -> dict[Hashable, float]:
    def of_slots(optimizer: Optimizer, naming: Naming) -> list[float | None]:
        factors = bases_of(checkpoint, optimizer).rates.factors
        return [factors[slot.group] for slot in optimizer.slots]

    return _by_identity(checkpoint, of_slots)


def _by_identity(
    checkpoint: Checkpoint, of_slots: Callable[[Optimizer, Naming], Sequence[float | None]]
) -> dict[Hashable, float]:
    return {
        weight.tensor.identity: value
        for optimizer, naming in namings(checkpoint).items()
        if not naming.twins
        for weight, value in by_weight(naming, of_slots(optimizer, naming))
        if value is not None
    }


def _of_parameters(mapped: Mapped, by_identity: Mapping[Hashable, float]) -> dict[str, float | None]:
    """What is not being trained has 0, and buffers are left out."""
    training = training_of(mapped.checkpoint)
    states = {name: training.get(path) for name, path in mapped.paths.items()}
    return {
        name: 0 if state == "frozen" else by_identity.get(mapped.tensors[name].identity)
        for name, state in states.items()
        if state != "buffer"
    }


# TRANSLATORS: these short labels say what the model map is coloured by.
SIZE = Measure(tr("size"), tr("How many values each layer has"), _size)
SPREAD = Measure(
    tr("std"),
    tr("The standard deviation of each layer's weight"),
    partial(_of_statistics, lambda found: found.std),
    reads="weights",
)
LARGEST = Measure(
    tr("largest"),
    tr("The largest absolute value in each layer's weight"),
    partial(_of_statistics, lambda found: max(-found.min, found.max)),
    reads="weights",
)
TRAINED = Measure(TRAINING_LABELS["trained"], tr("Which layers are trained, and which are frozen"), _trained)
LR_MULTIPLIER = Measure(
    tr("lr ×"), tr("Each layer's learning rate, as a multiple of the base"), _lr_multiplier
)
UPDATE = Measure(
    tr("update"),
    tr("The step that the optimizer's state implies, relative to the weight"),
    _update,
    reads="optimizer",
)
CHANGE = Measure(
    tr("change"), tr("The L2 norm of what the adapter adds to each layer"), _change, reads="weights"
)
