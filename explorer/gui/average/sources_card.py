"""The list of checkpoints to average: adds and removes them, and edits their weights."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QModelIndex, QSignalBlocker, Qt, QTimer, Signal
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QAbstractItemView, QLineEdit, QSpinBox

from explorer.core import text
from explorer.core.messages import joined, tr
from explorer.core.paths import Location
from explorer.documents.average_sources import Added, AverageSources, Row, open_entries
from explorer.gui.tasks import memory
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls, file_dialogs, labels, layouts
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.cards import Card
from explorer.gui.widgets.chips import Chip
from explorer.gui.widgets.running import RunningBar
from explorer.gui.widgets.table_model import Column
from explorer.gui.widgets.tables import Table
from explorer.gui.widgets.tokens import SMALL, TIGHT
from explorer.output.averaging.weights import parse_weight

_VISIBLE_ROWS = 5
_MAX_PROBLEMS = 3
_WEIGHT = 1


def _share_of(row: Row) -> str:
    if not row.is_taken:
        return tr("left out")
    return "" if row.share is None else f"{row.share:.1%}"


def _weight_of(row: Row) -> str | None:
    return text.number(row.entry.weight, digits=15) if row.is_taken else None


_COLUMNS = (
    Column(
        tr("Checkpoint"),
        lambda row: row.name,
        tooltip=lambda row: str(row.entry.save.path),
        mark=lambda row: None if row.is_taken else "muted",
    ),
    Column(
        # TRANSLATORS: how much a checkpoint counts in an average.
        tr("Weight"),
        lambda row: _weight_of(row) or "",
        width=9,
        right=True,
        mark=lambda row: "accent",
        typed=_weight_of,
        check=lambda row, typed: parse_weight(typed),
    ),
    Column(tr("Share"), _share_of, width=10, right=True),
)


class SourcesCard(Card):
    changed = Signal()

    def __init__(self) -> None:
        self.table: Table[Row] = Table(tr("Checkpoints to average"), _COLUMNS)
        self.last = controls.configured(QSpinBox(), minimum=2, keyboardTracking=False)
        self.last.setAccessibleName(tr("How many of the last checkpoints to take"))
        # TRANSLATORS: a field for a number of checkpoints follows.
        self._last_row = layouts.panel(
            layouts.row(labels.Label(tr("Take the last"), tone="muted"), self.last)
        )
        self._hint = labels.Label(tr("Click a weight to change it."), "muted", wrap=True, scale=SMALL)
        self.notice = Banner(stacked=True)
        self._remove = Chip(tr("Remove"), self._remove_chosen)
        add = Chip(tr("Add files…"), self.choose_files), Chip(tr("Add a run…"), self.choose_run)
        buttons = layouts.row(*add, self._remove, spacing=TIGHT)
        below = layouts.row((self._hint, 1), self._last_row)
        super().__init__(tr("Sources"), self.table, below, self.notice, beside=buttons)
        self.sources = AverageSources()
        # Named, and not yet opened.
        self._waiting: list[Location] = []
        self._opening = Latest(self, self._failed)
        self._running = RunningBar(self._opening, tr("Opening"))
        self.body.addWidget(self._running)
        self.table.setEditTriggers(
            QAbstractItemView.EditTrigger.EditKeyPressed | QAbstractItemView.EditTrigger.AnyKeyPressed
        )
        delete = controls.action(
            self.table, tr("Remove"), self._remove_chosen, QKeySequence.StandardKey.Delete
        )
        delete.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.table.clicked.connect(self._edit_weight)
        self.table.entered.connect(self._take_weight)
        self.table.refused.connect(lambda problem: self.notice.tell(problem, "error"))
        self.table.selected.connect(self._offer_removal)
        self.last.valueChanged.connect(lambda count: self._take(replace(self.sources, last=count)))
        self._running.cancelled.connect(partial(self._opened, Added([], [], [])))
        self._show()

    @property
    def is_opening(self) -> bool:
        return bool(self._waiting)

    def choose_files(self) -> None:
        file_dialogs.choose_files(self.window(), tr("Checkpoints to average"), self.add)

    def choose_run(self) -> None:
        file_dialogs.choose_folder(self.window(), tr("A run's folder"), lambda folder: self.add([folder]))

    def add(self, locations: Sequence[Location]) -> None:
        if locations:
            self._waiting += locations
            self._opening.start(
                partial(open_entries, tuple(self._waiting), self.sources.entries), self._opened
            )
            self._running.watch()
        self.changed.emit()

    def _failed(self, error: Exception) -> None:
        self._opened(Added([], [str(error)], []))

    def _opened(self, added: Added) -> None:
        self._waiting.clear()
        said = added.problems[:_MAX_PROBLEMS]
        if unsaid := len(added.problems) - len(said):
            said.append(tr("and {count:,} more", count=unsaid))
        message = joined("\n", said + added.notes)
        self.notice.tell(message, "warning" if said else "note", self.notice.dismiss_button())
        self._take(self.sources.with_entries(added.entries))
        self.table.scrollToBottom()

    def _edit_weight(self, index: QModelIndex) -> None:
        if index.column() == _WEIGHT and self.table.rows[index.row()].is_taken:
            self.table.edit(index)
            for field in self.table.findChildren(QLineEdit):
                field.selectAll()

    def _take_weight(self, row: Row, column: int, typed: str) -> None:
        self.notice.hide()
        self.sources = self.sources.with_weight(row.entry, parse_weight(typed))
        self.changed.emit()
        QTimer.singleShot(0, self, self._show)

    def _remove_chosen(self) -> None:
        self._take(self.sources.without([row.entry for row in self.table.chosen()]))
        self.table.clearSelection()

    def _offer_removal(self) -> None:
        self._remove.setEnabled(bool(self.table.chosen()))

    def _take(self, sources: AverageSources) -> None:
        memory.release(self.sources)
        self.sources = sources
        self._show()
        self.changed.emit()

    def _show(self) -> None:
        rows, table = self.sources.rows, self.table
        table.show_rows(rows, keep=True)
        height = min(len(rows), _VISIBLE_ROWS) * table.verticalHeader().defaultSectionSize()
        table.setFixedHeight(height + table.horizontalHeader().sizeHint().height() + 2 * table.frameWidth())
        for widget in (table, self._hint, self._remove):
            widget.setVisible(bool(rows))
        self._offer_removal()
        self._last_row.setVisible(len(rows) > self.last.minimum())
        with QSignalBlocker(self.last):
            self.last.setMaximum(max(len(rows), self.last.minimum()))
            self.last.setValue(len(self.sources.taken))
