"""MOVED."""

from explorer.output.planning.inputs import FileSet as FileSet  # MOVED
from explorer.output.planning.inputs import Input as Input  # MOVED
from explorer.output.planning.inputs import files_of as files_of  # MOVED
