"""The pages of a checkpoint's tab. The menus name them before any tab's code is loaded."""

from enum import IntEnum


class Page(IntEnum):
    TENSORS = 0
    OPTIMIZER = 1
    HEALTH = 2
    FILES = 3
