"""How a matched weight gets the target's form. It moves values about, so it serves for their moments too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from explorer.convert.fitting.attention import Regrouping
from explorer.convert.fitting.rotary import RotaryRows
from explorer.convert.fitting.runs import RowOrder, runs_for_order, runs_for_part
from explorer.convert.matching.results import Match
from explorer.convert.weights.mappings import reshaping_to
from explorer.core.derived import Joined, Transposed
from explorer.core.regrouped import Picked, Run
from explorer.core.shapes import Shape, squeezed
from explorer.core.tensor import Tensor


@dataclass(frozen=True)
class Reshaping:
    """Called with a tensor for each of the match's sources."""

    match: Match
    # The target's.
    shape: Shape
    transposes: bool
    regrouping: Regrouping | None
    # Where each side keeps a matrix's outputs, if its shape does not show that.
    source_axis: int
    target_axis: int
    rotary: RotaryRows

    def __call__(self, *tensors: Tensor) -> Tensor:
        match = self.match
        if not match.fits:
            return Transposed(tensors[0]) if self.transposes and len(tensors[0].shape) == 2 else tensors[0]
        tensors = tuple(
            _in_order(tensor, self.rotary.of_source.get(key), self.source_axis)
            for key, tensor in zip(match.sources, tensors, strict=True)
        )
        if match.how == "split":
            tensors = (self._part_of(tensors[0]),)
        turned = [Transposed(_as_matrix(tensor)) for tensor in tensors] if self.transposes else tensors
        made = self._joined(*turned) if len(turned) > 1 else turned[0]
        made = _in_order(
            reshaping_to(self.shape)(made), self.rotary.of_target.get(match.target), self.target_axis
        )
        if self.regrouping is None or match.how == "split":
            return made
        return regrouped(made, self.regrouping, self.target_axis)

    def _part_of(self, fused: Tensor) -> Tensor:
        parts, part = self.match.parts, self.match.part
        assert parts is not None
        assert part is not None
        order = self.regrouping.source if self.regrouping else RowOrder(parts.sizes)
        axis = _outputs_axis(fused.shape, sum(parts.sizes), self.source_axis)
        return Picked(fused, axis, runs_for_part(order, part), "split", f"{part + 1}/{len(parts.sizes)}")

    def _joined(self, *parts: Tensor) -> Tensor:
        assert self.match.parts is not None
        sizes = self.match.parts.sizes
        axis = _outputs_axis(self.shape, sum(sizes), self.target_axis)
        shapes = ((*self.shape[:axis], size, *self.shape[axis + 1 :]) for size in sizes)
        return Joined([reshaping_to(shape)(part) for part, shape in zip(parts, shapes, strict=True)], axis)


def regrouped(fused: Tensor, regrouping: Regrouping, usual_axis: int) -> Tensor:
    axis = _outputs_axis(fused.shape, sum(regrouping.source.sizes), usual_axis)
    return Picked(fused, axis, runs_for_order(*regrouping), "regroup")


def then_regrouped(make: Callable[..., Tensor], regrouping: Regrouping, axis: int) -> Callable[..., Tensor]:
    return lambda *tensors: regrouped(make(*tensors), regrouping, axis)


def _in_order(tensor: Tensor, rows: Sequence[Run] | None, usual_axis: int) -> Tensor:
    if rows is None:
        return tensor
    return Picked(tensor, _outputs_axis(tensor.shape, len(rows), usual_axis), rows, "regroup")


def _outputs_axis(shape: Shape, outputs: int, usual: int) -> int:
    return usual if len(shape) == 2 and shape[usual] == outputs else shape.index(outputs)


def _as_matrix(tensor: Tensor) -> Tensor:
    shape = squeezed(tensor.shape)
    return tensor if len(tensor.shape) == 2 else reshaping_to((*shape, 1, 1)[:2])(tensor)
