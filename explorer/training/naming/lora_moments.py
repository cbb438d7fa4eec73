"""Tells adapters of equal shapes apart by their values, where the keys do not show the architecture.

An adapter's own moments agree with its weights in two ways. B started at zero and has moved against its
gradient, which shows early in a run. And each step's gradients obey dA Aᵀ = Bᵀ dB, which their averages keep
once the weights change slowly. Another adapter started from another random A, and agrees in neither.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from explorer.core.errors import CheckpointError
from explorer.core.shapes import Array
from explorer.core.tensor import Tensor
from explorer.training.optimizers.base import Optimizer
from explorer.training.weights.state_dict import StateDict

# The module that holds the adapted layer, that layer's role, and the rest.
_B = re.compile(r"(.*\.)([^.]+)\.lora_B(\..*)")
_FIRST_MOMENTS = ("exp_avg", "state1", "momentum_buffer")
# The blocks of one list are alike, so a few speak for all.
_BLOCKS_READ = 3
_MAX_ELEMENTS_READ = 16_000_000
# The agreement is the sum of two cosines. An adapter's own is about 1, and another's is about 0.
_MIN_AGREEMENT = 0.4
_MIN_LEAD = 0.25
# Below these ranks, a high cosine comes by chance too often.
_MIN_RANK = 2
_MIN_RANK_FOR_PRODUCTS = 4


class _OpenSlot(NamedTuple):
    """The slot of a B. That of its A comes just before it."""

    position: int
    # For each role that it may have, the key.
    keys: dict[str, str]


def narrowed(
    optimizer: Optimizer, model: StateDict, candidates: list[tuple[str, ...]]
) -> list[tuple[str, ...]]:
    candidates, budget = list(candidates), _MAX_ELEMENTS_READ
    for blocks in _alike_blocks(optimizer, model, candidates):
        size = sum(2 * tensor.numel for slot in blocks[0] for tensor in _moments(optimizer, slot.position))
        read = list(islice(reversed(blocks), min(_BLOCKS_READ, budget // max(size, 1))))
        budget -= size * len(read)
        if read and (roles := _roles(optimizer, model, read)):
            for block in blocks:
                for slot, role in zip(block, roles, strict=True):
                    _settle(candidates, slot.position, slot.keys[role])
    return candidates


def _alike_blocks(
    optimizer: Optimizer, model: StateDict, candidates: list[tuple[str, ...]]
) -> Iterator[list[list[_OpenSlot]]]:
    """The open slots of each module, with those of the same module in the other blocks."""
    by_module = defaultdict(list)
    for position, keys in enumerate(candidates):
        if len(keys) < 2 or not _B.fullmatch(keys[0]) or not _moments(optimizer, position):
            continue
        matches = [match for key in keys if (match := _B.fullmatch(key)) and _a_of(key) in model.tensors]
        are_siblings = len(matches) == len(keys) and len({(one[1], one[3]) for one in matches}) == 1
        if are_siblings and set(map(_a_of, keys)) == set(candidates[position - 1]):
            by_module[matches[0][1]].append(_OpenSlot(position, {one[2]: one[0] for one in matches}))
    alike = defaultdict(list)
    for module, slots in by_module.items():
        alike[re.sub(r"\d+", "", module), tuple(frozenset(slot.keys) for slot in slots)].append(slots)
    yield from (blocks for blocks in alike.values() if len(blocks[0]) > 1)


def _a_of(key: str) -> str:
    return key.replace(".lora_B.", ".lora_A.")


def _moments(optimizer: Optimizer, position: int) -> list[Tensor]:
    """Of an A and of its B at `position`. Nothing unless both are matrices of the parameters' shapes."""
    found = []
    for slot in optimizer.slots[max(position - 1, 0) : position + 1]:
        moment = next((slot.state[name] for name in _FIRST_MOMENTS if name in slot.state), None)
        if isinstance(moment, Tensor) and moment.dtype.trainable and moment.shape == slot.shape:
            found.append(moment)
    are_matrices = [len(moment.shape) for moment in found] == [2, 2]
    return found if are_matrices and found[0].shape[0] == found[1].shape[1] >= _MIN_RANK else []


def _roles(optimizer: Optimizer, model: StateDict, blocks: list[list[_OpenSlot]]) -> list[str] | None:
    """One for each slot of a block. None unless each slot clearly has a role of its own."""
    agreements: list[dict[str, float]] = [defaultdict(float) for _ in blocks[0]]
    try:
        for block in blocks:
            keys = {key for slot in block for key in slot.keys.values()}
            adapters = {key: _values([model.tensors[_a_of(key)], model.tensors[key]]) for key in keys}
            for slot, own in zip(block, agreements, strict=True):
                moments = _values(_moments(optimizer, slot.position))
                for role, key in slot.keys.items():
                    own[role] += _agreement(adapters[key], moments) / len(blocks)
    except CheckpointError:  # damaged values are for a check to report
        return None
    roles = []
    for own in agreements:
        best, second, *_ = sorted(own, key=own.__getitem__, reverse=True)
        if np.isnan(sum(own.values())) or own[best] < max(_MIN_AGREEMENT, own[second] + _MIN_LEAD):
            return None
        roles.append(best)
    return roles if len(set(roles)) == len(roles) else None


def _values(tensors: list[Tensor]) -> list[Array]:
    return [tensor.numpy().astype(np.float64) for tensor in tensors]


def _agreement(weights: list[Array], moments: list[Array]) -> float:
    (a, b), (of_a, of_b) = weights, moments
    if (a.shape, b.shape) != (of_a.shape, of_b.shape):
        return 0.0
    with np.errstate(all="ignore"):
        moved = -_cosine(b, np.sign(of_b))
        return moved + _cosine(of_a @ a.T, b.T @ of_b) if len(a) >= _MIN_RANK_FOR_PRODUCTS else moved


def _cosine(a: Array, b: Array) -> float:
    lengths = np.linalg.norm(a) * np.linalg.norm(b)
    return float(np.vdot(a, b) / lengths) if lengths else 0.0


def _settle(candidates: list[tuple[str, ...]], position: int, key: str) -> None:
    candidates[position - 1 : position + 1] = (_a_of(key),), (key,)
    # DoRA's third parameter.
    following = candidates[position + 1] if position + 1 < len(candidates) else ()
    own = tuple(one for one in following if one.startswith(key.partition("lora_B.")[0]))
    if own and all("lora_magnitude_vector" in one for one in following):
        candidates[position + 1] = own
