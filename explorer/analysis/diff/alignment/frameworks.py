"""Whether a comparison crosses from one framework to the other, and which way. Only this module decides."""

from typing import NamedTuple, TypeVar

from explorer.analysis.diff.comparison import Comparison
from explorer.core.checkpoint import Checkpoint
from explorer.training.files.companions import with_companions
from explorer.training.optimizers.base import Optimizer
from explorer.training.optimizers.discovery import optimizers
from explorer.training.optimizers.paddle import PaddleOptimizer
from explorer.training.optimizers.pytorch import TorchOptimizer
from explorer.training.weights.state_dict import StateDict

T = TypeVar("T")


class Crossing(NamedTuple):
    """One of A and B is torch's, and the other is Paddle's."""

    a_is_paddle: bool

    def as_a_and_b(self, of_torch: T, of_paddle: T) -> tuple[T, T]:
        return (of_paddle, of_torch) if self.a_is_paddle else (of_torch, of_paddle)

    def as_torch_and_paddle(self, of_a: T, of_b: T) -> tuple[T, T]:
        return (of_b, of_a) if self.a_is_paddle else (of_a, of_b)


def crossing_of_models(comparison: Comparison, a: StateDict, b: StateDict) -> Crossing | None:
    """A guess at a layout counts only against a file that Paddle wrote."""
    if not _is_paddles(comparison.a) and not _is_paddles(comparison.b):
        return None
    of_a, of_b = _layout(comparison.a, a), _layout(comparison.b, b)
    return Crossing(of_a == "paddle") if of_a and of_b and of_a != of_b else None


def crossing_of_optimizers(a: Optimizer, b: Optimizer) -> Crossing | None:
    return None if type(a) is type(b) else Crossing(isinstance(a, PaddleOptimizer))


def with_state_to_match(checkpoint: Checkpoint, other: Checkpoint) -> Checkpoint:
    """Paddle needs two files for what torch saves in one, so its weights bring their optimizer along."""
    if not _is_paddles(checkpoint) or optimizers(checkpoint):
        return checkpoint
    if any(isinstance(optimizer, TorchOptimizer) for optimizer in optimizers(other)):
        return with_companions(checkpoint)
    return checkpoint


def _is_paddles(checkpoint: Checkpoint) -> bool:
    return checkpoint.format.framework == "paddle"


def _layout(checkpoint: Checkpoint, model: StateDict) -> str | None:
    if checkpoint.format.framework:
        return checkpoint.format.framework
    from explorer.convert.weights.layout import guess_layout

    guess = guess_layout(model)
    return guess.layout if guess else None
