"""Looks at a few values of each source, for weights that have blown up but are still finite."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from explorer.analysis.history.growth import largest_sound_size
from explorer.core import progress, text
from explorer.core.messages import tr
from explorer.core.shapes import boxes
from explorer.core.tensor import Tensor

# So few that a plan stays instant. A run that blows up takes most of its layers with it.
_MATRICES, _VALUES = 8, 4096


def about_explosions(weights: Mapping[str, Sequence[Tensor]], sources: Sequence[str]) -> Iterator[str]:
    """`weights` has, by key, the tensor of each source. Silence does not show that they are sound."""
    keys = [key for key, tensors in weights.items() if key.endswith("weight") and _is_matrix(tensors[0])]
    warned = set()
    for key in progress.checking(keys[:: math.ceil(len(keys) / _MATRICES) or 1]):
        sizes = {name: _size_of_sample(one) for name, one in zip(sources, weights[key], strict=True)}
        # A NaN or an infinity is refused when it is averaged.
        sizes = {name: size for name, size in sizes.items() if math.isfinite(size)}
        smallest = min(sizes, key=sizes.__getitem__, default="")
        for name, size in sizes.items():
            if name not in warned and size > largest_sound_size(weights[key][0], sizes[smallest]):
                warned.add(name)
                yield tr(
                    "{file} seems to have exploded, and would swamp the average: a sample of {key} is around "
                    "{size} there, and {usual} in {other}.",
                    file=name,
                    key=key,
                    size=text.number(size, 2),
                    usual=text.number(sizes[smallest], 2),
                    other=smallest,
                )


def _is_matrix(tensor: Tensor) -> bool:
    return len(tensor.shape) > 1 and tensor.numel > 0 and tensor.dtype.kind == "float"


def _size_of_sample(matrix: Tensor) -> float:
    with np.errstate(all="ignore"):
        sample = matrix.read(next(boxes(matrix.shape, _VALUES))).astype(np.float64)
        return float(np.sqrt(np.square(sample).mean()))
