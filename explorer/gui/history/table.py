"""The table of a run's checkpoints, in which one or two can be chosen."""

from pathlib import Path

from explorer.analysis.history.saved import SavedCheckpoint
from explorer.core import text
from explorer.core.messages import tr
from explorer.documents.run_history import RunHistory, metric_names
from explorer.gui.history import verdict
from explorer.gui.widgets.tables import Column, Table

_MAX_METRIC_COLUMNS = 3
_DIGITS = 4


class RunTable(Table[SavedCheckpoint]):
    def __init__(self, folder: Path) -> None:
        super().__init__(tr("Checkpoints"), [])
        self._folder = folder
        self.setSelectionMode(Table.SelectionMode.MultiSelection)
        self.selected.connect(self._keep_to_a_pair)

    def show_run(self, run: RunHistory, query: str) -> None:
        """Shows the checkpoints whose file names hold `query`. Those that were chosen stay chosen."""
        chosen = {saved.path for saved in self.chosen()}
        rows = [saved for saved in run.checkpoints if query.lower() in self._files(saved).lower()]
        self.show_rows(rows, self._columns(run), keep=True)
        self.select_ranges([(at, at) for at, saved in enumerate(rows) if saved.path in chosen])

    def _columns(self, run: RunHistory) -> list[Column]:
        remarks = verdict.remarks(run)

        def colour(saved: SavedCheckpoint) -> str:
            if run.fault(saved):
                return "error"
            return "orange" if run.unread(saved) else "green"

        return [
            Column(tr("Step"), lambda saved: "–" if saved.step is None else f"{saved.step:,}", 9, right=True),
            Column(tr("Files"), self._files),
            Column(tr("Size"), lambda saved: text.size(saved.size), 8, right=True),
            Column("lr", lambda saved: _number(saved.lr), 9, right=True),
            *map(_metric_column, metric_names(run.checkpoints)[:_MAX_METRIC_COLUMNS]),
            Column("", lambda saved: remarks[saved.key], prose=True, mark=colour),
        ]

    def _files(self, saved: SavedCheckpoint) -> str:
        return " + ".join(path.relative_to(self._folder).as_posix() for path in saved.files)

    def _keep_to_a_pair(self) -> None:
        """A third click starts a new pair."""
        if len(self.chosen()) > 2:
            row = self.currentIndex().row()
            self.select_ranges([(row, row)] if row >= 0 else [])


def _metric_column(name: str) -> Column:
    return Column(text.printable(name), lambda saved: _number(saved.metrics.get(name)), 11, right=True)


def _number(value: float | None) -> str:
    return "" if value is None else text.number(value, _DIGITS)
