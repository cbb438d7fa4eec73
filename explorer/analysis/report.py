"""MOVED."""

from typing import Any

from explorer.analysis import info as moved
from explorer.analysis.plain_values import plain_values  # MOVED

__all__ = ["info", "plain_values"]


def info(checkpoint: Any, extras: list[str], layers: bool, progress: Any) -> dict[str, Any]:  # MOVED
    return moved.info(checkpoint, progress, layers=layers, **dict.fromkeys(extras, True))
