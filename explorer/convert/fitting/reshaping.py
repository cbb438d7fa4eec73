"""How a matched weight gets the target's form. It moves values about, so it serves for their moments too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from explorer.convert.fitting.rotary import RotaryRows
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
    # The order of the rows of q, k and v together, where that changes.
    regrouping: Sequence[Run] | None
    # Where each side keeps a matrix's outputs, if its shape does not show that.
    source_axis: int
    target_axis: int
    rotary: RotaryRows

    def __call__(self, *tensors: Tensor) -> Tensor:
        match = self.match
        if not match.fits:
            return Transposed(tensors[0]) if self.transposes and len(tensors[0].shape) == 2 else tensors[0]
        parts = [
            in_order(tensor, self.rotary.of_source.get(key), self.source_axis)
            for key, tensor in zip(match.sources, tensors, strict=True)
        ]
        if match.how == "split":
            parts = [self._part_of(in_order(parts[0], self.regrouping, self.source_axis))]
        if self.transposes:
            parts = [Transposed(_as_matrix(part)) for part in parts]
        made = self._joined(parts) if len(parts) > 1 else reshaping_to(self.shape)(parts[0])
        if match.how != "split":
            made = in_order(made, self.regrouping, self.target_axis)
        return in_order(made, self.rotary.of_target.get(match.target), self.target_axis)

    def _part_of(self, fused: Tensor) -> Tensor:
        assert self.match.parts is not None
        assert self.match.part is not None
        sizes, part = self.match.parts.sizes, self.match.part
        axis = _outputs_axis(fused.shape, sum(sizes), self.source_axis)
        run = Run(sum(sizes[:part]), sum(sizes[: part + 1]))
        return Picked(fused, axis, [run], "split", f"{part + 1}/{len(sizes)}")

    def _joined(self, parts: list[Tensor]) -> Tensor:
        assert self.match.parts is not None
        sizes = self.match.parts.sizes
        axis = _outputs_axis(self.shape, sum(sizes), self.target_axis)
        shapes = ((*self.shape[:axis], size, *self.shape[axis + 1 :]) for size in sizes)
        return Joined([reshaping_to(shape)(part) for part, shape in zip(parts, shapes, strict=True)], axis)


def in_order(tensor: Tensor, rows: Sequence[Run] | None, usual_axis: int) -> Tensor:
    """`rows` has each of the tensor's outputs once."""
    if rows is None:
        return tensor
    outputs = sum(stop - start for start, stop in rows)
    return Picked(tensor, _outputs_axis(tensor.shape, outputs, usual_axis), rows, "regroup heads")


def then_in_order(make: Callable[..., Tensor], rows: Sequence[Run], usual_axis: int) -> Callable[..., Tensor]:
    return lambda *tensors: in_order(make(*tensors), rows, usual_axis)


def _outputs_axis(shape: Shape, outputs: int, usual: int) -> int:
    return usual if len(shape) == 2 and shape[usual] == outputs else shape.index(outputs)


def _as_matrix(tensor: Tensor) -> Tensor:
    shape = squeezed(tensor.shape)
    return tensor if len(tensor.shape) == 2 else reshaping_to((*shape, 1, 1)[:2])(tensor)
