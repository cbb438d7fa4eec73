"""MOVED."""

from explorer.analysis.diff.alignment.checkpoints import align  # MOVED
from explorer.analysis.diff.measure import measure  # MOVED

__all__ = ["align", "measure"]
