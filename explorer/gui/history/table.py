"""The table of a run's checkpoints, in which several can be chosen."""

from pathlib import Path

from explorer.analysis.history.metrics import metric_in_words, rates_in_words
from explorer.analysis.history.run_history import RunHistory
from explorer.analysis.history.saved import SavedCheckpoint
from explorer.core import text
from explorer.core.messages import tr
from explorer.gui.history import verdict
from explorer.gui.widgets.table_model import Column
from explorer.gui.widgets.tables import Table

_MAX_METRIC_COLUMNS = 2
# In widths of a digit.
_MAX_WIDTH = 30


class RunTable(Table[SavedCheckpoint]):
    def __init__(self, folder: Path) -> None:
        super().__init__(tr("Checkpoints"), [])
        self._folder = folder

    def show_run(self, run: RunHistory, query: str) -> None:
        """Shows the checkpoints whose file names hold `query`. Those that were chosen stay chosen."""
        chosen = {saved.path for saved in self.chosen()}
        rows = [saved for saved in run.checkpoints if query.lower() in self._files(saved).lower()]
        self.show_rows(rows, self._columns(run), keep=True)
        self.select_ranges([(at, at) for at, saved in enumerate(rows) if saved.path in chosen])

    def scroll_to(self, saved: SavedCheckpoint) -> int | None:
        """Returns its row, unless the filter hides it."""
        row = next((at for at, one in enumerate(self.rows) if one.path == saved.path), None)
        if row is not None:
            self.scrollTo(self.source.index(row, 0), Table.ScrollHint.PositionAtCenter)
        return row

    def choose(self, saved: SavedCheckpoint) -> None:
        if (row := self.scroll_to(saved)) is not None:
            self.select_ranges([(row, row)])

    def _columns(self, run: RunHistory) -> list[Column]:
        remarks = verdict.remarks(run)
        are_epochs = bool(run.line) and all(saved.counts_epochs for saved in run.line)
        columns = [
            Column(
                tr("Epoch") if are_epochs else tr("Step"),
                lambda saved: "–" if saved.step is None else f"{saved.step:,}",
            ),
            Column(tr("Files"), self._files),
            Column(tr("Size"), lambda saved: text.size(saved.size), right=True),
            Column("lr", lambda saved: rates_in_words(saved.lrs), right=True),
            *map(_metric_column, run.metric_names[:_MAX_METRIC_COLUMNS]),
        ]
        sized = (column._replace(width=self._width_of(column, run)) for column in columns)
        remark = Column(
            "", lambda saved: remarks[saved.key][0], prose=True, mark=lambda saved: remarks[saved.key][1]
        )
        return [*(column for column in sized if column.width), remark]

    def _width_of(self, column: Column, run: RunHistory) -> int:
        """In widths of a digit. A column that is empty throughout has none."""
        longest = max(map(column.text, run.checkpoints), key=len, default="")
        advance = self.fontMetrics().horizontalAdvance
        width = max(advance(longest), advance(column.title)) // advance("0") + 2
        return min(width, _MAX_WIDTH) if longest else 0

    def _files(self, saved: SavedCheckpoint) -> str:
        return " + ".join(path.relative_to(self._folder).as_posix() for path in saved.files)


def _metric_column(name: str) -> Column:
    def spelled(saved: SavedCheckpoint) -> str:
        return metric_in_words(saved.metrics[name]) if name in saved.metrics else ""

    return Column(text.printable(name), spelled, right=True)
