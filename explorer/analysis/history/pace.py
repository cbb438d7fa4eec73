"""How far a run's weights usually move between two saves, which may be unevenly spaced."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from explorer.core.shapes import Array


class Pace:
    """The fastest that each parameter has moved so far."""

    def __init__(self, is_matrix: Array) -> None:
        self._is_matrix = is_matrix
        # Over n steps, a steady push goes n times as far, and noise goes √n times as far.
        self._steady = self._noisy = np.zeros(is_matrix.shape)

    def add(self, change: Array, gap: float) -> None:
        self._steady = np.fmax(self._steady, change / gap)
        self._noisy = np.fmax(self._noisy, change / math.sqrt(gap))

    def limit(self, gap: float) -> Array:
        """How far each would go in `gap` steps. What was frozen may go as far as the fastest matrix."""
        own = np.maximum(self._steady * gap, self._noisy * math.sqrt(gap))
        return np.where(own > 0, own, own[self._is_matrix].max(initial=0) or math.inf)


def gaps_between(steps: Sequence[int | None]) -> list[float]:
    """The steps since the checkpoint before. Where the names do not tell, it is as many as the last time."""
    gaps = [1.0]
    for before, after in pairwise(steps):
        gap = 0 if before is None or after is None else after - before
        gaps.append(gap if gap > 0 else gaps[-1])
    return gaps
