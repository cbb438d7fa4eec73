"""The live plan, and the buttons that settle its open rows."""

import re
from functools import partial

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from explorer.convert.weights.layers import LAYERS
from explorer.core import text
from explorer.gui.widgets import controls
from explorer.gui.widgets.tables import Column, Table
from explorer.output.planning.plan import Plan
from explorer.output.planning.rows import LEFT_OUT, Row


def _mark(row: Row) -> str | None:
    return "orange" if row.choices else "muted" if row.action == LEFT_OUT else None


def _family(layer: str) -> str:
    return re.sub(r"\d+", "#", layer)


class PlanTable(QWidget):
    # Layers' names, and the kind chosen for them.
    decided = Signal(list, str)
    template_wanted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.table: Table[Row] = Table(
            "Plan",
            [
                Column("Source", lambda row: row.source, mark=_mark),
                Column(
                    "Target",
                    lambda row: row.target,
                    mark=_mark,
                    tooltip=lambda row: f"{row.target}\n{row.file}",
                ),
                Column(
                    "Shape",
                    lambda row: text.shape(row.shape),
                    12,
                    mark=_mark,
                    tooltip=lambda row: f"{row.dtype} {list(row.shape)}",
                ),
                Column("Action", lambda row: row.action, 16, mark=_mark),
                Column("Reason", lambda row: row.reason, 26, mark=_mark, prose=True),
            ],
        )
        self.question = controls.Banner()
        self._open: list[Row] = []
        controls.column(self.question, (self.table, 1), on=self)
        self.table.selected.connect(self._ask)
        self.table.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.table.customContextMenuRequested.connect(self._open_menu)

    def show_plan(self, plan: Plan | None) -> None:
        rows = plan.rows if plan else []
        self._open = [row for row in rows[: 4 * len(plan.questions)] if row.choices] if plan else []
        self.table.show_rows(rows)
        self._ask()

    def _ask(self) -> None:
        if not self._open:
            self.question.hide()
            return
        chosen = [row for row in self.table.chosen() if row.choices] or self._open[:1]
        first = chosen[0]
        layers = list({row.layer or "": None for row in chosen if row.choices == first.choices})
        alike = list(
            {
                row.layer or "": None
                for row in self._open
                if row.choices == first.choices and _family(row.layer or "") == _family(layers[0])
            }
        )
        everyone = controls.configured(QCheckBox(f"All {len(alike):,} alike"), checked=len(layers) == 1)
        answers = [
            controls.button(
                LAYERS[kind].title.replace("unchanged", "Leave as it is"),
                partial(self._answer, kind, layers, alike, everyone),
            )
            for kind in first.choices
        ]
        waiting = text.counted(len({row.layer for row in self._open}), "layer needs", "layers need")
        question = (
            f"{waiting} your decision. What is {text.printable(text.some(layers, 2)) or 'the weight'}? "
            f"Here {first.reason}."
        )
        buttons = [
            *[everyone] * (len(alike) > 1),
            *answers,
            controls.button("Use a template…", self.template_wanted.emit),
        ]
        self.question.tell(question, "warning", *buttons)

    def _answer(self, kind: str, layers: list[str], alike: list[str], everyone: QCheckBox) -> None:
        self.decided.emit(layers + alike * everyone.isChecked(), kind)

    def _open_menu(self, point: QPoint) -> None:
        if layers := list({row.layer: None for row in self.table.chosen() if row.layer is not None}):
            menu = controls.popup_menu(self)
            for kind in LAYERS:
                controls.action(menu, f"Treat as {kind}", partial(self.decided.emit, layers, kind))
            menu.popup(self.table.viewport().mapToGlobal(point))
