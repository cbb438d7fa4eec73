"""MOVED."""

from explorer.analysis.diff.comparison import (
    STATUSES,  # MOVED
    Comparison,  # MOVED
)
from explorer.analysis.diff.comparison import TensorPair as Pair  # MOVED

__all__ = ["STATUSES", "Comparison", "Pair"]
