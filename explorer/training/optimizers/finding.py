# ruff: noqa
# fmt: off
from explorer.training.optimizers.base import Optimizer as Optimizer  # MOVED
from explorer.training.optimizers.base import Group as Group  # MOVED
from explorer.training.optimizers.base import Slot as Slot  # MOVED
from explorer.training.optimizers.base import LISTS_OF_PARAMETERS as LISTS_OF_PARAMETERS  # MOVED
from explorer.training.optimizers.discovery import optimizers as optimizers  # MOVED
from explorer.training.optimizers.discovery import copied_optimizers as copied_optimizers  # MOVED
from explorer.training.optimizers.paddle import PADDLE_SCHEDULER as PADDLE_SCHEDULER  # MOVED
from explorer.training.optimizers.paddle import MASTER_WEIGHTS as MASTER_WEIGHTS  # MOVED
from explorer.training.optimizers.optim_wrapper import BASE_KEY as MMENGINE_BASE  # MOVED
from explorer.training.values.plain import ratio as ratio  # MOVED
__all__ = ['ratio', 'Optimizer', 'Group', 'Slot', 'LISTS_OF_PARAMETERS', 'optimizers', 'copied_optimizers', 'PADDLE_SCHEDULER', 'MASTER_WEIGHTS', 'MMENGINE_BASE']  # MOVED
