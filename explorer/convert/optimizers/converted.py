"""An optimizer's state in the other framework's form."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class ConvertedOptimizer(NamedTuple):
    root: dict[Any, Any]
    # Python that builds `optimizer` for `model`.
    code: str
    notes: list[str]
    warnings: list[str]
    # For the output file. Nothing in it is translated.
    metadata: Mapping[str, str] = {}
