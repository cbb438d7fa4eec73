"""MOVED."""

from explorer.analysis.measures.matrices import (
    Difference,  # MOVED
    Slicing,  # MOVED
    exact_text,  # MOVED
)
from explorer.analysis.measures.matrices import KernelGrid as Tiles  # MOVED
from explorer.analysis.measures.matrices import MatrixView as Plane  # MOVED
from explorer.analysis.measures.thumbnails import Thumbnail as Overview  # MOVED
from explorer.analysis.measures.thumbnails import coarser  # MOVED
from explorer.analysis.measures.thumbnails import thumbnail as overview  # MOVED

__all__ = ["Difference", "Overview", "Plane", "Slicing", "Tiles", "coarser", "exact_text", "overview"]
