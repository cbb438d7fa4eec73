"""The files that one save of PaddleDetection, PaddleOCR or PaddleClas consists of. They share a prefix."""

from collections.abc import Iterable

from explorer.core.paths import Location
from explorer.formats.paddle.specs import (
    METRICS_SUFFIX,
    OPTIMIZER_SUFFIX,
    RAW_SUFFIX,
    WEIGHTS_SUFFIX,
)
from explorer.storage.locations import has_file

# Where PaddleClas 2.5 keeps the average. Later versions keep it in the .pdparams, as PaddleDetection does.
AVERAGE_SUFFIX = ".ema.pdparams"
OCR_METRICS_SUFFIX = ".states"
# In the order of the tree's branches.
SET_SUFFIXES = (
    WEIGHTS_SUFFIX,
    RAW_SUFFIX,
    AVERAGE_SUFFIX,
    OPTIMIZER_SUFFIX,
    METRICS_SUFFIX,
    OCR_METRICS_SUFFIX,
)


def set_suffix(path: Location) -> str | None:
    """Which file of a set this would be."""
    name = path.name.lower()
    return max((one for one in SET_SUFFIXES if name.endswith(one) and name != one), key=len, default=None)


def prefix_of(path: Location) -> Location | None:
    """The name by which a trainer is told to resume from this file's set."""
    suffix = set_suffix(path)
    return path.parent / path.name[: -len(suffix)] if suffix else None


def in_set_order(paths: Iterable[Location]) -> list[Location]:
    return sorted(paths, key=lambda path: SET_SUFFIXES.index(set_suffix(path) or ""))


def files_of_set(prefix: Location) -> list[Location]:
    paths = (prefix.parent / (prefix.name + suffix) for suffix in SET_SUFFIXES)
    return [path for path in paths if has_file(path)]
