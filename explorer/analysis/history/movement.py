"""How large each parameter is in each checkpoint of a run, and how far it has moved."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from explorer.analysis.diff.alignment.checkpoints import align
from explorer.analysis.diff.modules import layer_of
from explorer.analysis.history.saved import SavedCheckpoint
from explorer.analysis.scan.blocks import LEAST_SAFE_SUM, dot, numbers, real, squared_distance
from explorer.analysis.scan.tasks import Flat, scan
from explorer.core.checkpoint import Checkpoint
from explorer.core.progress import Progress
from explorer.core.shapes import Array, Shape
from explorer.core.tensor import Tensor
from explorer.formats.opening import open_checkpoint
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.wrappers import unwrapped

# Checkpoints are open together until their indexes hold this many tensors.
_MAX_OPEN_TENSORS = 200_000
# Layers are gathered into the deepest modules of which there are at most this many.
MAX_MODULES = 64
_MAX_DEPTH = 11


class Parameters(NamedTuple):
    """Those of the run's first checkpoint. Each field has an entry for each parameter."""

    names: list[str]
    elements: Array
    # Whether it is a layer's matrix or kernel. Other tensors may be buffers, which follow no rules.
    is_matrix: Array
    # The root mean square.
    first_size: Array


class Movement(NamedTuple):
    """Of one checkpoint. The arrays go by parameter, and have NaN for one that the checkpoint lacks."""

    parameters: Parameters
    # Root mean squares: of the values, and of their change since the previous checkpoint and the first.
    size: Array
    change: Array
    drift: Array
    # The share of the elements that are NaN, or have become infinite.
    broken: Array

    def drift_by_module(self) -> dict[str, float]:
        """‖now − first‖ / ‖first‖ for each layer, or for each block in a deep model."""
        return self.relative(self.drift, self.parameters.first_size, modules_of(self.parameters.names))

    def relative(self, moved: Array, size: Array, modules: dict[str, list[int]]) -> dict[str, float]:
        """The norm of `moved` over that of `size`, by module. Infinite where a value is not finite."""
        found, roots = {}, np.sqrt(self.parameters.elements)
        for name, members in modules.items():
            known = np.array(members)[~np.isnan(moved[members])]
            if not known.size:
                continue
            distance, length = (math.hypot(*(one[known] * roots[known])) for one in (moved, size))
            if self.broken[known].any() or (distance and not length):
                found[name] = math.inf
            else:
                found[name] = distance / length if distance else 0.0
        return found


def modules_of(parameters: list[str], limit: int = MAX_MODULES) -> dict[str, list[int]]:
    """The positions of the parameters of each layer, or of each block in a deep model."""
    layers = [tuple(layer_of(name).split(".")) for name in parameters]
    depth, distinct = _MAX_DEPTH, set(layers)
    while depth > 1 and len({layer[:depth] for layer in distinct}) > limit:
        depth -= 1
    modules = defaultdict(list)
    for at, layer in enumerate(layers):
        modules[".".join(layer[:depth])].append(at)
    return modules


def movements(chain: Sequence[SavedCheckpoint], progress: Progress) -> list[Movement]:
    """Of each checkpoint since the one before it in `chain`, which starts with the run's first.

    They are read side by side, so each is read once. If they have very many tensors, the list ends early.
    """
    with ExitStack() as held:
        first = held.enter_context(open_checkpoint(chain[0].weights[0]))
        trained = _trained(first)
        columns: list[Sequence[Tensor | None]] = [[tensor for _, tensor in trained.values()]]
        shapes = {path: tensor.shape for path, (_, tensor) in trained.items()}
        for saved in chain[1:]:
            if len(columns) > 2 and len(columns) * len(first.tensors) > _MAX_OPEN_TENSORS:
                break
            partners = _partners(first, shapes, held.enter_context(open_checkpoint(saved.weights[0])))
            columns.append([partners.get(path) for path in trained])
        figures = _figures(columns, progress)
    names = [name for name, _ in trained.values()]
    tensors = [tensor for _, tensor in trained.values()]
    elements = np.array([tensor.numel for tensor in tensors], float)
    parameters = Parameters(names, elements, _matrices(names, tensors), figures[0, 0])
    return [Movement(parameters, *own) for own in figures]


def _trained(checkpoint: Checkpoint) -> dict[str, tuple[str, Tensor]]:
    """Each parameter's name and tensor, by its path. An average trails its model, and would hide a leap."""
    models = state_dicts(checkpoint)
    models = [model for model in models if not model.is_average] or models
    return {
        # Not translated: a path.
        model.path_of(key): (unwrapped(key) if model is models[0] else f"{model.path}/{key}", tensor)
        for model in models
        for key, tensor in model.parameters.items()
        if tensor.dtype.trainable and tensor.numel and tensor.device != "meta"
    }


def _matrices(names: list[str], tensors: list[Tensor]) -> Array:
    has_axes = np.array([len(tensor.shape) > 1 for tensor in tensors], bool)
    is_weight = np.array(["weight" in name.rpartition(".")[2] for name in names], bool)
    return has_axes & is_weight if (has_axes & is_weight).any() else has_axes


def _partners(first: Checkpoint, shapes: dict[str, Shape], later: Checkpoint) -> dict[str, Tensor]:
    """The later checkpoint's parameters, by their paths in the first. `shapes` has the first's."""
    own = {path: tensor for path, (_, tensor) in _trained(later).items()}
    # Lining them up as a diff does takes longer than reading a small model.
    if later.format == first.format and {path: tensor.shape for path, tensor in own.items()} == shapes:
        return own
    return {
        pair.first.path: pair.both[1]
        for pair in align(first, later).pairs
        if pair.role == "parameter" and pair.comparable and not pair.has_codes
    }


def _figures(columns: list[Sequence[Tensor | None]], progress: Progress) -> Array:
    """By checkpoint, by field of `Movement`, and by parameter."""
    rows = list(zip(*columns, strict=True))
    # The first checkpoint's tensor stands in for one that is missing.
    operands = [tuple(row[0] if tensor is None else tensor for tensor in row) for row in rows]
    progress.begin(sum(tensor.nbytes for row in operands for tensor in row))
    figures = np.zeros((len(columns), 4, len(rows)))
    for at, parts in enumerate(scan(operands, _sums, progress)):
        figures[:, :, at] = sum(parts) / operands[at][0].numel
    figures[:, :3] = np.sqrt(figures[:, :3])
    for number, column in enumerate(columns):
        missing = [at for at, tensor in enumerate(column) if tensor is None]
        figures[number, :3, missing] = figures[number + 1 : number + 2, 1, missing] = math.nan
    return figures


@np.errstate(all="ignore")
def _sums(flats: Iterator[Flat], starts: list[int]) -> list[Array]:
    """For each part and each checkpoint: the three sums of squares, and the count of broken elements."""
    first = previous = real(numbers(next(flats)))
    by_checkpoint = []
    for at, now in enumerate(itertools.chain([first], (real(numbers(flat)) for flat in flats))):
        sums = np.zeros((len(starts), 4))
        sums[:, 0], is_finite = _squares(now, starts)
        if at:
            sums[:, 1] = _squared_gaps(now, previous, starts)
            sums[:, 2] = sums[:, 1] if previous is first else _squared_gaps(now, first, starts)
        if not is_finite:
            # A mask is infinite from the start.
            sums[:, 3] = np.add.reduceat(np.isnan(now) | (np.isinf(now) & (now != first)), starts)
        by_checkpoint.append(sums)
        previous = now
    return list(np.stack(by_checkpoint, 1))


def _squared_gaps(a: Array, b: Array, starts: list[int]) -> Array | float:
    if len(starts) == 1 and a.dtype == b.dtype == np.float32:
        quick = squared_distance(a, b)
        if math.isfinite(quick):
            return quick
    return _squares(a - b, starts)[0]


def _squares(values: Array, starts: list[int]) -> tuple[Array | float, bool]:
    """The sum over each part's finite values, and whether all are finite."""
    if len(starts) == 1:
        quick = dot(values, values)
        if LEAST_SAFE_SUM < quick < math.inf or not values.any():
            return quick, True
    finite = np.isfinite(values)
    return np.add.reduceat(np.square(np.where(finite, values, 0), dtype=float), starts), bool(finite.all())
