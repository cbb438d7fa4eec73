"""The weighted mean of tensors: summed in float64, and rounded once."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from explorer.core import underflow
from explorer.core.compiling.evaluating import FLOATS, can_compile
from explorer.core.derived import Combined, Operation, common_dtype
from explorer.core.dtypes import DType
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.progress import check
from explorer.core.remedies import Remedy
from explorer.core.rounding import are_finite, round_if_in_range, round_once, round_through_float32
from explorer.core.shapes import Array, Box, boxes
from explorer.core.strided import in_c_order
from explorer.core.tensor import PLAIN, Tensor
from explorer.output.stages.prepare.average import sums
from explorer.output.stages.prepare.average.float32_sums import mean_in_float32, suits_float32

# The elements summed at a time, which stay in the processor's cache from being read until they are added.
_PIECE, _PIECE_ACROSS_ROWS = 1 << 19, 1 << 20


class Term(NamedTuple):
    """A source's name, and its weight."""

    source: str
    weight: float


def terms_of(sources: Sequence[str], weights: Sequence[float]) -> tuple[Term, ...]:
    """Equal weights become 1, so that the sum is exact and a tie stays one."""
    if len(set(weights)) == 1:
        weights = [1.0] * len(weights)
    return tuple(map(Term, sources, weights))


class Mean(Combined):
    """Reading fails at a NaN, and at an infinity that is not part of a mask."""

    __slots__ = ("_compiles", "_inputs", "_is_cast", "_key", "_terms")

    def __init__(
        self,
        key: str,
        inputs: Sequence[Tensor],
        terms: Sequence[Term],
        cast: DType | None,
        compiles: bool,
    ) -> None:
        self._key, self._inputs, self._terms, self._compiles = key, tuple(inputs), terms, compiles
        self.shape, self.traits = inputs[0].shape, PLAIN
        if inputs[0].dtype.kind == "complex":
            own = self.dtype = max((one.dtype for one in inputs), key=lambda dtype: dtype.size)
        else:
            own = common_dtype(inputs)
            self.dtype = cast or own
        self._is_cast = self.dtype != own
        self.operations = (Operation("average"),)
        if self._is_cast:
            self.operations += (Operation("cast", self.dtype.name),)

    @property
    def parts(self) -> tuple[Tensor, ...]:
        return self._inputs

    def rounded_to(self, dtype: DType) -> "Mean":
        mean = Mean(self._key, self._inputs, self._terms, dtype, self._compiles)
        mean.operations = self.operations
        return mean

    def read(self, box: Box) -> Array:
        values = np.empty([part.stop - part.start for part in box], self.dtype.numpy())
        elements = _PIECE_ACROSS_ROWS if self.reads_across_rows else _PIECE
        with np.errstate(all="ignore"):
            # Each piece lies in one run of memory, so it is filled through a view.
            losses = [
                self._fill(_real_numbers(values[piece or ...]), tuple(map(_within, box, piece)))
                for piece in boxes(values.shape, elements)
            ]
        if self._is_cast:
            underflow.record(self, self._key, box, losses)
        return values

    def _fill(self, out: Array, box: Box) -> underflow.Loss:
        fill_quickly = self._fill_in_one_pass if self._compiles and can_compile() else self._fill_in_float32
        if (loss := fill_quickly(out, box)) is not None:
            return loss
        mean = sums.mean_in_float64(self._blocks(box), self._weights)
        if not self._is_cast and round_if_in_range(mean, out):
            return underflow.NO_LOSS
        if not np.isfinite(mean).all():
            places = np.flatnonzero(~np.isfinite(mean))
            mean[places] = self._shared_values(box, places)
        return round_once(mean, out, self._key)

    def _fill_in_float32(self, out: Array, box: Box) -> underflow.Loss | None:
        """None where the sources do not suit it, or a value is out of range."""
        if not suits_float32({one.dtype for one in (self, *self._inputs)}, self._weights):
            return None
        single = mean_in_float32(list(self._blocks(box)), self._weights)
        return underflow.NO_LOSS if round_if_in_range(single, out) else None

    def _fill_in_one_pass(self, out: Array, box: Box) -> underflow.Loss | None:
        """Keeps no mean in float64. None where it takes that to tell what is lost or out of range."""
        from_float64 = self._is_cast and any(one.dtype.size == 8 for one in self._inputs)
        if from_float64 or out.dtype.type.__name__ not in FLOATS:
            return None
        is_narrow = out.itemsize < 4
        mean = np.empty(len(out), np.float32) if self._is_cast and is_narrow else out
        sums.compiled_mean(mean, self._blocks(box), self._weights, for_16_bits=is_narrow)
        if not are_finite(mean):
            return None
        try:
            return underflow.NO_LOSS if mean is out else round_through_float32(mean, out, self._key)
        except Refused:
            return None

    @property
    def _weights(self) -> list[float]:
        return [term.weight for term in self._terms]

    def _blocks(self, box: Box) -> Iterator[Array]:
        for tensor in self._inputs:
            check()
            yield _real_numbers(tensor.read(box))

    def _shared_values(self, box: Box, places: Array) -> Array:
        """Where the sum is not finite, all sources must agree, as they do on a mask's -inf."""
        first, differs = None, np.zeros(len(places), bool)
        for block in self._blocks(box):
            values = block[places].astype(np.float64)
            first = values if first is None else first
            differs |= values != first
        assert first is not None
        if self._key.endswith("weight"):
            differs |= np.isinf(first)
        if differs.any():
            raise self._not_finite(box, int(places[differs][0]))
        return first

    def _not_finite(self, box: Box, place: int) -> Refused:
        for block, term in zip(self._blocks(box), self._terms, strict=True):
            if not math.isfinite(value := float(block[place])):
                return Refused(
                    tr(
                        "{file} holds {value} in {key}, which would spoil the average. Leave out that "
                        "checkpoint, or that tensor with {drop}.",
                        file=term.source,
                        value="NaN" if math.isnan(value) else value,
                        key=self._key,
                        drop=Remedy("drop"),
                    )
                )
        return Refused(tr("The weighted sum of {key} is too large even for float64.", key=self._key))


def _within(outer: slice, inner: slice) -> slice:
    return slice(outer.start + inner.start, outer.start + inner.stop)


def _real_numbers(values: Array) -> Array:
    """Flat. A complex number is two, each of which is averaged on its own."""
    flat = in_c_order(values).reshape(-1)
    is_complex = flat.dtype.kind == "c" or flat.dtype.names
    return flat.view(f"f{flat.itemsize // 2}") if is_complex else flat
