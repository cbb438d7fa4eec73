"""What is this file, and why is it so big? Answered from the index alone."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain
from math import prod
from operator import attrgetter
from typing import NamedTuple

from explorer.core import text
from explorer.core.checkpoint import Checkpoint, per_checkpoint, stored_bytes
from explorer.core.dequantized import Dequantized
from explorer.core.dtypes import DTYPES
from explorer.core.messages import tr, tr_count
from explorer.core.tensor import Tensor
from explorer.formats.registry import spec_of
from explorer.training.files.partial import partial_file
from explorer.training.optimizers.discovery import optimizers
from explorer.training.run.counters import counters
from explorer.training.trainers import trainer_of
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.kinds import weight_kinds
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import wrappers_in

# TRANSLATORS: what a checkpoint's bytes are spent on.
SHARE_LABELS = {"weights": tr("weights"), "optimizer": tr("optimizer"), "other": tr("other")}

_MAX_DTYPES = 3
# A dtype is named if it takes at least one byte in this many.
_NOTABLE_DTYPE = 50


class Phrases(NamedTuple):
    """In the order of a listing's first line. Any may be empty."""

    missing: str
    writer: str
    size: str
    contents: str
    kinds_of_weights: str
    number_types: str
    devices: str
    optimizers: str
    progress: str


class Summary(NamedTuple):
    phrases: Phrases
    parameters: int
    # Bytes, by the keys of `SHARE_LABELS`.
    shares: dict[str, int]
    wrappers: list[str]
    # Devices other than the CPU.
    accelerators: list[str]

    @property
    def facts(self) -> list[str]:
        return [phrase for phrase in self.phrases if phrase]


@per_checkpoint
def summarize(checkpoint: Checkpoint) -> Summary:
    models = state_dicts(checkpoint)
    weights = list(chain.from_iterable(model.tensors.values() for model in models))
    parameters, accelerators = _parameter_count(models), _accelerators(checkpoint)
    facts = (
        " · ".join(_what_is_missing(checkpoint)),
        " · ".join(_what_wrote_it(checkpoint)),
        text.size(checkpoint.size),
        _what_it_holds(checkpoint, parameters),
        _kinds_of_weights(checkpoint),
        text.listed(_number_types(checkpoint, weights)),
        _devices(checkpoint, accelerators),
        text.listed(dict.fromkeys(optimizer.title for optimizer in optimizers(checkpoint))),
        " · ".join(_how_far_it_came(checkpoint)),
    )
    return Summary(
        Phrases(*map(text.printable, facts)),
        parameters,
        _shares(checkpoint, weights),
        wrappers_in(chain.from_iterable(model.entries for model in models)),
        accelerators,
    )


def state_facts(steps: Collection[int], stateless: int, parameters: int) -> list[str]:
    """How far an optimizer's parameters have come, and how many have no state."""
    facts = []
    if steps:
        first, last = min(steps), max(steps)
        if first == last:
            facts.append(tr("step {step}", step=f"{first:,}"))
        else:
            facts.append(tr("step {first:,} to {last:,}", first=first, last=last))
    if stateless:
        is_empty = stateless == parameters
        facts.append(tr("empty state") if is_empty else tr("{count:,} without state", count=stateless))
    return facts


def own_bytes(tensor: Dequantized) -> int:
    """The room that it takes in the file, less that of scales which have keys of their own."""
    return sum(part.nbytes for part in tensor.parts) if tensor.record else tensor.codes.nbytes


def _parameter_count(models: list[StateDict]) -> int:
    """A moving average is the same parameters again."""
    counted = [model for model in models if not model.is_average] or models
    return sum(model.parameter_count for model in counted)


def _accelerators(checkpoint: Checkpoint) -> list[str]:
    # A library that spreads a checkpoint over ranks also chooses their devices when it loads them.
    if checkpoint.is_gathered:
        return []
    devices = {tensor.device for _, tensor in checkpoint.tensors}
    devices |= {storage.device for _, storage in checkpoint.index.storages}
    return sorted(devices - {"cpu", "meta"})


def _shares(checkpoint: Checkpoint, weights: list[Tensor]) -> dict[str, int]:
    state = [
        value
        for optimizer in optimizers(checkpoint)
        for slot in optimizer.slots
        for value in slot.state.values()
        if isinstance(value, Tensor)
    ]
    weight_bytes = stored_bytes(weights)
    # State that shares a weight's storage takes no room of its own.
    state_bytes = stored_bytes(weights + state) - weight_bytes if state else 0
    other_bytes = max(0, checkpoint.size - weight_bytes - state_bytes)
    return {"weights": weight_bytes, "optimizer": state_bytes, "other": other_bytes}


def _what_is_missing(checkpoint: Checkpoint) -> Iterator[str]:
    if partial_file(checkpoint):
        yield tr("only a part of a model")
    if checkpoint.cut_short:
        yield tr_count(
            "cut short, {count:,} tensor lost", "cut short, {count:,} tensors lost", len(checkpoint.lost)
        )


def _what_wrote_it(checkpoint: Checkpoint) -> Iterator[str]:
    yield checkpoint.format.title
    trainer = trainer_of(checkpoint).name
    # A format's title may name its trainer already.
    if trainer and trainer != spec_of(checkpoint.format).trainer:
        yield trainer


def _what_it_holds(checkpoint: Checkpoint, parameters: int) -> str:
    if parameters:
        held = tr("{amount} parameters", amount=text.count(parameters))
    else:
        held = tr_count("{count:,} tensor", "{count:,} tensors", len(checkpoint.tensors))
    uncounted = sum(one.values is None for model in state_dicts(checkpoint) for one in model.quantized)
    if not uncounted:
        return held
    return tr_count(
        "{held} and {count:,} packed weight", "{held} and {count:,} packed weights", uncounted, held=held
    )


def _kinds_of_weights(checkpoint: Checkpoint) -> str:
    kinds = set(weight_kinds(checkpoint).values())
    if kinds == {"raw"}:
        return tr("raw weights")
    if kinds == {"averaged"}:
        return tr("averaged weights")
    return tr("raw and averaged weights") if kinds else ""


def _number_types(checkpoint: Checkpoint, weights: list[Tensor]) -> list[str]:
    """The schemes of quantized weights, or else the main dtypes."""
    schemes = [one.scheme for model in state_dicts(checkpoint) for one in model.quantized]
    if schemes:
        return list(dict.fromkeys(schemes))
    tensors = weights or [tensor for _, tensor in checkpoint.tensors]
    # Counting like tensors first is quicker than asking each for its size.
    alike = Counter(map(attrgetter("dtype.name", "shape"), tensors))
    nbytes: Counter[str] = Counter()
    for (dtype, shape), count in alike.items():
        nbytes[dtype] += count * prod(shape) * DTYPES[dtype].size
    return [dtype for dtype, own in nbytes.most_common(_MAX_DTYPES) if own * _NOTABLE_DTYPE >= nbytes.total()]


def _devices(checkpoint: Checkpoint, accelerators: list[str]) -> str:
    if accelerators:
        return text.some(accelerators, 2)
    return "cpu" if checkpoint.tensors and spec_of(checkpoint.format).records_devices else ""


def _how_far_it_came(checkpoint: Checkpoint) -> Iterator[str]:
    found = counters(checkpoint)
    if "epoch" in found:
        yield tr("epoch {epoch}", epoch=text.number(round(found["epoch"], 3)))
    if "step" in found:
        yield tr("step {step}", step=text.number(found["step"]))
