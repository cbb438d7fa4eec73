# ruff: noqa
# fmt: off
from explorer.training.schedulers.discovery import schedulers as schedulers  # MOVED
from explorer.training.schedulers.discovery import driving as driving  # MOVED
from explorer.training.schedulers.discovery import may_drive as may_drive  # MOVED
from explorer.training.schedulers.discovery import own_words as own_words  # MOVED
from explorer.training.schedulers.base import Scheduler as Scheduler  # MOVED
from explorer.training.schedulers.catalog import RATE_LISTS as RATE_LISTS  # MOVED
from explorer.training.schedulers.catalog import GROUP_LISTS as GROUP_LISTS  # MOVED
from explorer.training.schedulers.catalog import FLOORS as FLOORS  # MOVED
from explorer.training.schedulers.catalog import SHARED_RATES as SHARED_RATES  # MOVED
from explorer.training.schedulers.catalog import LAST_VALUE_LISTS as LAST_VALUE_LISTS  # MOVED
from explorer.training.schedulers.catalog import CUSTOM as CUSTOM  # MOVED
__all__ = ['schedulers', 'driving', 'may_drive', 'own_words', 'Scheduler', 'RATE_LISTS', 'GROUP_LISTS', 'FLOORS', 'SHARED_RATES', 'LAST_VALUE_LISTS', 'CUSTOM']  # MOVED
