"""A run's folder: its checkpoints by step, above the charts. It follows a run that is still going."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QTimer, Signal

from explorer.analysis.history.listing import NO_RUN, Run, list_run
from explorer.analysis.history.saved import SavedCheckpoint
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CheckpointError
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.core.progress import Progress
from explorer.documents.comparison import ComparisonInput
from explorer.documents.run_history import RunHistory
from explorer.gui import settings
from explorer.gui.history import verdict
from explorer.gui.history.charts import RunCharts
from explorer.gui.history.table import RunTable
from explorer.gui.plots.lazy_plots import preload
from explorer.gui.tab import Tab
from explorer.gui.tasks import watcher
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls, labels, layouts
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.running import RunningBar

# While drifts come in, the charts are drawn no more often than this.
_DRAW_MILLISECONDS = 400


class HistoryTab(Tab):
    open_wanted = Signal(Path)
    compare_wanted = Signal(ComparisonInput, ComparisonInput)

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.name = f"{folder.name}/"
        self.description = str(folder)
        self.run = RunHistory()
        self.banner = Banner()
        self._not_listed = Banner()
        self.verdict = labels.Label(tr("Listing…"), bold=True, wrap=True)
        self.rule = labels.Label(tone="muted", wrap=True)
        self.table = RunTable(folder)
        self.charts = RunCharts(self.run)
        self._compare_button = controls.button(tr("Compare"), self._compare, primary=True)
        self._open_button = controls.button(tr("Open"), lambda: self._open(self.table.chosen()[-1]))
        self._listing = Latest(self, self._show_not_listed)
        self._reading = Latest(self, self.banner.error)
        self.running = RunningBar(self._reading, tr("Reading weights"), self._read_next)
        self._lay_out()

        self.table.selected.connect(self._follow_selection)
        self.table.doubleClicked.connect(lambda index: self._open(self.table.rows[index.row()]))
        poll = QTimer(self, interval=watcher.POLL_MILLISECONDS)
        poll.timeout.connect(self._poll)
        poll.start()
        self._follow_selection()
        self.reload()

    def _lay_out(self) -> None:
        hint = labels.Label(
            tr("Click two checkpoints to compare them; double-click one to open it."), tone="muted"
        )
        tools = layouts.row(hint, None, (self.running, 1), self._open_button, self._compare_button)
        above = layouts.panel((self.table, 1), tools)
        splitter = layouts.splitter("history", (above, 48), (self.charts, 52), vertical=True)
        layouts.column(
            self._not_listed, self.banner, self.verdict, self.rule, (splitter, 1), on=self, margin=8
        )

    @property
    def busy(self) -> bool:
        return self._reading.progress is not None or self.charts.busy

    @property
    def inputs(self) -> list[Checkpoint | Location]:
        return [path for saved in self.run.checkpoints for path in saved.files]

    def reload(self) -> None:
        self._listing.start(partial(list_run, self.folder), self._show_listing)

    def set_filter(self, query: str) -> None:
        super().set_filter(query)
        self._show_run()

    def _poll(self) -> None:
        if self.isVisible() and not self._listing.progress:
            self.reload()

    def _show_listing(self, listed: Run) -> None:
        if self.ready and listed == self.run.listed and self._not_listed.isHidden():
            return
        self._not_listed.hide()
        self.banner.hide()
        self.run.update(listed)
        self.ready = True
        settings.add_recent(self.folder)
        self._show_run()
        self._read_next()
        self.changed.emit()

    def _show_not_listed(self, error: CheckpointError) -> None:
        self._not_listed.error(error)
        self._reading.cancel()
        self.run.update(NO_RUN)
        self._show_run()
        self.verdict.setText(tr("The folder could not be listed."))

    def _show_run(self) -> None:
        self.table.show_run(self.run, self.query)
        self.verdict.setText(labels.one_line(verdict.headline(self.run)))
        self.rule.setText(self.run.listed.choice.rule if self.run.checkpoints else "")

    def _read_next(self) -> None:
        """Goes on, one checkpoint at a time, until nothing is left to read."""
        is_check = self.run.next_to_check is not None
        reading = self.run.next_reading()

        def work(progress: Progress) -> None:
            preload("lines")
            if reading:
                reading(progress)

        def done(_: None) -> None:
            if is_check:
                self._show_run()
            self.charts.draw_within(_DRAW_MILLISECONDS if reading and self.run.has_drifts else 0)
            if reading:
                self._read_next()

        self._reading.start(work, done)
        self.running.watch()

    def _follow_selection(self) -> None:
        count = len(self.table.chosen())
        self._compare_button.setEnabled(count == 2)
        self._open_button.setEnabled(count > 0)

    def _open(self, saved: SavedCheckpoint) -> None:
        self.open_wanted.emit(saved.path)

    def _compare(self) -> None:
        paths = [saved.weights[0] if saved.weights else saved.path for saved in self.table.chosen()]
        self.compare_wanted.emit(*map(ComparisonInput, paths))
