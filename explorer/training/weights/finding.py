# ruff: noqa
# fmt: off
from explorer.training.weights.discovery import state_dicts as state_dicts  # MOVED
from explorer.training.weights.discovery import as_state_dict as as_state_dict  # MOVED
from explorer.training.weights.discovery import remarks_on_weights as remarks_on_weights  # MOVED
__all__ = ['state_dicts', 'as_state_dict', 'remarks_on_weights']  # MOVED
