"""A run's folder: its diagnosis, map, charts and checkpoints. It follows a run that is still going."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QTimer, Signal

from explorer.analysis.history.listing import NO_RUN, Run, list_run
from explorer.analysis.history.run_history import RunHistory
from explorer.analysis.history.saved import SavedCheckpoint
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CheckpointError
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.core.progress import Progress
from explorer.core.run_names import run_name
from explorer.documents.comparison import ComparisonInput
from explorer.documents.run_curves import Log, read_log
from explorer.gui import settings
from explorer.gui.history.charts import RunCharts
from explorer.gui.history.layer_map import LayerMap
from explorer.gui.history.table import RunTable
from explorer.gui.history.verdict import verdict_of
from explorer.gui.plots.lazy_plots import preload
from explorer.gui.tab import Tab
from explorer.gui.tasks import watcher
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls, labels, layouts
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.cards import Card, Headline
from explorer.gui.widgets.running import RunningBar
from explorer.gui.widgets.tokens import MARGIN, SMALL


class HistoryTab(Tab):
    open_wanted = Signal(Path)
    compare_wanted = Signal(ComparisonInput, ComparisonInput)
    # With the paths of the checkpoints.
    average_wanted = Signal(list)

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.name = f"{run_name(folder)}/"
        self.description = str(folder)
        self.run = RunHistory()
        self.banner = Banner()
        self._not_listed = Banner()
        self.headline = Headline(tr("Listing…"))
        self.rule = labels.ElidedLabel(tone="muted", scale=SMALL)
        self.map = LayerMap(self.run, self._diagnose)
        self.table = RunTable(folder)
        self.charts = RunCharts(self.run)
        self.resume = controls.button("", lambda: self._open(self.run.latest_sound))
        self._open_button = controls.button(tr("Open"), lambda: self._open(self.table.chosen()[-1]))
        self._compare_button = controls.button(tr("Compare"), self._compare)
        # TRANSLATORS: a button that averages the weights of the selected checkpoints.
        self._average_button = controls.button(
            tr("Average…"), lambda: self.average_wanted.emit(self.to_average())
        )
        self._listing = Latest(self, self._show_not_listed)
        self._reading = Latest(self, self.banner.error)
        self._logging = Latest(self, self.banner.error)
        self.running = RunningBar(self._reading, tr("Reading weights"), self._read_next)
        self._has_diagnosis = False
        self._lay_out()

        self.map.chosen.connect(self.table.choose)
        self.table.selected.connect(self._follow_selection)
        self.table.doubleClicked.connect(lambda index: self._open(self.table.rows[index.row()]))
        poll = QTimer(self, interval=watcher.POLL_MILLISECONDS)
        poll.timeout.connect(self._poll)
        poll.start()
        self._follow_selection()
        self.reload()

    def _lay_out(self) -> None:
        hint = labels.Label(tr("Ctrl+click two to compare, or several to average"), tone="muted", scale=SMALL)
        tools = layouts.row(hint, self._open_button, self._compare_button, self._average_button)
        self._listed = Card(tr("Checkpoints"), (self.table, 1), self.rule, beside=tools)
        left = layouts.splitter("history-map", (self.map, 55), (self._listed, 45), vertical=True)
        panes = layouts.splitter("history-charts", (left, 68), (self.charts, 32))
        top = layouts.row((self.headline, 1), self.resume, spacing=MARGIN)
        top.setAlignment(self.resume, Qt.AlignmentFlag.AlignTop)
        self.resume.hide()
        self.charts.hide()
        layouts.column(self._not_listed, self.banner, top, (panes, 1), self.running, on=self, spacing=MARGIN)

    @property
    def busy(self) -> bool:
        is_reading = self._reading.progress is not None or self._logging.progress is not None
        return is_reading or self.charts.busy or self.map.busy

    @property
    def inputs(self) -> list[Checkpoint | Location]:
        return [path for saved in self.run.checkpoints for path in saved.files]

    def reload(self) -> None:
        self._listing.start(partial(list_run, self.folder), self._show_listing)

    def set_filter(self, query: str) -> None:
        super().set_filter(query)
        self.table.show_run(self.run, query)

    def _poll(self) -> None:
        if self.isVisible() and not self._listing.progress:
            self.reload()

    def _show_listing(self, listed: Run) -> None:
        if self.ready and listed == self.run.listed and self._not_listed.isHidden():
            return
        self._not_listed.hide()
        self.banner.hide()
        self.run.update(listed)
        self.run.wants_diagnosis |= self.run.is_cheap and len(self.run.line) > 1
        self.ready = True
        settings.add_recent(self.folder)
        self._show_run()
        self._read_next()
        self._logging.start(partial(_log_for_charts, self.run.line), self.charts.show_log)
        self.changed.emit()

    def _show_not_listed(self, error: CheckpointError) -> None:
        self._not_listed.error(error)
        self._reading.cancel()
        self.run.update(NO_RUN)
        self._show_run()
        self.headline.tell(tr("The folder could not be listed."))

    def _show_run(self) -> None:
        run = self.run
        self.table.show_run(run, self.query)
        self._follow_selection()
        self._listed.setVisible(bool(run.checkpoints))
        self.rule.setText(run.listed.choice.rule if run.checkpoints else "")
        self.map.refresh()
        # While a new checkpoint is read, what was said of the others stands.
        if not (self._has_diagnosis and run.diagnosis is None and run.line):
            self.headline.tell(*verdict_of(run))
            self._show_resume(run.latest_sound)
            self.charts.redraw()
        if run.diagnosis and run.latest_sound and not self._has_diagnosis:
            self.table.scroll_to(run.latest_sound)
        self._has_diagnosis |= run.diagnosis is not None and run.next_to_check is None

    def _show_resume(self, sound: SavedCheckpoint | None) -> None:
        self.resume.setVisible(sound is not None)
        if sound:
            self.resume.setText(controls.literal(tr("Open {place} to resume", place=sound.place)))
            self.resume.setToolTip(labels.tip(str(sound.path)))
            # Until the run is diagnosed, that is the next thing to do.
            controls.set_look(self.resume, "primary", self.run.wants_diagnosis or len(self.run.line) < 2)

    def _diagnose(self) -> None:
        self.run.wants_diagnosis = True
        self._show_run()
        self._read_next()

    def _read_next(self) -> None:
        """Goes on, a few checkpoints at a time, until nothing is left to read."""
        if (reading := self.run.next_reading()) is None:
            self._reading.cancel()
            return

        def done(_: None) -> None:
            self._read_next()
            self._show_run()

        self._reading.start(reading, done)
        self.running.watch()

    def _follow_selection(self) -> None:
        count = len(self.table.chosen())
        self._open_button.setEnabled(count > 0)
        self._compare_button.setEnabled(count == 2)
        self._average_button.setEnabled(len(self.table.rows) > 1)

    def _open(self, saved: SavedCheckpoint | None) -> None:
        if saved:
            self.open_wanted.emit(saved.path)

    def to_average(self) -> list[Path]:
        """The selected checkpoints if there are several, or else the run as far as it is sound."""
        if len(chosen := self.table.chosen()) < 2:
            line, sound = self.run.line, self.run.latest_sound
            if sound not in line[:-1]:
                return [self.folder]
            chosen = line[: line.index(sound) + 1]
        return _weights_of(chosen)

    def _compare(self) -> None:
        self.compare_wanted.emit(*map(ComparisonInput, _weights_of(self.table.chosen())))


def _weights_of(checkpoints: list[SavedCheckpoint]) -> list[Path]:
    return [saved.weights[0] if saved.weights else saved.path for saved in checkpoints]


def _log_for_charts(line: list[SavedCheckpoint], progress: Progress) -> Log:
    preload("lines")
    return read_log(line)
