"""MOVED."""

from explorer.formats.pickles.nested import nested_paths as nested_paths  # MOVED
