"""The lazy tensors of a merge. Each block is computed in float32 and rounded once, as peft does it."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from explorer.core.derived import Derived, Reshaped
from explorer.core.dtypes import DTYPES, DType
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.rounding import rounded_as_torch
from explorer.core.shapes import Array, Box, boxes
from explorer.core.tensor import BLOCK, Tensor
from explorer.training.adapters.adapter import AdaptedLayer


def working_dtype(dtype: DType) -> DType:
    return dtype if dtype.size == 8 else DTYPES["float32"]


def _widened(values: Array, dtype: DType) -> Array:
    if values.dtype == np.float16 and dtype.size == 4 and values.size:
        from explorer.core import kernels

        single = np.empty(values.shape, np.float32)
        kernels.convert(np.ascontiguousarray(values).ravel(), "float32", single.ravel())
        return single
    return values.astype(dtype.numpy(), order="C", copy=False)


class _OfItsOwn(Derived):
    """Two with the same inputs may differ in their factors, so each is tied only to itself."""

    __slots__ = ()

    @property
    def identity(self) -> Hashable:
        return id(self)


class Effect(_OfItsOwn):
    """What a layer adds to its weight: scale × up @ down, transposed if the base keeps the inputs first."""

    __slots__ = ("_scale", "outputs_axis")

    def __init__(self, layer: AdaptedLayer, is_transposed: bool, like: Tensor | None = None) -> None:
        """`like` is the weight. It may have a 1×1 kernel where the layer has none, or the reverse."""
        assert layer.scale is not None
        shape = like.shape if like else layer.shape[::-1] if is_transposed else layer.shape
        inputs = shape[:1] if is_transposed else shape[1:]
        factors = Reshaped(layer.up, layer.up.shape[:2]), Reshaped(layer.down, (layer.rank, *inputs))
        super().__init__("merge LoRA", factors, shape, working_dtype((like or layer.down).dtype))
        self._scale = layer.scale
        self.outputs_axis = int(is_transposed)

    def read(self, box: Box) -> Array:
        with np.errstate(all="ignore"):
            return self.compute(box)

    def compute(self, box: Box) -> Array:
        """As `read`, but what a scale that overflows does is left to the caller's errstate."""
        outputs, *inputs = box[::-1] if self.outputs_axis else box
        lengths = [part.stop - part.start for part in box]
        if 0 in lengths:
            return np.empty(lengths, self.dtype.numpy())
        ranks = slice(0, self.inputs[0].shape[1])
        up = _widened(self.inputs[0].read((outputs, ranks)), self.dtype)
        down = _widened(self.inputs[1].read((ranks, *inputs)), self.dtype).reshape(ranks.stop, -1)
        # Some builds of BLAS raise flags for no reason.
        with np.errstate(all="ignore"):
            product: Array = down.T @ up.T if self.outputs_axis else up @ down
        if self._scale != 1:
            product *= self._scale
        return product.reshape(lengths)


class Blended(_OfItsOwn):
    """The sum of tensors, each times its factor, as the input of a `Merged`. A factor of 0 reads nothing."""

    __slots__ = ("_factors",)

    def __init__(self, terms: Sequence[tuple[Tensor, float]]) -> None:
        tensors, self._factors = zip(*terms, strict=True)
        super().__init__("replace", tensors, dtype=working_dtype(tensors[0].dtype))

    def read(self, box: Box) -> Array:
        total = np.zeros([part.stop - part.start for part in box], self.dtype.numpy())
        for tensor, factor in zip(self.inputs, self._factors, strict=True):
            if factor:
                total += _widened(tensor.read(box), self.dtype) * factor
        return total


class Update(NamedTuple):
    effect: Effect
    strength: float
    # DoRA's length for each output.
    magnitude: Tensor | None


class Merged(_OfItsOwn):
    """A weight after each of its updates, in turn."""

    __slots__ = ("_name", "_rescalings", "_updates")

    def __init__(self, weight: Tensor, updates: Sequence[Update], dtype: DType, name: str) -> None:
        magnitudes = [one.magnitude for one in updates if one.magnitude]
        inputs = [weight, *(one.effect for one in updates), *magnitudes]
        super().__init__("merge LoRA" if updates else "", inputs, dtype=dtype)
        self._updates, self._name = tuple(updates), name
        self._rescalings: dict[int, Array] = {}

    def read(self, box: Box) -> Array:
        weight = self.inputs[0]
        try:
            with np.errstate(all="ignore", over="raise"):
                values = _widened(weight.read(box), working_dtype(weight.dtype))
                for number in range(len(self._updates)):
                    values = self._updated(number, values, box)
        except FloatingPointError:
            raise Refused(tr("The merged values of {tensor} are too large.", tensor=self._name)) from None
        if self.dtype.size >= values.itemsize:
            return values.astype(self.dtype.numpy(), copy=False)
        rounded, _ = rounded_as_torch(values, self.dtype, self._name)
        return rounded

    def _updated(self, number: int, values: Array, box: Box) -> Array:
        effect, strength, magnitude = self._updates[number]
        change = effect.compute(box)
        if magnitude:
            along = [-1 if axis == effect.outputs_axis else 1 for axis in range(values.ndim)]
            change += values
            change *= self._rescaling(number)[box[effect.outputs_axis]].reshape(along)
            if strength == 1:
                return change
            change -= values
        if strength != 1:
            change *= strength
        values += change
        return values

    def _rescaling(self, number: int) -> Array:
        """It takes a pass of its own, as a block may hold only a part of an output.

        Threads that ask at once each compute the same values. A lock could not be sent to a cluster.
        """
        if number not in self._rescalings:
            effect, _, magnitude = self._updates[number]
            assert magnitude is not None
            lengths = _lengths_of_outputs(self.inputs[0], effect)
            wanted = _widened(magnitude.numpy(), effect.dtype).ravel()
            self._rescalings[number] = np.divide(
                wanted, lengths, out=np.zeros_like(wanted), where=lengths != 0
            )
        return self._rescalings[number]


def _lengths_of_outputs(weight: Tensor, effect: Effect) -> Array:
    axis = effect.outputs_axis
    others = tuple(one for one in range(len(weight.shape)) if one != axis)
    squares = np.zeros(weight.shape[axis])
    for box in boxes(weight.shape, BLOCK):
        values = _widened(weight.read(box), effect.dtype) + effect.read(box)
        squares[box[axis]] += np.square(values, out=values).sum(others)
    return np.sqrt(squares).astype(effect.dtype.numpy())
