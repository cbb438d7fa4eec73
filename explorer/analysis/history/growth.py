"""Whether a checkpoint's weights have blown up since the run's first, though they are still finite."""

from collections.abc import Mapping

from explorer.analysis.health.magnitudes import root_mean_square
from explorer.analysis.measures.statistics import Statistics, statistics_of_all
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.progress import Progress
from explorer.core.tensor import Tensor
from explorer.training.weights.finding import state_dicts

# A sound run grows a matrix a few times over. A vector may be the mean of its targets, and grow far more.
_MATRIX_GROWTH = 100
_VECTOR_GROWTH = 100_000
# What starts smaller, as a zeroed layer does, counts as having started here.
_USUAL_START = 0.01


def _allowed(tensor: Tensor, start: float) -> float:
    return max(start, _USUAL_START) * (_MATRIX_GROWTH if len(tensor.shape) > 1 else _VECTOR_GROWTH)


def large_weights(checkpoint: Checkpoint, figures: Mapping[str, Statistics]) -> dict[str, float]:
    """By path, the size of those that could have grown too much from any start."""
    return {
        path: size
        for model in state_dicts(checkpoint)
        for key, tensor in model.parameters.items()
        if key.endswith(("weight", "bias"))
        and (path := model.path_of(key)) in figures
        and (size := root_mean_square(figures[path])) > _allowed(tensor, 0)
    }


def explosion(first: Checkpoint, sizes: Mapping[str, float], progress: Progress) -> str | None:
    """Reads only the tensors of `first` that `sizes` names."""
    earlier = {path: tensor for path, tensor in first.tensors if path in sizes}
    starts = (
        root_mean_square(one) if one else 0 for one in statistics_of_all(list(earlier.values()), progress)
    )
    for (path, tensor), start in zip(earlier.items(), starts, strict=True):
        if sizes[path] > _allowed(tensor, start):
            return (
                f"{path} has exploded: its values are around {text.number(sizes[path], 2)}, and were around "
                f"{text.number(start, 2)} in {first.name}."
            )
    return None
