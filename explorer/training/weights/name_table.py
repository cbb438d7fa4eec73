"""The table that Paddle saves among the weights, which gives the internal name for each of their keys.

It is bookkeeping, and no value of the user's. `StateDict.paddle_names` reads it.
"""

from collections.abc import Mapping
from typing import Any

from explorer.core.objects import fields_of
from explorer.formats.paddle.specs import NAME_TABLE


def is_name_table(key: object) -> bool:
    """Whether a walk over the tree should pass this key over."""
    return key == NAME_TABLE


def has_name_table(holder: Any) -> bool:
    return NAME_TABLE in (fields_of(holder) or ())


def name_table_of(holder: Any) -> dict[Any, Any]:
    """The dict that is in the tree, so that a change to it counts. Empty if `holder` has none."""
    return fields_of((fields_of(holder) or {}).get(NAME_TABLE)) or {}


def set_name_table(holder: dict[Any, Any], names: Mapping[str, str]) -> None:
    holder[NAME_TABLE] = dict(names)


def remove_name_table(holder: dict[Any, Any]) -> None:
    holder.pop(NAME_TABLE, None)
