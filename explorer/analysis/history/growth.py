"""Whether a checkpoint's weights have blown up since the run's first, though they are still finite."""

from collections.abc import Mapping

from explorer.analysis.measures.statistics import Statistics, statistics_of_all
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.core.progress import Progress
from explorer.core.tensor import Tensor
from explorer.training.weights.discovery import state_dicts

# A sound run grows a matrix a few times over. A vector may be the mean of its targets, and grow far more.
MATRIX_GROWTH = 100
_VECTOR_GROWTH = 100_000
# What starts smaller, as a zeroed layer does, counts as having started here.
USUAL_START = 0.01


def large_weights(checkpoint: Checkpoint, statistics: Mapping[str, Statistics]) -> dict[str, float]:
    """The root mean square of each weight that may have grown too much. Both go by path."""
    sizes = {}
    for model in state_dicts(checkpoint):
        for key, tensor in model.parameters.items():
            path = model.path_of(key)
            if key.endswith(("weight", "bias")) and path in statistics:
                size = statistics[path].root_mean_square
                if size > largest_sound_size(tensor, USUAL_START):
                    sizes[path] = size
    return sizes


def explosion_since(first: Checkpoint, sizes: Mapping[str, float], progress: Progress) -> str | None:
    """Says which weight grew too much, if one did. It reads only the tensors that `sizes` names."""
    earlier = {path: tensor for path, tensor in first.tensors if path in sizes}
    statistics = statistics_of_all(list(earlier.values()), progress)
    for (path, tensor), found in zip(earlier.items(), statistics, strict=True):
        start = found.root_mean_square if found else 0
        if sizes[path] > largest_sound_size(tensor, start):
            return tr(
                "{weight} has exploded: its values are around {size}, and were around {start} in {file}.",
                weight=path,
                size=text.number(sizes[path], 2),
                start=text.number(start, 2),
                file=first.name,
            )
    return None


def largest_sound_size(tensor: Tensor, start: float) -> float:
    return max(start, USUAL_START) * (MATRIX_GROWTH if len(tensor.shape) > 1 else _VECTOR_GROWTH)
