# ruff: noqa
# fmt: off
from explorer.training.files.partial import partial_file as piece_of  # MOVED
from explorer.training.files.partial import state_is_elsewhere as state_is_elsewhere  # MOVED
__all__ = ['piece_of', 'state_is_elsewhere']  # MOVED
