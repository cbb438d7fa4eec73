"""MOVED."""

from explorer.output.saving.edits import plan_save as plan_save  # MOVED
from explorer.output.saving.parts import changed_parts as changed_parts  # MOVED
from explorer.output.saving.parts import needs_folder as needs_folder  # MOVED
from explorer.output.saving.parts import part_to_save as part_to_save  # MOVED
from explorer.output.saving.parts import require_named_file as require_named_file  # MOVED
