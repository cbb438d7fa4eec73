"""MOVED."""

from explorer.analysis.diff.distance import Distance as Figures  # MOVED
from explorer.analysis.diff.distance import Tolerance  # MOVED

__all__ = ["Figures", "Tolerance"]
