# ruff: noqa
# fmt: off
from explorer.training.files.unread import beyond_the_tree as beyond_the_tree  # MOVED
__all__ = ['beyond_the_tree']  # MOVED
