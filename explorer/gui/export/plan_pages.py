"""The plan beside the choices: what is written, what is left out, the remarks and the code."""

import re
from typing import NamedTuple

from PySide6.QtWidgets import QWidget

from explorer.core import text
from explorer.core.messages import tr
from explorer.gui.export.pages import ChipPages, CodePage, RemarksPage, remarks_title
from explorer.gui.export.plan_table import PlanTable, RowsTable
from explorer.gui.widgets import layouts
from explorer.gui.widgets.cards import Statement
from explorer.gui.widgets.table_model import Column
from explorer.gui.widgets.tables import Table
from explorer.output.planning.actions import COPY
from explorer.output.planning.plan import Plan
from explorer.output.planning.rows import PlanRow


class SortedRows(NamedTuple):
    written: list[PlanRow]
    # Those of `written` that are more than copied.
    changed: list[PlanRow]
    left_out: list[PlanRow]
    keeps_names: bool


def sorted_rows(plan: Plan) -> SortedRows:
    """It runs on a worker."""
    written = _in_block_order([row for row in plan.rows if not row.is_left_out])
    return SortedRows(
        written,
        [row for row in written if row.actions != (COPY,)],
        [row for row in plan.rows if row.is_left_out],
        all(row.target in (row.source, row.source.partition("/")[2]) for row in written),
    )


def _in_block_order(rows: list[PlanRow]) -> list[PlanRow]:
    """Open rows stay first, and the file's order stays, but for the numbers of its blocks."""
    stacks: dict[str, int] = {}

    def place(row: PlanRow) -> tuple[bool, int, str]:
        block = re.search(r"\d+\.", row.source)
        stack = row.source[: block.start()] if block else row.source
        return (
            not row.choices,
            stacks.setdefault(stack, len(stacks)),
            text.number_order(block[0] if block else ""),
        )

    return sorted(rows, key=place)


class PlanPages(ChipPages):
    def __init__(self, refusal: QWidget) -> None:
        super().__init__(tr("Plan"))
        self.written = PlanTable()
        self.changed = RowsTable(tr("Changed"))
        self.left_out: Table[PlanRow] = Table(
            tr("Left out"),
            [
                Column(tr("Source"), lambda row: row.source),
                Column(tr("Shape"), lambda row: text.shape(row.shape), 12),
                Column(tr("Reason"), lambda row: row.reason, 26, prose=True),
            ],
        )
        self.remarks = RemarksPage()
        self.code = CodePage(tr("Code to load it"), tr("These lines load the output."))
        self.statement = Statement()
        self._refused = layouts.panel(None, layouts.row(None, (refusal, 6), None), None)
        self.add_pages(
            self.statement, self._refused, self.written, self.changed, self.left_out, self.remarks, self.code
        )

    def tell(self, title: str, detail: str = "", *buttons: QWidget) -> None:
        """In place of a plan."""
        self.statement.tell(title, detail, *buttons)
        self._show_alone(self.statement)

    def show_refusal(self) -> None:
        self._show_alone(self._refused)

    def _show_alone(self, page: QWidget) -> None:
        self._show_rows(SortedRows([], [], [], keeps_names=False))
        self.offer({})
        self.turn_to(page)

    def _show_rows(self, rows: SortedRows) -> None:
        self.written.show_plan(rows.written, rows.keeps_names)
        self.changed.show_plan(rows.changed, rows.keeps_names)
        self.left_out.show_rows(rows.left_out)

    def show_plan(self, plan: Plan, rows: SortedRows) -> None:
        self._show_rows(rows)
        self.remarks.show_plan(plan)
        self.code.show_code(plan.code)
        # TRANSLATORS: numbers of tensors.
        titles: dict[QWidget, str] = {self.written: tr("{count:,} to write", count=len(rows.written))}
        if 0 < len(rows.changed) < len(rows.written):
            titles[self.changed] = tr("{count:,} changed", count=len(rows.changed))
        if rows.left_out:
            titles[self.left_out] = tr("{count:,} left out", count=len(rows.left_out))
        if plan.warnings or plan.notes:
            titles[self.remarks] = remarks_title(plan)
        if plan.code:
            titles[self.code] = tr("Code to load it")
        self.offer(titles)
        if plan.warnings:
            self.chips.chips[self.remarks].show_text(titles[self.remarks], "warning")
        if plan.questions:
            self.turn_to(self.written)
