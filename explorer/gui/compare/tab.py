"""Shows the structure at once, and fills in the distances as they are measured."""

from functools import partial

from PySide6.QtCore import QTimer

from explorer.analysis.diff.comparison import Comparison
from explorer.analysis.diff.distance import Tolerance
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CheckpointError
from explorer.core.messages import tr, tr_count
from explorer.core.paths import Location
from explorer.core.remedies import Remedy
from explorer.documents.comparison import ComparisonInput, WeightSets, counterpart, titles_of
from explorer.gui.checkpoint.inspector.pictures import Pictures
from explorer.gui.compare import headings, report
from explorer.gui.compare.filters import ToleranceField, row_test
from explorer.gui.compare.header import CompareHeader
from explorer.gui.compare.lists import DifferenceLists
from explorer.gui.compare.map_card import ChangeMapCard
from explorer.gui.compare.measuring import AlignedTree, MeasuredTree, align_inputs, measure_tree
from explorer.gui.compare.outline import DiffNode
from explorer.gui.compare.pair_card import PairCard
from explorer.gui.tab import Tab
from explorer.gui.tasks import memory
from explorer.gui.tasks.background import Latest
from explorer.gui.tasks.watcher import FileWatcher
from explorer.gui.widgets import controls, labels, layouts, tokens
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.cards import Statement
from explorer.gui.widgets.fields import enter_typed
from explorer.gui.widgets.remedies import remedy_buttons
from explorer.gui.widgets.running import RunningBar

_REPAINT_MILLISECONDS = 150
# The options that choose a set of weights, by side.
_PICKS = ("pick_a", "pick_b")


class CompareTab(Tab):
    def __init__(self, a: ComparisonInput, b: ComparisonInput, in_any_order: bool = False) -> None:
        """With `in_any_order`, an adapter becomes B, so that its change is measured against its base."""
        super().__init__()
        self._a, self._b = a, b
        self._may_swap = in_any_order
        self._weight_sets: tuple[WeightSets, WeightSets] = ({}, {})
        self._opened: tuple[Checkpoint, ...] = ()
        self.comparison: Comparison | None = None
        self.measured = self._report_wanted = False
        self.header = CompareHeader(self.swap)
        self.banner, self.outdated = Banner(), Banner()
        self.atol, self.rtol = ToleranceField("atol"), ToleranceField("rtol")
        self.save_button = controls.button(tr("Save report…"), self.save_report)
        atol, rtol = (labels.Label(name, tone="muted") for name in ("atol", "rtol"))
        self.map = ChangeMapCard(layouts.row(atol, self.atol, rtol, self.rtol, self.save_button))
        self.pictures = Pictures(comparing=True)
        self.lists, self.pair = DifferenceLists(), PairCard(self.pictures)
        self._watcher = FileWatcher(self)
        self._work, self._reporting = Latest(self, self._failed), Latest(self, self.banner.error)
        self.running = RunningBar(self._work, tr("Comparing"), self.reload)
        self._repaint = QTimer(self, interval=_REPAINT_MILLISECONDS)
        below = layouts.splitter("compare", (self.lists, 48), (self.pair, 52))
        self._cards = layouts.splitter("compare-map", (self.map, 48), (below, 52), vertical=True)
        self._nothing = Statement(tr("No tensors were compared"))
        above = (self.header, self.banner, self.outdated, self.running)
        layouts.column(*above, (self._cards, 1), (self._nothing, 1), on=self, spacing=tokens.MARGIN)

        for field in (self.atol, self.rtol):
            field.entered.connect(lambda: self.reload())
            field.refused.connect(lambda problem: self.banner.tell(problem, "error"))
        self.header.sides[0].picked.connect(lambda pick: self._pick(0, pick))
        self.header.sides[1].picked.connect(lambda pick: self._pick(1, pick))
        self.header.counts.chosen.connect(lambda: self.set_filter(self.query))
        self.running.cancelled.connect(self._show_cancelled)
        self._repaint.timeout.connect(lambda: self.lists.view.viewport().update())
        self.lists.current_changed.connect(self._inspect)
        self.map.chosen.connect(self.lists.reveal)
        self.pictures.failed.connect(self.banner.error)
        self._watcher.changed.connect(self._show_outdated)
        self.reload()

    @property
    def inputs(self) -> list[Checkpoint | Location]:
        compared = (self.comparison.a, self.comparison.b) if self.comparison else ()
        return [self._a.path, self._b.path, *compared, *self._opened]

    @property
    def can_export(self) -> bool:
        return self.measured

    def export(self) -> None:
        self.save_report()

    def set_filter(self, query: str) -> None:
        super().set_filter(query)
        self.lists.set_filter(row_test(query, self.header.counts.current, *self._opened))

    def other_tab_changed(self) -> None:
        for one in (self._a, self._b):
            if one.outdated:
                self._show_outdated(tr("{file} has been edited or reloaded in its tab.", file=one.path.name))
                return

    def dispose(self) -> None:
        self._forget()
        super().dispose()

    def swap(self) -> None:
        self._compare(self._b, self._a)

    def reload(self) -> None:
        self._compare(self._a, self._b)

    def _pick(self, side: int, pick: str | None) -> None:
        inputs, other = [self._a, self._b], 1 - side
        matching = counterpart(pick, inputs[other].pick, self._weight_sets[other])
        inputs[side], inputs[other] = inputs[side]._replace(pick=pick), inputs[other]._replace(pick=matching)
        self._compare(*inputs)

    def _compare(self, a: ComparisonInput, b: ComparisonInput) -> None:
        if not enter_typed(self):
            return
        self._forget()
        a, b = self._a, self._b = a.renewed(), b.renewed()
        self.name, self.description = " ↔ ".join(titles_of(a, b)), f"A: {a.path}\nB: {b.path}"
        self.measured = False
        self.save_button.setEnabled(False)
        self.header.show_state(tr("Opening…"))
        self.header.show_inputs(a, b)
        tolerance = Tolerance(self.atol.tolerance, self.rtol.tolerance)
        self._work.start(partial(align_inputs, a, b), partial(self._show_aligned, tolerance))
        self.running.watch()
        self.changed.emit()

    def save_report(self) -> None:
        """A tolerance that was only typed starts the comparison again, and the report waits for that."""
        if not enter_typed(self):
            return
        self._report_wanted = not self.measured
        if self.measured:
            assert self.comparison is not None
            report.save_report(self, self.comparison, self._reporting)

    def _forget(self) -> None:
        """No status of an earlier comparison may stay in view, nor any of its files open."""
        for one, opened in zip((self._a, self._b), self._opened, strict=False):
            if one.checkpoint is None:
                memory.expect_freed(opened)
        memory.release(self.comparison, self._opened)
        self.comparison, self._opened, self._report_wanted = None, (), False
        self._work.cancel()
        self._watcher.watch()
        self.lists.clear()
        # The filter holds the checkpoints too.
        self.set_filter(self.query)
        self.map.show_statement(tr("The map appears when every tensor has been compared."))
        self._inspect(None)
        for notice in (self.banner, self.outdated, self.header.obstacles, self._nothing):
            notice.hide()
        self._cards.show()

    def _show_aligned(self, tolerance: Tolerance, aligned: AlignedTree) -> None:
        may_swap, self._may_swap = self._may_swap, False
        if may_swap and aligned.is_adapter_first:
            memory.release(aligned)
            self.swap()
            return
        comparison = self.comparison = aligned.comparison
        self.ready, self._opened, self._weight_sets = True, aligned.checkpoints, aligned.weight_sets
        for side, one, sets in zip(self.header.sides, (self._a, self._b), aligned.weight_sets, strict=True):
            side.offer(sets, one.pick)
        self.header.show_state(
            tr_count("Comparing {count:,} tensor…", "Comparing {count:,} tensors…", len(comparison.pairs))
        )
        self.header.obstacles.tell(headings.obstacles(comparison), "warning")
        self._watcher.watch(comparison.a, comparison.b, *self._opened)
        self.lists.show_tree(aligned.roots)
        self.lists.show_ranking(aligned.unranked)
        self._work.start(partial(measure_tree, aligned, tolerance), self._show_measured)
        self.running.watch()
        self._repaint.start()
        self.changed.emit()

    def _show_measured(self, measured: MeasuredTree) -> None:
        assert self.comparison is not None
        self.measured = True
        self._repaint.stop()
        self.save_button.setEnabled(True)
        self.header.show_result(self.comparison, measured.headline, measured.counts)
        self.map.show_changes(measured.changes)
        if measured.new_roots:
            self.lists.show_tree(measured.new_roots)
        self.lists.show_ranking(measured.ranking)
        self.set_filter(self.query)
        if self.lists.current:
            self.map.select(self.lists.current.pair)
        elif measured.ranking.rows and not self.query and not self.header.counts.current:
            self.lists.reveal(measured.ranking.rows[0].path)
        self.changed.emit()
        if self._report_wanted:
            self.save_report()

    def _failed(self, error: CheckpointError) -> None:
        self._repaint.stop()
        self.header.show_state(tr("The comparison did not finish"))
        self._cards.setVisible(self.comparison is not None)
        self._nothing.setVisible(self.comparison is None)
        answers = remedy_buttons(str(error), self._answer, _PICKS)
        self.banner.tell(str(error), "error", *answers or [controls.button(tr("Try again"), self.reload)])

    def _answer(self, remedy: Remedy) -> None:
        self._pick(_PICKS.index(remedy.option), str(remedy.value))

    def _show_cancelled(self) -> None:
        self._repaint.stop()
        self.header.show_state(
            tr("The comparison did not finish"), tr("A module's figures may cover only a part of it.")
        )

    def _show_outdated(self, change: str) -> None:
        message = text.printable(tr("This comparison is out of date: {change}", change=change))
        self.outdated.tell(message, "warning", controls.button(tr("Compare again"), self.reload))

    def _inspect(self, node: DiffNode | None) -> None:
        self.pair.show_node(node)
        self.map.select(node.pair if node else None)
