"""A selected branch of the tree, as the overview takes it."""

from collections.abc import Callable, Iterable
from typing import NamedTuple


class Part(NamedTuple):
    """One module, or one role in each of several blocks."""

    title: str
    path: str
    remarks: list[str]
    # There may be 100,000, so it is a worker that asks for them.
    tensor_paths: Callable[[], Iterable[str]]
