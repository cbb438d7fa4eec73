"""Makes a parameter's optimizer buffers from those of its sources, as its weight was made from theirs."""

from collections.abc import Sequence

from explorer.convert.optimizers.parameters import Parameter
from explorer.convert.optimizers.refusals import cannot_follow
from explorer.core import text
from explorer.core.derived import Cast, Derived
from explorer.core.dtypes import DType
from explorer.core.errors import Refused
from explorer.core.messages import tr, tr_count
from explorer.core.regrouped import Overlaid
from explorer.core.shapes import Array, Box, Shape, boxes
from explorer.core.tensor import StoredTensor, Tensor
from explorer.formats.values import number
from explorer.training.optimizers.base import Group
from explorer.training.weights.state_dict import StateDict

# Averages of the squared gradient, in torch's words and in Paddle's.
_SQUARES = frozenset({"exp_avg_sq", "square_avg", "variance", "state2", "moment2", "mean_square"})
# These are versions of the weight itself.
_WEIGHTS = frozenset({"ax", "x", "y", "z", "slow_buffer", "master_weight"})
# A buffer of another name may only happen to have its weight's shape, as a preconditioner does.
ELEMENTWISE = frozenset(
    {
        *_SQUARES,
        *_WEIGHTS,
        *("momentum_buffer", "exp_avg", "max_exp_avg_sq", "exp_inf", "sum", "grad_avg", "acc_delta"),
        *("prev", "step_size", "state1", "exp_avg_var", "exp_avg_diff", "neg_pre_grad", "exp_avg_slow"),
    }
)
_ELEMENTS_AT_ONCE = 1 << 20


def followed(parameter: Parameter, name: str, buffers: Sequence[Tensor], start: float = 0) -> Tensor:
    """`buffers` has the one called `name` of each source. `start` is its value before the first step."""
    made, weight = parameter.mapping.make(*buffers), parameter.weight
    if made.shape == weight.shape:
        return made
    if name in _WEIGHTS:
        return Overlaid(as_dtype(weight, made.dtype, parameter.name), made)
    if name in _SQUARES:
        # The step count is the whole tensor's, so no bias correction would make up for a start at 0.
        # Adam's first steps in the new rows would then be up to six times the rate.
        return Overlaid(_Mean(made, weight.shape), made)
    return Overlaid(StoredTensor.holding(start, made.dtype, weight.shape), made)


def starting_value(torch_name: str, group: Group) -> float:
    if torch_name == "step_size":
        return group.lr or 0
    if torch_name == "sum":
        return number(group.fields.get("initial_accumulator_value")) or 0
    return 0


def is_unchanged(parameter: Parameter, source: StateDict) -> bool:
    """Whether its weight is one of the source's, whatever it is called."""
    mapping = parameter.mapping
    if len(mapping.sources) != 1:
        return False
    weight = source.tensors[mapping.sources[0]]
    return weight.shape == parameter.weight.shape and mapping.make(weight).identity == weight.identity


def is_overlap(parameter: Parameter, source: StateDict) -> bool:
    """Whether the source gave only the leading rows and columns of its weight."""
    sources = [source.tensors[key] for key in parameter.mapping.sources]
    return bool(sources) and parameter.mapping.make(*sources).shape != parameter.weight.shape


def notes_on_state(trained: Sequence[Parameter], source: StateDict) -> list[str]:
    notes = []
    if new := [one.name for one in trained if one.is_new]:
        notes.append(
            tr_count(
                "{count:,} parameter is new, so its optimizer state starts afresh: {names}.",
                "{count:,} parameters are new, so their optimizer state starts afresh: {names}.",
                len(new),
                names=text.some(new),
            )
        )
    with_state = (one for one in trained if any(part.state for part in one.parts))
    if overlaps := [one.name for one in with_state if is_overlap(one, source)]:
        notes.append(
            tr(
                "In {names}, the overlap keeps its optimizer state. New rows and columns start without "
                "momentum. Their average squared gradient starts at the others' mean, so that their first "
                "steps are small.",
                names=text.some(overlaps),
            )
        )
    return notes


def at_different_steps(parameter: Parameter) -> Refused:
    return cannot_follow(
        tr(
            "The parts of {parameter} are at different steps, and an optimizer keeps one count for it.",
            parameter=parameter.name,
        )
    )


def not_elementwise(parameter: Parameter, buffer: object) -> Refused:
    return cannot_follow(
        tr(
            "The optimizer's {buffer} is not a plain value for each element, so it cannot be rearranged as "
            "{parameter} is.",
            buffer=buffer,
            parameter=parameter.name,
        )
    )


def as_dtype(tensor: Tensor, dtype: DType, path: str) -> Tensor:
    return tensor if tensor.dtype == dtype else Cast(tensor, dtype, path)


class _Mean(Derived):
    """Every element is the mean of another tensor's finite ones."""

    __slots__ = ("_mean",)

    def __init__(self, tensor: Tensor, shape: Shape) -> None:
        super().__init__("average", [tensor], shape)
        self._mean: float | None = None

    def read(self, box: Box) -> Array:
        import numpy as np

        if self._mean is None:
            total, count = 0.0, 0
            for block in boxes(self.inputs[0].shape, _ELEMENTS_AT_ONCE):
                values = self.inputs[0].read(block).astype(np.float64)
                finite = values[np.isfinite(values)]
                total, count = total + finite.sum(), count + finite.size
            self._mean = total / max(count, 1)
        return np.full([part.stop - part.start for part in box], self._mean, self.dtype.numpy())
