"""The plan beside the choices: what is written, what is left out, the remarks and the code."""

from typing import NamedTuple

from PySide6.QtWidgets import QWidget

from explorer.core import text
from explorer.core.messages import tr
from explorer.gui.export.pages import ChipPages, CodePage, RemarksPage, remarks_title
from explorer.gui.export.plan_table import PlanTable
from explorer.gui.widgets.cards import Statement
from explorer.gui.widgets.tables import Column, Table
from explorer.output.planning.plan import Plan
from explorer.output.planning.rows import PlanRow


class SortedRows(NamedTuple):
    written: list[PlanRow]
    left_out: list[PlanRow]


def sorted_rows(plan: Plan) -> SortedRows:
    """It runs on a worker."""
    rows = SortedRows([], [])
    for row in plan.rows:
        (rows.left_out if row.is_left_out else rows.written).append(row)
    return rows


class PlanPages(ChipPages):
    def __init__(self) -> None:
        super().__init__(tr("Plan"))
        self.written = PlanTable()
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
        self.add_pages(self.statement, self.written, self.left_out, self.remarks, self.code)

    def tell(self, title: str, detail: str = "", *buttons: QWidget) -> None:
        """In place of a plan."""
        self.written.show_rows([])
        self.left_out.show_rows([])
        self.offer({})
        self.statement.tell(title, detail, *buttons)
        self.turn_to(self.statement)

    def show_plan(self, plan: Plan, rows: SortedRows) -> None:
        self.written.show_rows(rows.written)
        self.left_out.show_rows(rows.left_out)
        self.remarks.show_plan(plan)
        self.code.show_code(plan.code)
        # TRANSLATORS: numbers of tensors.
        titles: dict[QWidget, str] = {self.written: tr("{count:,} to write", count=len(rows.written))}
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
