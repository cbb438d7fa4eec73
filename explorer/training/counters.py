# ruff: noqa
# fmt: off
from explorer.training.run.counters import counters as counters  # MOVED
from explorer.training.trainers.base import top_levels as top_levels  # MOVED
from explorer.training.run.counters import counter_keys  # MOVED
COUNTER_KEYS = counter_keys()  # MOVED
__all__ = ['counters', 'top_levels', 'COUNTER_KEYS']  # MOVED
