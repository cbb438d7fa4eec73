# ruff: noqa
# fmt: off
from explorer.training.files.salvaged import lost_state as lost_state  # MOVED
from explorer.training.files.salvaged import whole_weights as whole_weights  # MOVED
__all__ = ['lost_state', 'whole_weights']  # MOVED
