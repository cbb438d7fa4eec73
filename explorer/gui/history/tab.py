"""A run's folder: its checkpoints by step, and how rates, metrics and layers moved. It follows a live run."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QComboBox

from explorer.analysis.history import scans
from explorer.analysis.history.listing import Saved, latest, list_run
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CheckpointError
from explorer.core.paths import Location
from explorer.core.progress import Progress
from explorer.gui import settings
from explorer.gui.plots.lazy_plots import PlotPlace, preload
from explorer.gui.tasks import watcher
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls
from explorer.gui.widgets.running import RunningBar
from explorer.gui.widgets.tab import Side, Tab
from explorer.gui.widgets.tables import Column, Table

if TYPE_CHECKING:
    from explorer.gui.plots.lines import LinesPlot

_DRAW_MILLISECONDS = 400
_STYLES = [
    (tint, style, symbol)
    for style in ("line", "dashed")
    for tint, symbol in (("blue", "o"), ("orange", "s"), ("green", "t"))
]


class HistoryTab(Tab):
    path: Path
    open_wanted = Signal(Path)
    compare_wanted = Signal(Side, Side)

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.path, self.name, self.description = folder, f"{folder.name}/", str(folder)
        self.run: list[Saved] = []
        # Both by `Saved.key`, so that a checkpoint is read once however often the folder is listed.
        self._faults: dict[tuple[Any, ...], scans.Soundness] = {}
        self._drifts: dict[tuple[Any, ...], dict[str, float]] = {}
        self.banner, self._not_listed = controls.Banner(), controls.Banner()
        self.verdict = controls.Label("Listing…", bold=True, wrap=True)
        self.table: Table[Saved] = Table("Checkpoints", [])
        self.table.setSelectionMode(Table.SelectionMode.MultiSelection)
        self.compare = controls.button("Compare", self._compare, primary=True)
        self.open = controls.button("Open", lambda: self._open(self.table.chosen()[-1]))
        self.which_metric, self.which_layer = (
            controls.configured(QComboBox(), accessibleName=name) for name in ("Metric", "Layer")
        )
        self.rates, self.metrics, self.drift = (
            self._place(*names)
            for names in (
                ("Rates", "lr by step"),
                ("Metrics", "By step"),
                ("Drift", "‖now − first‖ / ‖first‖"),
            )
        )
        self._listing, self._scanning = Latest(self, self._show_not_listed), Latest(self, self.banner.error)
        self.running = RunningBar(self._scanning, "Reading weights", self._scan_next)
        self._lay_out()

        self.table.selected.connect(self._follow_selection)
        self.table.doubleClicked.connect(lambda index: self._open(self.table.rows[index.row()]))
        for box in (self.which_metric, self.which_layer):
            box.activated.connect(self._draw)
        self._drawn: dict[PlotPlace[LinesPlot], object] = {}
        self._drawing = QTimer(self, singleShot=True)
        self._drawing.timeout.connect(self._draw)
        self._poll = QTimer(self, interval=watcher.POLL_MILLISECONDS)
        self._poll.timeout.connect(
            lambda: self.reload() if self.isVisible() and not self._listing.progress else None
        )
        self._poll.start()
        self._follow_selection()
        self.reload()

    @staticmethod
    def _place(name: str, hint: str) -> "PlotPlace[LinesPlot]":
        return PlotPlace(lambda: preload("lines").LinesPlot(name, hint))

    def _lay_out(self) -> None:
        panes = []
        for title, box, place in (
            ("Learning rate", None, self.rates),
            ("Metric", self.which_metric, self.metrics),
            ("Drift", self.which_layer, self.drift),
        ):
            heading = controls.Label(title, bold=True)
            heading.setMinimumHeight(self.which_metric.sizeHint().height())
            if box:
                box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
            panes.append(
                controls.panel(controls.row(heading, (box, 1) if box else None), (place, 1), margin=2)
            )
        plots = controls.splitter("history-plots", *zip(panes, (28, 28, 44), strict=True))
        self._metrics_pane = panes[1]
        hint = controls.Label(
            "Click two checkpoints to compare them; double-click one to open it.", tone="muted"
        )
        tools = controls.row(hint, None, (self.running, 1), self.open, self.compare)
        splitter = controls.splitter(
            "history", (controls.panel((self.table, 1), tools), 48), (plots, 52), vertical=True
        )
        controls.column(self._not_listed, self.banner, self.verdict, (splitter, 1), on=self, margin=8)

    @property
    def busy(self) -> bool:
        return self._scanning.progress is not None or self._drawing.isActive()

    @property
    def inputs(self) -> list[Checkpoint | Location]:
        return [path for saved in self.run for path in saved.files]

    def _show_not_listed(self, error: CheckpointError) -> None:
        self._not_listed.error(error)
        self._scanning.cancel()
        self.run = []
        self._show_table()
        self.verdict.setText("The folder could not be listed.")

    def reload(self) -> None:
        folder = self.path
        self._listing.start(lambda progress: list_run(folder, progress), self._show_run)

    def set_filter(self, query: str) -> None:
        super().set_filter(query)
        self._show_table()

    def _show_run(self, run: list[Saved]) -> None:
        if self.ready and run == self.run and self._not_listed.isHidden():
            return
        self._not_listed.hide()
        self.banner.hide()
        first = (scans.first_readable(self.run), scans.first_readable(run))
        if first[0] != first[1]:
            self._drifts, self._faults = {}, {}
        self.run, self.ready = run, True
        settings.add_recent(self.path)
        self._show_table()
        self._scan_next()
        self.changed.emit()

    def _scan_next(self) -> None:
        """One checkpoint at a time: first which is sound, then the drift of each."""
        unchecked, first = scans.sound_or_next(self.run, self._faults)[1], scans.first_readable(self.run)
        unmeasured = (
            next((saved for saved in self.run if saved.key not in self._drifts), None) if first else None
        )
        faults, drifts = self._faults, self._drifts

        def work(progress: Progress) -> None:
            preload("lines")
            if unchecked:
                faults[unchecked.key] = scans.soundness_of(unchecked, first, progress)
            elif first and unmeasured:
                drifts[unmeasured.key] = scans.drift(first, unmeasured, progress)

        def done(_: None) -> None:
            if unchecked:
                self._show_table()
            if not self._drawing.isActive():
                self._drawing.start(_DRAW_MILLISECONDS if unmeasured and drifts else 0)
            if unchecked or unmeasured:
                self._scan_next()

        self._scanning.start(work, done)
        self.running.watch()

    def _fault(self, saved: Saved) -> str | None:
        return saved.problem or self._faults.get(saved.key, scans.Soundness()).fault

    def _unread(self, saved: Saved) -> list[str]:
        return [one.name for one in self._faults.get(saved.key, scans.Soundness()).unread]

    def _soundness(self, sound: Saved) -> str:
        if unread := self._unread(sound):
            return f"sound as far as it was read. Not read: {text.some(unread, 2)}"
        return "sound"

    def _remarks(self) -> dict[tuple[Any, ...], str]:
        last, sound, remarks = latest(self.run), scans.sound_or_next(self.run, self._faults)[0], {}
        for saved in self.run:
            fault = self._fault(saved)
            marks = [
                "▶ auto-resume takes this" * (saved is last),
                ("○ partly read" if self._unread(saved) else "✔ sound") * (saved is sound),
                f"✖ {fault}" * bool(fault),
            ]
            remarks[saved.key] = "   " + "   ".join(filter(None, marks))
        return remarks

    def _files(self, saved: Saved) -> str:
        return " + ".join(path.relative_to(self.path).as_posix() for path in saved.files)

    def _show_table(self) -> None:
        remarks = self._remarks()
        names = list({name: None for saved in self.run for name in saved.metrics})

        def figure(value: float | None) -> str:
            return "" if value is None else text.number(value, 4)

        def metric_column(name: str) -> Column:
            return Column(text.printable(name), lambda saved: figure(saved.metrics.get(name)), 11, right=True)

        columns = [
            Column("Step", lambda saved: "–" if saved.step is None else f"{saved.step:,}", 9, right=True),
            Column("Files", self._files),
            Column("Size", lambda saved: text.size(saved.size), 8, right=True),
            Column("lr", lambda saved: figure(saved.lr), 9, right=True),
            *map(metric_column, names[:3]),
            Column(
                "",
                lambda saved: remarks[saved.key],
                prose=True,
                mark=lambda saved: (
                    "error" if self._fault(saved) else "orange" if self._unread(saved) else "green"
                ),
            ),
        ]
        chosen = {saved.path for saved in self.table.chosen()}
        rows = [saved for saved in self.run if self.query.lower() in self._files(saved).lower()]
        self.table.show_rows(rows, columns, keep=True)
        self.table.select_ranges([(at, at) for at, saved in enumerate(rows) if saved.path in chosen])
        self.verdict.setText(text.printable(self._verdict()))

    def _verdict(self) -> str:
        last, (sound, unchecked) = latest(self.run), scans.sound_or_next(self.run, self._faults)
        if last is None:
            return "There are no checkpoints here yet. They will appear as training writes them."
        said = f"{text.counted(len(self.run), 'checkpoint')}. Auto-resume would take {last.path.name}"
        if sound is last or unchecked is last:
            return said + (f", which is {self._soundness(sound)}." if sound else ".")
        said += ", which is not sound."
        if sound and self._unread(sound):
            return f"{said} {sound.path.name} is {self._soundness(sound)}."
        return f"{said} The latest that is sound is {sound.path.name}." if sound else said

    def _draw(self) -> None:
        run = [saved for saved in self.run if saved.step is not None] or self.run
        drifts = [self._drifts.get(saved.key, {}) for saved in run]
        last = next((drift for drift in reversed(drifts) if drift), {})
        _offer(self.which_metric, list({name: None for saved in run for name in saved.metrics}))
        self._metrics_pane.setVisible(bool(self.which_metric.count()))
        _offer(self.which_layer, ["The layers that moved most", *last] * bool(last))
        layers = (
            [self.which_layer.currentData()]
            if self.which_layer.currentIndex() > 0
            else sorted(last, key=lambda name: -last[name])[: len(_STYLES)]
        )
        curves: dict[PlotPlace[LinesPlot], dict[str, list[float | None]]] = {
            self.rates: {"lr": [saved.lr for saved in run]},
            self.metrics: {
                self.which_metric.currentText(): [
                    saved.metrics.get(self.which_metric.currentData()) for saved in run
                ]
            },
            self.drift: {name: [drift.get(name) for drift in drifts] for name in layers},
        }
        steps = [at if saved.step is None else saved.step for at, saved in enumerate(run)]
        lacks = ("No learning rate was found.", "No metrics were found.", "No weights to compare yet.")
        for (place, values), lack in zip(curves.items(), lacks, strict=True):
            if self._drawn.get(place) == (values, steps):
                continue
            self._drawn[place] = values, steps
            if any(value is not None for own in values.values() for value in own):
                series = [
                    preload("lines").Series(name, own, *style)
                    for (name, own), style in zip(values.items(), _STYLES, strict=False)
                ]
                place.plot().show_series(series, steps)
                # One plot at a time, so that the window answers in between.
                self._drawing.start(1)
                return
            place.say(lack)

    def _follow_selection(self) -> None:
        chosen, current = self.table.chosen(), self.table.current()
        if len(chosen) > 2:  # a third click starts a new pair
            self.table.select_ranges(
                [(at, at) for at, saved in enumerate(self.table.rows) if saved is current]
            )
            return
        self.compare.setEnabled(len(chosen) == 2)
        self.open.setEnabled(bool(chosen))

    def _open(self, saved: Saved) -> None:
        self.open_wanted.emit(saved.path)

    def _compare(self) -> None:
        self.compare_wanted.emit(
            *(Side(next(iter(saved.weights), saved.path)) for saved in self.table.chosen())
        )


def _offer(box: QComboBox, names: list[str]) -> None:
    if names != [box.itemData(number) for number in range(box.count())]:
        chosen = box.currentData()
        box.clear()
        for name in names:
            box.addItem(text.printable(name), name)
        box.setCurrentIndex(max(box.findData(chosen), 0))
    box.setVisible(bool(names))
