# ruff: noqa
# fmt: off
from explorer.training.files.companions import companions as companions  # MOVED
from explorer.training.files.companions import with_companions as with_companions  # MOVED
from explorer.training.files.companions import named_part as named_part  # MOVED
from explorer.training.files.companions import Companions as Companions  # MOVED
__all__ = ['companions', 'with_companions', 'named_part', 'Companions']  # MOVED
