"""MOVED."""

from explorer.analysis.diff.as_json import comparison_as_json as as_document  # MOVED
from explorer.analysis.diff.labels import (
    DISTANCE_COLUMNS,  # MOVED
    old_to_new,  # MOVED
)
from explorer.analysis.diff.labels import distance_cells as cells  # MOVED
from explorer.analysis.diff.modules import ModuleDistance as Layer  # MOVED
from explorer.analysis.diff.modules import module_distances as layers  # MOVED
from explorer.analysis.diff.summary import summary  # MOVED

FIGURES = {column.key: column.title for column in DISTANCE_COLUMNS}  # MOVED

__all__ = ["FIGURES", "Layer", "as_document", "cells", "layers", "old_to_new", "summary"]
