"""Shows the structure at once, and fills in the figures as they are computed."""

import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QComboBox

from explorer.analysis.diff import words
from explorer.analysis.diff.align import align, measure
from explorer.analysis.diff.figures import Tolerance
from explorer.analysis.diff.pairs import STATUSES, Comparison
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CheckpointError
from explorer.core.paths import Location
from explorer.core.progress import Progress
from explorer.core.strict_json import strict_json
from explorer.core.tree import join
from explorer.documents.rows import descendants, opened_far_enough, text_filter
from explorer.gui.checkpoint.inspector.pictures import Pictures
from explorer.gui.compare.columns import COLUMNS
from explorer.gui.compare.outline import VALUES, DiffNode, outline, roll_up, with_status, with_values
from explorer.gui.plots.lazy_plots import PlotPlace, preload
from explorer.gui.tasks import memory
from explorer.gui.tasks.background import Latest
from explorer.gui.tasks.watcher import FileWatcher
from explorer.gui.widgets import controls, dialogs
from explorer.gui.widgets.fields import Field, enter_typed
from explorer.gui.widgets.output_names import beside
from explorer.gui.widgets.running import RunningBar
from explorer.gui.widgets.saving import save_now
from explorer.gui.widgets.tab import Side, Tab, expect_freed
from explorer.gui.widgets.tree_view import TreeView
from explorer.output.plan import plan_bytes
from explorer.training.typed import rate

if TYPE_CHECKING:
    from explorer.gui.plots.lines import LinesPlot, Series

_REFRESH_SECONDS = 0.25


class _Measured(NamedTuple):
    summary: str
    # The tree anew, if the files beside the two added values to it.
    roots: list[DiffNode] | None
    layers: list[words.Layer]
    series: "list[Series]"
    first: str | None


class CompareTab(Tab):
    def __init__(self, a: Side, b: Side) -> None:
        super().__init__()
        self._sides = (a, b)
        self.comparison: Comparison | None = None
        self.measured = self._report_wanted = False
        self._tolerances = {"atol": 0.0, "rtol": 0.0}
        self._layers: list[words.Layer] = []
        self.banner, self.outdated = controls.Banner(), controls.Banner()
        self._watcher = FileWatcher(self)
        self.titles = controls.Label(tone="muted", wrap=True)
        self.summary = controls.Label(wrap=True, bold=True)
        self.obstacles, self.unread = controls.Banner(), controls.Banner()
        self.status = controls.configured(QComboBox(), accessibleName="Status to show")
        for status in ("", "different", *STATUSES):
            self.status.addItem(status.capitalize() or "Show all", status)
        self.atol, self.rtol = self._tolerance_field("atol"), self._tolerance_field("rtol")
        self.tree: TreeView[DiffNode] = TreeView("Differences", COLUMNS)
        self.tree.detail = lambda node: node.remark
        self.chart: PlotPlace[LinesPlot] = PlotPlace(self._make_chart)
        self.selected = controls.ElidedLabel(bold=True)
        self.selected.elide = Qt.TextElideMode.ElideMiddle
        self.pictures = Pictures(comparing=True)
        self._work, self._reporting = Latest(self, self._failed), Latest(self, self.banner.error)
        self.running = RunningBar(self._work, "Comparing", self.reload)
        self.running.cancelled.connect(self._show_cancelled)
        self._repaint = QTimer(self, interval=150)
        self._lay_out()

        self._repaint.timeout.connect(self.tree.viewport().update)
        self.status.currentIndexChanged.connect(lambda: self.set_filter(self.query))
        self.tree.current_changed.connect(self._inspect)
        self.pictures.failed.connect(self.banner.error)
        self._watcher.changed.connect(self._show_outdated)
        self.reload()

    def _lay_out(self) -> None:
        steps = [
            controls.button(title, partial(self.step, by)) for title, by in (("Previous", -1), ("Next", 1))
        ]
        for step, keys in zip(steps, ("Shift+F3", "F3"), strict=True):
            step.setShortcut(keys)
            step.setToolTip(f"{step.text()} difference ({keys})")
        self.save_button = controls.button("Save report…", self.save_report)
        tolerances = (controls.Label("atol"), self.atol, controls.Label("rtol"), self.rtol)
        tools = controls.row(
            self.status,
            *steps,
            *tolerances,
            (self.running, 1),
            None,
            controls.button("Swap A and B", self.swap),
            self.save_button,
        )
        pictures = controls.panel(self.selected, (self.pictures, 1))
        right = controls.splitter("compare-pictures", (pictures, 62), (self.chart, 38), vertical=True)
        splitter = controls.splitter("compare", (self.tree, 52), (right, 48))
        controls.column(
            self.banner,
            self.outdated,
            self.titles,
            self.summary,
            self.obstacles,
            self.unread,
            tools,
            (splitter, 1),
            on=self,
            margin=8,
        )

    def _tolerance_field(self, name: str) -> Field:
        def parsed(typed: str) -> float:
            return rate(typed.strip() or 0, name)

        def entered(typed: str) -> None:
            self._tolerances[name] = parsed(typed)
            self.reload()

        field = controls.configured(Field(parsed), accessibleName=name, placeholderText="0")
        field.setFixedWidth(self.fontMetrics().horizontalAdvance("0") * 8)
        field.setToolTip("An element counts as changed when |B − A| > atol + rtol × |A|.")
        field.refused.connect(lambda message: self.banner.tell(message, "error"))
        field.entered.connect(entered)
        return field

    def _make_chart(self) -> "LinesPlot":
        chart: LinesPlot = preload("lines").LinesPlot(
            "Change by layer", "Relative change by layer. Click a bar."
        )
        chart.clicked.connect(self._show_layer)
        return chart

    def swap(self) -> None:
        if enter_typed(self):
            self._forget()
            self._sides = self._sides[::-1]
            self.reload()

    @property
    def inputs(self) -> list[Checkpoint | Location]:
        opened = (self.comparison.a, self.comparison.b) if self.comparison else ()
        return [*(side.path for side in self._sides), *opened]

    def check_sides(self) -> None:
        if side := next((side for side in self._sides if side.outdated), None):
            self._show_outdated(f"{side.path.name} has been edited or reloaded in its tab.")

    def _show_outdated(self, change: str) -> None:
        message = text.printable(f"This comparison is out of date: {change}")
        self.outdated.tell(message, "warning", controls.button("Compare again", self.reload))

    def dispose(self) -> None:
        self._forget()
        super().dispose()

    def _forget(self) -> None:
        """No status of an earlier comparison may stay in view, nor any of its files open."""
        if self.comparison:
            for side, opened in zip(self._sides, (self.comparison.a, self.comparison.b), strict=True):
                if side.checkpoint is None:
                    expect_freed(opened)
        memory.release(self.comparison, self._layers)
        self.comparison, self._layers, self._report_wanted = None, [], False
        self._work.cancel()
        self._watcher.watch()
        self.tree.clear()
        self._inspect(None)
        for banner in (self.banner, self.outdated, self.obstacles, self.unread):
            banner.hide()

    def reload(self) -> None:
        if not enter_typed(self):
            return
        self._forget()
        a, b = self._sides = self._sides[0].renewed(), self._sides[1].renewed()
        self.name, self.measured = f"{a.title} ↔ {b.title}", False
        self.description = f"A: {a.path}\nB: {b.path}"
        self.save_button.setEnabled(False)
        self.summary.setText("Opening…")
        self.chart.say("The chart of change by layer appears when every tensor has been compared.")

        def work(progress: Progress) -> tuple[Comparison, list[DiffNode]]:
            comparison = align(a.open(progress), b.open(progress), a.pick, b.pick)
            return comparison, outline(comparison)

        self._work.start(work, self._show_structure)
        self.running.watch()
        self.changed.emit()

    def _failed(self, error: CheckpointError) -> None:
        self._repaint.stop()
        self.summary.setText("")
        self.banner.tell(str(error), "error", controls.button("Try again", self.reload))

    def _show_cancelled(self) -> None:
        self._repaint.stop()
        self.summary.setText("The comparison did not finish. A module's figures may cover only a part of it.")

    def _show_structure(self, result: tuple[Comparison, list[DiffNode]]) -> None:
        comparison, roots = result
        self.comparison, self.ready = comparison, True
        self.titles.setText(
            text.printable(
                "A  {}      B  {}      ".format(*comparison.titles) + " ".join(comparison.aligned)
            )[:600]
        )
        self.summary.setText(f"Comparing {text.counted(len(comparison.pairs), 'tensor')}…")
        self.obstacles.tell(
            text.printable("B would not load where A does. " + " ".join(comparison.obstacles[:3]))[:420]
            * bool(comparison.obstacles),
            "warning",
        )
        self._watcher.watch(comparison.a, comparison.b)
        self._show_tree(roots)
        tolerance = Tolerance(**self._tolerances)

        def work(progress: Progress) -> _Measured:
            values = len(comparison.values)
            measure(comparison, tolerance, progress, _now_and_then(lambda: roll_up(roots)))
            longer = with_values(roots, comparison) if len(comparison.values) > values else None
            roll_up(longer or roots)
            first = _first_to_show(longer or roots)
            return _Measured(words.summary(comparison), longer, *_chart(comparison), first)

        self._work.start(work, self._show_figures)
        self.running.watch()
        self._repaint.start()
        self.changed.emit()

    def _show_tree(self, roots: list[DiffNode]) -> None:
        opened = opened_far_enough(roots[:1], lambda node: bool(node.children), 24)
        self.tree.show_tree(roots, opened | {VALUES} | {node.path for node in roots[:1]})

    def _show_figures(self, result: _Measured) -> None:
        if result.roots:
            self._show_tree(result.roots)
        if self.comparison and (unread := self.comparison.unread):
            lines = [f"Not compared: {one.name}. {one.reason}" for one in unread[:3]]
            if len(unread) > 3:
                lines.append(f"The report lists {len(unread) - 3:,} more.")
            self.unread.tell("\n".join(text.printable(line)[:300] for line in lines), "note")
        self.measured, self._layers = True, result.layers
        self._repaint.stop()
        self.save_button.setEnabled(True)
        self.summary.setText(result.summary.replace(" -> ", " → ")[:420])
        if result.series:
            self.chart.plot().show_series(result.series, names=[one.name for one in self._layers], log=True)
        else:
            self.chart.say("No layer that both sides have changed by a finite amount.")
        self.tree.arrange(result.first if self.tree.current() is None and not self.query else None)
        if self._report_wanted:
            self.save_report()

    def _show_layer(self, number: int) -> None:
        layer = self._layers[number]
        start = join(layer.section, layer.name)
        inside = (
            node
            for node in descendants(self.tree.roots)
            if node.pair and (node.path == start or node.path.startswith(start + "."))
        )
        if node := next(inside, None):
            self.tree.reveal(node.path)

    def set_filter(self, query: str) -> None:
        super().set_filter(query)
        self.tree.set_filter(with_status(self.status.currentData(), text_filter(query)))

    def step(self, by: int) -> None:
        """To the next or previous difference, inside closed branches too."""
        self.tree.step_to(lambda node: node.differs, by)

    def _inspect(self, node: DiffNode | None) -> None:
        pair = node.pair if node else None
        tensors = [side.tensor for side in (pair.a, pair.b) if side] if pair else []
        self.selected.setText(
            text.printable(f"{node.path.strip(VALUES + './')}   {node.remark}") if node else ""
        )
        if len(tensors) == 2:
            self.pictures.show_tensors(*tensors)
        else:
            self.pictures.show_nothing(
                f"Only {'A' if pair.a else 'B'} has this tensor."
                if pair
                else "Select a tensor to see A, B and B − A."
            )

    def save_report(self) -> None:
        """A tolerance that was only typed starts the comparison again, and the report waits for that."""
        if not enter_typed(self):
            return
        self._report_wanted = not self.measured
        if self._report_wanted:
            return
        comparison = self.comparison
        assert comparison is not None
        kinds = "HTML report or JSON (*.html *.json)"
        if not (
            path := dialogs.choose_output(
                self, "Save report", beside(comparison.b.path, "_diff", ".html"), kinds
            )
        ):
            return
        self._reporting.start(
            lambda progress: _report(comparison, path, progress),
            lambda content: save_now(self, plan_bytes(content, path)),
        )


def _chart(comparison: Comparison) -> "tuple[list[words.Layer], list[Series]]":
    found = words.layers(comparison)
    layers = list({(layer.section, layer.name): layer for layer in found}.values())
    changes = {(layer.section, layer.name, layer.role): layer.figures.rel_l2 for layer in found}
    series = []
    for role, tint, style in (("parameter", "blue", "bars"), ("buffer", "orange", "points")):
        values = [changes.get((one.section, one.name, role)) or None for one in layers]
        if any(value and math.isfinite(value) for value in values):
            series.append(preload("lines").Series(f"{role}s", values, tint, style, "s"))
    return layers, series


def _first_to_show(roots: list[DiffNode]) -> str | None:
    """A changed parameter has pictures, so it goes before any other difference."""
    differing = [(node.path, node.pair) for node in descendants(roots) if node.differs and node.pair]
    pictured = (path for path, pair in differing if pair.comparable and pair.role == "parameter")
    return next(pictured, differing[0][0] if differing else None)


def _report(comparison: Comparison, path: Path, progress: Progress) -> bytes:
    from explorer.analysis.diff.html import report

    return (
        strict_json(words.as_document(comparison)).encode()
        if path.suffix.lower() == ".json"
        else report(comparison, progress)
    )


def _now_and_then(action: Callable[[], object]) -> Callable[[], None]:
    """Never takes more than a fifth of the time, however long `action` is."""
    due = time.monotonic() + _REFRESH_SECONDS

    def perhaps() -> None:
        nonlocal due
        if (started := time.monotonic()) > due:
            action()
            due = time.monotonic() + max(_REFRESH_SECONDS, 4 * (time.monotonic() - started))

    return perhaps
