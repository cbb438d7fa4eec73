"""What saving will change: in a few lines, and field by field."""

from collections.abc import Sequence

from PySide6.QtWidgets import QStackedWidget, QWidget

from explorer.core import text
from explorer.core.compare import Change
from explorer.core.messages import joined, tr
from explorer.edits.edited import Edited
from explorer.gui.plots.lazy_plots import PlotPlace
from explorer.gui.widgets import labels, layouts
from explorer.gui.widgets.cards import Card
from explorer.gui.widgets.chips import Chip
from explorer.gui.widgets.flow import Flow
from explorer.gui.widgets.remedies import in_window_words
from explorer.gui.widgets.table_model import Column
from explorer.gui.widgets.tables import Table
from explorer.gui.widgets.tokens import SMALL
from explorer.training.values.plain import describe_plain

_MAX_LINES = 80


def _short(value: object) -> str:
    return text.number(value, 5) if type(value) is float else describe_plain(value, 1)


_COLUMNS = [
    Column(tr("Field"), lambda change: change.path),
    Column(
        tr("Was"),
        lambda change: _short(change.old),
        8,
        right=True,
        tooltip=lambda change: describe_plain(change.old),
    ),
    Column(
        tr("Becomes"),
        lambda change: _short(change.new),
        8,
        right=True,
        tooltip=lambda change: describe_plain(change.new),
        mark=lambda _: "accent",
    ),
]


class ChangesCard(Card):
    def __init__(self) -> None:
        self.lines = labels.Label(wrap=True)
        self.remarks = labels.Label(wrap=True, tone="muted", scale=SMALL)
        self.fields: PlotPlace[Table[Change]] = PlotPlace(lambda: Table(tr("Fields"), _COLUMNS))
        self._buttons = Flow()
        self._views = QStackedWidget()
        self._views.addWidget(layouts.scrolling(self.lines, self._buttons, self.remarks))
        self._views.addWidget(self.fields)
        self._changes: list[Change] = []
        # TRANSLATORS: shows each field of the file that saving will change.
        self.by_field = Chip(tr("Fields"), self._turn, checkable=True)
        super().__init__(tr("Changes"), (self._views, 1), beside=self.by_field)

    def show_edits(self, edited: Edited, remarks: Sequence[str], buttons: Sequence[QWidget]) -> None:
        """The lines follow."""
        # Once the groups have changed, a field no longer belongs to the same parameters as before.
        self._changes = [] if edited.regrouped() else edited.changes
        self.by_field.setVisible(bool(self._changes))
        self.by_field.setChecked(self.by_field.isChecked() and bool(self._changes))
        self.remarks.setText(text.printable_lines(in_window_words(joined("\n\n", remarks))))
        self._buttons.show_widgets(*buttons)
        self._buttons.setVisible(bool(buttons))
        self._turn()

    def show_lines(self, lines: list[str]) -> None:
        shown = list(map(text.printable, lines[:_MAX_LINES]))
        if len(lines) > _MAX_LINES:
            shown.append(tr("and {count:,} more", count=len(lines) - _MAX_LINES))
        self.lines.setText("\n".join(shown) or tr("None yet. Tick a ready choice, or double-click a number."))

    def _turn(self) -> None:
        self._views.setCurrentIndex(self.by_field.isChecked())
        if self.by_field.isChecked():
            self.fields.plot().show_rows(self._changes)
