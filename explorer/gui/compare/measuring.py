"""A comparison's two steps on a worker: lining the inputs up, and measuring every pair."""

import time
from collections.abc import Callable
from typing import NamedTuple

from explorer.analysis.diff.alignment.checkpoints import align
from explorer.analysis.diff.comparison import Comparison
from explorer.analysis.diff.distance import Tolerance
from explorer.analysis.diff.measure import measure
from explorer.core.progress import Progress
from explorer.documents.comparison import ComparisonInput
from explorer.documents.rows import descendants
from explorer.gui.compare import headings
from explorer.gui.compare.chart import ChangeByModule, change_by_module
from explorer.gui.compare.outline import DiffNode, outline, roll_up, with_values

_REFRESH_SECONDS = 0.25


class AlignedTree(NamedTuple):
    comparison: Comparison
    roots: list[DiffNode]


class MeasuredTree(NamedTuple):
    headline: str
    # None unless measuring found further changed values, in the files beside the two.
    new_roots: list[DiffNode] | None
    changes: ChangeByModule
    # The path to select.
    first_difference: str | None


def align_inputs(a: ComparisonInput, b: ComparisonInput, progress: Progress) -> AlignedTree:
    comparison = align(a.open(progress), b.open(progress), a.pick, b.pick)
    return AlignedTree(comparison, outline(comparison))


def measure_tree(aligned: AlignedTree, tolerance: Tolerance, progress: Progress) -> MeasuredTree:
    """The tree's nodes are filled in as it goes, so the window need only repaint them."""
    comparison, roots = aligned
    values_before = len(comparison.values)
    measure(comparison, tolerance, progress, _now_and_then(lambda: roll_up(roots)))
    new_roots = with_values(roots, comparison) if len(comparison.values) > values_before else None
    roll_up(new_roots or roots)
    first = _first_difference(new_roots or roots)
    return MeasuredTree(headings.headline(comparison), new_roots, change_by_module(comparison), first)


def _first_difference(roots: list[DiffNode]) -> str | None:
    """A changed parameter has pictures, so it goes before any other difference."""
    first = None
    for node in descendants(roots):
        if node.pair is None or not node.differs:
            continue
        if node.pair.comparable and node.pair.role == "parameter":
            return node.path
        if first is None:
            first = node.path
    return first


def _now_and_then(action: Callable[[], object]) -> Callable[[], None]:
    """Never takes more than a fifth of the time, however long `action` is."""
    due = time.monotonic() + _REFRESH_SECONDS

    def run_if_due() -> None:
        nonlocal due
        started = time.monotonic()
        if started > due:
            action()
            ended = time.monotonic()
            due = ended + max(_REFRESH_SECONDS, 4 * (ended - started))

    return run_if_due
