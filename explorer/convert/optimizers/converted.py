"""An optimizer's state in the other framework's form."""

from collections.abc import Mapping
from typing import Any, NamedTuple

# In the metadata of a .pdopt whose master weights hold no more than the weights do.
COPIED_MASTERS = "master_weights_copied"


class ConvertedOptimizer(NamedTuple):
    root: dict[Any, Any]
    # Python that builds `optimizer` for `model`.
    code: str
    notes: list[str]
    warnings: list[str]
    # For the output file. Nothing in it is translated.
    metadata: Mapping[str, str] = {}
