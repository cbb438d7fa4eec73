"""The live plan, and the buttons that settle its open rows."""

import re
from collections.abc import Iterable
from functools import partial
from itertools import takewhile

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from explorer.convert.weights.kinds import LAYER_KINDS
from explorer.core import text
from explorer.core.messages import sentences, tr, tr_count
from explorer.gui.widgets import controls, layouts
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.table_model import Column
from explorer.gui.widgets.tables import Table
from explorer.gui.widgets.tokens import MARGIN
from explorer.output.planning.rows import PlanRow

_ROWS_READ = 5000
_WIDEST_ACTION = 240
_SOURCE, _ACTION, _REASON = 0, 3, 4


def _mark(row: PlanRow) -> str | None:
    return "orange" if row.choices else None


def _family(layer: str) -> str:
    return re.sub(r"\d+", "#", layer)


def _layers_of(rows: Iterable[PlanRow]) -> list[str]:
    return list(dict.fromkeys(row.layer or "" for row in rows))


_COLUMNS = [
    Column(tr("Source"), lambda row: row.source, mark=_mark),
    Column(tr("Target"), lambda row: row.target, mark=_mark, tooltip=lambda row: f"{row.target}\n{row.file}"),
    Column(
        tr("Shape"),
        lambda row: text.shape(row.shape),
        14,
        mark=_mark,
        tooltip=lambda row: f"{row.dtype} {list(row.shape)}",
    ),
    Column(tr("Action"), lambda row: row.action_label, 18, mark=_mark, prose=True),
    Column(tr("Reason"), lambda row: row.reason, mark=_mark, prose=True),
]


class RowsTable(Table[PlanRow]):
    """It leaves out the columns that would say nothing."""

    def __init__(self, name: str) -> None:
        super().__init__(name, _COLUMNS)

    def show_plan(self, rows: list[PlanRow], keeps_names: bool) -> None:
        self.show_rows(rows)
        self.setColumnHidden(_SOURCE, keeps_names)
        labels = (row.action_label for row in {row.actions: row for row in rows[:_ROWS_READ]}.values())
        widest = max(map(self.fontMetrics().horizontalAdvance, [_COLUMNS[_ACTION].title, *labels]))
        self.setColumnWidth(_ACTION, min(widest + 2 * MARGIN, _WIDEST_ACTION))
        # Only a conversion gives reasons.
        self.setColumnHidden(_REASON, not any(row.reason for row in rows[:_ROWS_READ]))


class PlanTable(QWidget):
    # Layers' names, and the kind chosen for them.
    decided = Signal(list, str)
    template_wanted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.table = RowsTable(tr("Plan"))
        self.question = Banner(stacked=True)
        self._open: list[PlanRow] = []
        layouts.column(self.question, (self.table, 1), on=self)
        self.table.selected.connect(self._ask)
        self.table.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.table.customContextMenuRequested.connect(self._open_menu)

    def show_plan(self, rows: list[PlanRow], keeps_names: bool) -> None:
        self._open = list(takewhile(lambda row: row.choices, rows))
        self.table.show_plan(rows, keeps_names)
        self._ask()

    def _ask(self) -> None:
        if not self._open:
            self.question.hide()
            return
        chosen = [row for row in self.table.chosen() if row.choices] or self._open[:1]
        first = chosen[0]
        layers = _layers_of(row for row in chosen if row.choices == first.choices)
        same_choices = _layers_of(row for row in self._open if row.choices == first.choices)
        alike = [layer for layer in same_choices if _family(layer) == _family(layers[0])]
        all_alike = QCheckBox(tr("All {count:,} alike", count=len(alike)))
        all_alike.setChecked(len(layers) == 1)
        offered: list[QWidget] = [all_alike] if len(alike) > 1 else []
        for kind in first.choices:
            answer = partial(self._answer, kind, layers, alike, all_alike)
            offered.append(controls.button(LAYER_KINDS[kind].title, answer))
        offered.append(controls.button(tr("Use a template…"), self.template_wanted.emit))
        self.question.tell(self._question_about(layers, first.reason), "warning", *offered)

    def _question_about(self, layers: list[str], reason: str) -> str:
        count = len(_layers_of(self._open))
        names = text.printable(text.some(layers, 2))
        return sentences(
            tr_count("{count:,} layer needs your decision.", "{count:,} layers need your decision.", count),
            tr("What is {layers}?", layers=names) if names else tr("What is the weight?"),
            tr("Here {reason}.", reason=reason),
        )

    def _answer(self, kind: str, layers: list[str], alike: list[str], all_alike: QCheckBox) -> None:
        self.decided.emit([*layers, *alike] if all_alike.isChecked() else layers, kind)

    def _open_menu(self, point: QPoint) -> None:
        if layers := _layers_of(row for row in self.table.chosen() if row.layer is not None):
            menu = controls.popup_menu(self)
            for kind in LAYER_KINDS:
                controls.action(
                    menu, tr("Treat as {kind}", kind=kind), partial(self.decided.emit, layers, kind)
                )
            menu.popup(self.table.viewport().mapToGlobal(point))
