"""Lazy tensors that take their values from chosen places of others."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from explorer.core.derived import Derived, OperationKind, common_dtype
from explorer.core.shapes import Array, Box
from explorer.core.tensor import Tensor


class Run(NamedTuple):
    """Neighbouring positions along an axis."""

    start: int
    stop: int


class Picked(Derived):
    """Runs of a tensor along one axis, one after the other. No position is in two of them."""

    __slots__ = ("_axis", "_runs")

    def __init__(
        self, tensor: Tensor, axis: int, runs: Sequence[Run], operation: OperationKind, detail: str = ""
    ) -> None:
        length = sum(stop - start for start, stop in runs)
        shape = (*tensor.shape[:axis], length, *tensor.shape[axis + 1 :])
        super().__init__(operation, [tensor], shape, detail=detail)
        self._axis, self._runs = axis, tuple(runs)

    @property
    def identity(self) -> Hashable:
        return super().identity, self._axis, self._runs

    def read(self, box: Box) -> Array:
        import numpy as np

        axis, wanted = self._axis, box[self._axis]
        runs = list(self._runs_within(wanted)) or [Run(0, 0)]
        first, last = min(run.start for run in runs), max(run.stop for run in runs)
        if last - first > wanted.stop - wanted.start:
            return np.concatenate([self._read_run(box, run) for run in runs], axis)
        # They leave no gaps, and one long read is quicker than many short ones.
        values = self._read_run(box, Run(first, last))
        if len(runs) == 1:
            return values
        before = (slice(None),) * axis
        pieces = [values[(*before, slice(start - first, stop - first))] for start, stop in runs]
        return np.concatenate(pieces, axis)

    def _runs_within(self, wanted: slice) -> Iterator[Run]:
        position = 0
        for start, stop in self._runs:
            first, last = max(wanted.start - position, 0), min(wanted.stop - position, stop - start)
            if first < last:
                yield Run(start + first, start + last)
            position += stop - start

    def _read_run(self, box: Box, run: Run) -> Array:
        return self.inputs[0].read((*box[: self._axis], slice(*run), *box[self._axis + 1 :]))


class Overlaid(Derived):
    """`base`, with the leading rows and columns of `corner` in place of its own. They have one rank."""

    __slots__ = ()

    def __init__(self, base: Tensor, corner: Tensor) -> None:
        super().__init__("overlap", [corner, base], base.shape, common_dtype([corner, base]))

    def read(self, box: Box) -> Array:
        corner, base = self.inputs
        ends = zip(box, corner.shape, strict=True)
        shared = tuple(slice(part.start, min(part.stop, length)) for part, length in ends)
        values = (corner if shared == box else base).read(box).astype(self.dtype.numpy(), copy=False)
        if shared != box and all(part.start < part.stop for part in shared):
            values[tuple(slice(0, part.stop - part.start) for part in shared)] = corner.read(shared)
        return values
