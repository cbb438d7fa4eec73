"""Shows the structure at once, and fills in the distances as they are measured."""

from functools import partial

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QHBoxLayout, QPushButton

from explorer.analysis.diff.comparison import Comparison
from explorer.analysis.diff.distance import Tolerance
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CheckpointError
from explorer.core.messages import tr, tr_count
from explorer.core.paths import Location
from explorer.documents.comparison import ComparisonInput
from explorer.documents.rows import opened_far_enough, text_filter
from explorer.gui.checkpoint.inspector.pictures import Pictures
from explorer.gui.compare import headings, report
from explorer.gui.compare.chart import ChangeChart
from explorer.gui.compare.columns import COLUMNS
from explorer.gui.compare.filters import StatusFilter, ToleranceField
from explorer.gui.compare.measuring import AlignedTree, MeasuredTree, align_inputs, measure_tree
from explorer.gui.compare.outline import VALUES, DiffNode, first_tensor_in
from explorer.gui.tab import Tab
from explorer.gui.tasks import memory
from explorer.gui.tasks.background import Latest
from explorer.gui.tasks.watcher import FileWatcher
from explorer.gui.widgets import controls, labels, layouts
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.fields import enter_typed
from explorer.gui.widgets.running import RunningBar
from explorer.gui.widgets.tree_view import TreeView

_REPAINT_MILLISECONDS = 150
_ROWS_AT_FIRST = 24


class CompareTab(Tab):
    def __init__(self, a: ComparisonInput, b: ComparisonInput) -> None:
        super().__init__()
        self._a, self._b = a, b
        self.comparison: Comparison | None = None
        self.measured = self._report_wanted = False
        self.banner, self.outdated = Banner(), Banner()
        self.titles = labels.Label(tone="muted", wrap=True)
        self.summary = labels.Label(wrap=True, bold=True)
        self.obstacles, self.unread = Banner(), Banner()
        self.status = StatusFilter()
        self.atol, self.rtol = ToleranceField("atol"), ToleranceField("rtol")
        self.save_button = controls.button(tr("Save report…"), self.save_report)
        self.tree: TreeView[DiffNode] = TreeView(tr("Differences"), COLUMNS)
        self.tree.detail = lambda node: node.remark
        self.selected = labels.ElidedLabel(bold=True)
        self.selected.elide = Qt.TextElideMode.ElideMiddle
        self.pictures = Pictures(comparing=True)
        self.chart = ChangeChart()
        self._watcher = FileWatcher(self)
        self._work, self._reporting = Latest(self, self._failed), Latest(self, self.banner.error)
        self.running = RunningBar(self._work, tr("Comparing"), self.reload)
        self._repaint = QTimer(self, interval=_REPAINT_MILLISECONDS)
        self._lay_out()

        for field in (self.atol, self.rtol):
            field.entered.connect(lambda: self.reload())
            field.refused.connect(lambda problem: self.banner.tell(problem, "error"))
        self.running.cancelled.connect(self._show_cancelled)
        self._repaint.timeout.connect(self.tree.viewport().update)
        self.status.currentIndexChanged.connect(lambda: self.set_filter(self.query))
        self.tree.current_changed.connect(self._inspect)
        self.chart.clicked.connect(self._show_module)
        self.pictures.failed.connect(self.banner.error)
        self._watcher.changed.connect(self._show_outdated)
        self.reload()

    def _lay_out(self) -> None:
        pictures = layouts.panel(self.selected, (self.pictures, 1))
        right = layouts.splitter("compare-pictures", (pictures, 62), (self.chart, 38), vertical=True)
        splitter = layouts.splitter("compare", (self.tree, 52), (right, 48))
        above = (self.banner, self.outdated, self.titles, self.summary, self.obstacles, self.unread)
        layouts.column(*above, self._tools(), (splitter, 1), on=self, margin=8)

    def _tools(self) -> QHBoxLayout:
        return layouts.row(
            self.status,
            self._step_button(tr("Previous"), tr("Previous difference"), "Shift+F3", -1),
            self._step_button(tr("Next"), tr("Next difference"), "F3", 1),
            labels.Label("atol"),
            self.atol,
            labels.Label("rtol"),
            self.rtol,
            (self.running, 1),
            None,
            controls.button(tr("Swap A and B"), self.swap),
            self.save_button,
        )

    def _step_button(self, title: str, hint: str, keys: str, by: int) -> QPushButton:
        """It reaches differences inside closed branches too."""
        button = controls.button(title, lambda: self.tree.step_to(lambda node: node.differs, by))
        button.setShortcut(keys)
        button.setToolTip(f"{hint} ({keys})")
        return button

    @property
    def inputs(self) -> list[Checkpoint | Location]:
        opened = (self.comparison.a, self.comparison.b) if self.comparison else ()
        return [self._a.path, self._b.path, *opened]

    def set_filter(self, query: str) -> None:
        super().set_filter(query)
        self.tree.set_filter(self.status.narrowed(text_filter(query)))

    def other_tab_changed(self) -> None:
        for one in (self._a, self._b):
            if one.outdated:
                self._show_outdated(tr("{file} has been edited or reloaded in its tab.", file=one.path.name))
                return

    def dispose(self) -> None:
        self._forget()
        super().dispose()

    def swap(self) -> None:
        if enter_typed(self):
            self._forget()
            self._a, self._b = self._b, self._a
            self.reload()

    def reload(self) -> None:
        if not enter_typed(self):
            return
        self._forget()
        a, b = self._a, self._b = self._a.renewed(), self._b.renewed()
        self.name, self.description = f"{a.title} ↔ {b.title}", f"A: {a.path}\nB: {b.path}"
        self.measured = False
        self.save_button.setEnabled(False)
        self.summary.setText(tr("Opening…"))
        self.chart.show_waiting()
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
        if self.comparison:
            for one, opened in ((self._a, self.comparison.a), (self._b, self.comparison.b)):
                if one.checkpoint is None:
                    memory.expect_freed(opened)
        memory.release(self.comparison)
        self.comparison, self._report_wanted = None, False
        self._work.cancel()
        self._watcher.watch()
        self.tree.clear()
        self._inspect(None)
        for banner in (self.banner, self.outdated, self.obstacles, self.unread):
            banner.hide()

    def _show_aligned(self, tolerance: Tolerance, aligned: AlignedTree) -> None:
        comparison = self.comparison = aligned.comparison
        self.ready = True
        self.titles.setText(headings.titles(comparison))
        self.summary.setText(
            tr_count("Comparing {count:,} tensor…", "Comparing {count:,} tensors…", len(comparison.pairs))
        )
        self.obstacles.tell(headings.obstacles(comparison), "warning")
        self._watcher.watch(comparison.a, comparison.b)
        self._show_tree(aligned.roots)
        self._work.start(partial(measure_tree, aligned, tolerance), self._show_measured)
        self.running.watch()
        self._repaint.start()
        self.changed.emit()

    def _show_tree(self, roots: list[DiffNode]) -> None:
        opened = opened_far_enough(roots[:1], lambda node: bool(node.children), _ROWS_AT_FIRST)
        self.tree.show_tree(roots, opened | {VALUES} | {node.path for node in roots[:1]})

    def _show_measured(self, measured: MeasuredTree) -> None:
        assert self.comparison is not None
        if measured.new_roots:
            self._show_tree(measured.new_roots)
        self.unread.tell(headings.not_compared(self.comparison), "note")
        self.measured = True
        self._repaint.stop()
        self.save_button.setEnabled(True)
        self.summary.setText(measured.headline)
        self.chart.show_changes(measured.changes)
        user_has_chosen = self.tree.current() is not None or self.query
        self.tree.arrange(None if user_has_chosen else measured.first_difference)
        if self._report_wanted:
            self.save_report()

    def _failed(self, error: CheckpointError) -> None:
        self._repaint.stop()
        self.summary.setText("")
        self.banner.tell(str(error), "error", controls.button(tr("Try again"), self.reload))

    def _show_cancelled(self) -> None:
        self._repaint.stop()
        self.summary.setText(
            tr("The comparison did not finish. A module's figures may cover only a part of it.")
        )

    def _show_outdated(self, change: str) -> None:
        message = text.printable(tr("This comparison is out of date: {change}", change=change))
        self.outdated.tell(message, "warning", controls.button(tr("Compare again"), self.reload))

    def _show_module(self, path: str) -> None:
        if node := first_tensor_in(self.tree.roots, path):
            self.tree.reveal(node.path)

    def _inspect(self, node: DiffNode | None) -> None:
        self.selected.setText(text.printable(f"{node.shown_path}   {node.remark}") if node else "")
        if node is None or node.pair is None:
            self.pictures.show_nothing(tr("Select a tensor to see A, B and B − A."))
        elif node.pair.b is None:
            self.pictures.show_nothing(tr("Only A has this tensor."))
        elif node.pair.a is None:
            self.pictures.show_nothing(tr("Only B has this tensor."))
        else:
            self.pictures.show_tensors(*node.pair.both)
