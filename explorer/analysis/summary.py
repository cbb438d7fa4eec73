"""What is this file, and why is it so big? Answered from the index alone."""

from collections import Counter
from collections.abc import Collection
from math import prod
from typing import NamedTuple

from explorer.core import text
from explorer.core.checkpoint import Checkpoint, per_checkpoint, stored_bytes
from explorer.core.dtypes import DTYPES
from explorer.core.tensor import Tensor
from explorer.training.counters import counters
from explorer.training.optimizers.finding import optimizers
from explorer.training.ranks import piece_of
from explorer.training.trainers import trainer_of
from explorer.training.weights.finding import state_dicts
from explorer.training.weights.wrappers import wrappers_in


class Summary(NamedTuple):
    facts: list[str]
    parameters: int
    # Bytes of weights, optimizer state and everything else.
    shares: dict[str, int]
    wrappers: list[str]
    # Devices other than the CPU.
    accelerators: list[str]


@per_checkpoint
def summarize(checkpoint: Checkpoint) -> Summary:
    models = state_dicts(checkpoint)
    weights = [tensor for model in models for tensor in model.tensors.values()]
    everything = [tensor for _, tensor in checkpoint.tensors]
    state = [
        value
        for optimizer in optimizers(checkpoint)
        for slot in optimizer.slots
        for value in slot.state.values()
        if isinstance(value, Tensor)
    ]
    counts = [model.parameter_count for model in models]
    # A moving average is the same parameters again.
    own = [count for model, count in zip(models, counts, strict=True) if not model.is_average] or counts
    weight_bytes = stored_bytes(weights)
    state_bytes = stored_bytes(weights + state) - weight_bytes if state else 0
    shares = {
        "weights": weight_bytes,
        "optimizer": state_bytes,
        "other": max(0, checkpoint.size - weight_bytes - state_bytes),
    }

    by_dtype: Counter[str] = Counter()
    layouts = Counter([(tensor.dtype.name, tensor.shape) for tensor in weights or everything])
    for (dtype, shape), count in layouts.items():
        by_dtype[dtype] += count * prod(shape) * DTYPES[dtype].size
    main_dtypes = [name for name, nbytes in by_dtype.most_common(3) if nbytes * 50 >= by_dtype.total()]
    devices = {tensor.device for tensor in everything} | {
        storage.device for _, storage in checkpoint.index.storages
    }
    accelerators = sorted(devices - {"cpu", "meta"})
    trained_with = trainer_of(checkpoint).name
    piece, coded = piece_of(checkpoint), [one for model in models for one in model.quantized]
    counted = f"{text.count(sum(own))} parameters" if sum(own) else text.counted(len(everything), "tensor")
    if uncounted := sum(one.values is None for one in coded):
        counted += f" and {text.counted(uncounted, 'packed weight')}"
    main_dtypes = [*dict.fromkeys(one.scheme for one in coded)] or main_dtypes
    facts = [
        "only a part of a model" if piece else "",
        f"cut short, {text.counted(len(checkpoint.lost), 'tensor')} lost" * checkpoint.cut_short,
        checkpoint.format.title,
        trained_with if trained_with and trained_with not in checkpoint.format.title else "",
        text.size(checkpoint.size),
        counted,
        ", ".join(main_dtypes),
        text.some(accelerators, 2)
        or ("cpu" if everything and checkpoint.format.name.startswith("torch") else ""),
        ", ".join(dict.fromkeys(optimizer.title for optimizer in optimizers(checkpoint))),
        *(f"{name} {text.number(value)}" for name, value in counters(checkpoint).items()),
    ]
    wrappers = wrappers_in(key for model in models for key in model.entries)
    return Summary([text.printable(fact) for fact in facts if fact], sum(own), shares, wrappers, accelerators)


def state_facts(steps: Collection[int], stateless: int, parameters: int) -> list[str]:
    """How far an optimizer's parameters have come, and how many have no state."""
    low, high = min(steps, default=0), max(steps, default=0)
    counted = f"step {low:,}" + f" to {high:,}" * (high > low)
    missing = "empty state" if stateless == parameters else f"{stateless:,} without state"
    return [counted] * bool(steps) + [missing] * bool(stateless)
