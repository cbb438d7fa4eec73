"""MOVED."""

from explorer.output.stages.prepare.choose_output import writes_folder as writes_folder  # MOVED
