"""MOVED."""

from explorer.analysis.info import info  # MOVED
from explorer.analysis.plain_values import plain_values  # MOVED

__all__ = ["info", "plain_values"]
