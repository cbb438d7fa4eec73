"""A comparison's two steps on a worker: lining the inputs up, and measuring every pair."""

import time
from collections.abc import Callable
from typing import NamedTuple

from explorer.analysis.diff.by_effect import align_by_effect
from explorer.analysis.diff.change_map import ChangeMap, change_map
from explorer.analysis.diff.comparison import Comparison
from explorer.analysis.diff.distance import Tolerance
from explorer.analysis.diff.headline.summary import Headline, headline_of
from explorer.analysis.diff.labels import StatusCount, counts_of
from explorer.analysis.diff.measure import measure
from explorer.core.checkpoint import Checkpoint
from explorer.core.progress import Progress
from explorer.core.speed import paused_gc
from explorer.documents.comparison import ComparisonInput, WeightSets, weight_sets
from explorer.gui.compare.outline import ARROW, DiffNode, outline, roll_up, with_values
from explorer.gui.compare.ranking import Ranking, ranking_of

_REFRESH_SECONDS = 0.25


class AlignedTree(NamedTuple):
    comparison: Comparison
    roots: list[DiffNode]
    unranked: Ranking
    # As they were opened, which `comparison` may have narrowed.
    checkpoints: tuple[Checkpoint, Checkpoint]
    weight_sets: tuple[WeightSets, WeightSets]

    @property
    def is_adapter_first(self) -> bool:
        """Whether A is an adapter, and B its base."""
        from explorer.training.adapters.discovery import adapter_in

        a, b = map(adapter_in, self.checkpoints)
        return a is not None and b is None


class MeasuredTree(NamedTuple):
    headline: Headline
    counts: list[StatusCount]
    # None unless measuring found further changed values, in the files beside the two.
    new_roots: list[DiffNode] | None
    ranking: Ranking
    changes: ChangeMap


def align_inputs(a: ComparisonInput, b: ComparisonInput, progress: Progress) -> AlignedTree:
    first, second = a.open(progress), b.open(progress)
    comparison = align_by_effect(first, second, a.pick, b.pick)
    sets = weight_sets(first), weight_sets(second)
    return AlignedTree(comparison, outline(comparison), ranking_of(comparison), (first, second), sets)


def measure_tree(aligned: AlignedTree, tolerance: Tolerance, progress: Progress) -> MeasuredTree:
    """The tree's nodes are filled in as it goes, so the window need only repaint them."""
    comparison, roots = aligned.comparison, aligned.roots
    values_before = len(comparison.values)
    measure(comparison, tolerance, progress, _now_and_then(lambda: roll_up(roots)))
    new_roots = with_values(roots, comparison) if len(comparison.values) > values_before else None
    roll_up(new_roots or roots)
    with paused_gc():
        headline, changes = headline_of(comparison, ARROW), change_map(comparison)
        ranking = ranking_of(comparison, headline.strays)
    return MeasuredTree(headline, counts_of(comparison), new_roots, ranking, changes)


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
