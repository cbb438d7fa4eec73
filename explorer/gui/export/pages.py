"""Pages behind chips, and the two that every plan has: its remarks and its code."""

from collections.abc import Mapping

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QStackedWidget, QWidget

from explorer.core.messages import tr, tr_count
from explorer.gui.widgets import controls, labels, layouts
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.cards import Card
from explorer.gui.widgets.chips import ChipRow
from explorer.gui.widgets.remedies import remedy_buttons
from explorer.output.options import OPPOSITES, OPTIONS
from explorer.output.planning.plan import Plan

# The options that a remedy's button can set in a dialog that exports.
SETTABLE = {*OPTIONS, *OPPOSITES}
_MAX_REMARKS = 30


class ChipPages(Card):
    turned = Signal()

    def __init__(self, name: str) -> None:
        self.chips: ChipRow[QWidget] = ChipRow(name)
        self._stack = QStackedWidget()
        super().__init__("", self.chips, (self._stack, 1))
        self.chips.chosen.connect(self.turn_to)

    @property
    def current(self) -> QWidget | None:
        return self.chips.current

    def add_pages(self, *pages: QWidget) -> None:
        for page in pages:
            self._stack.addWidget(page)

    def offer(self, titles: Mapping[QWidget, str]) -> None:
        """The current page stays if it is among them."""
        self.chips.show_choices(titles)
        self.chips.setVisible(bool(titles))
        if self.current is not None:
            self.turn_to(self.current)

    def turn_to(self, page: QWidget) -> None:
        self.chips.choose(page)
        self._stack.setCurrentWidget(page)
        self.turned.emit()


class RemarksPage(QWidget):
    """A plan's warnings and then its notes, each with the buttons of its remedies."""

    # With the Remedy.
    remedy_chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._shown: list[tuple[str, str]] | None = None
        self._column = layouts.column()
        layouts.column(layouts.scrolling(self._column), on=self)

    def show_plan(self, plan: Plan | None) -> None:
        remarks = [(one, "warning") for one in plan.warnings] if plan else []
        remarks += [(one, "note") for one in plan.notes] if plan else []
        if remarks == self._shown:
            return
        self._shown = remarks
        layouts.clear(self._column)
        for words, tone in remarks[:_MAX_REMARKS]:
            self._column.addWidget(banner := Banner(stacked=True))
            banner.tell(words, tone, *remedy_buttons(words, self.remedy_chosen.emit, SETTABLE))
        if rest := remarks[_MAX_REMARKS:]:
            self._column.addWidget(labels.Label(tr("and {count:,} more", count=len(rest)), tone="muted"))
        if not remarks:
            self._column.addWidget(labels.Label(tr("There is nothing to note."), tone="muted"))


def remarks_title(plan: Plan | None) -> str:
    if plan and plan.warnings:
        return tr_count("Notes · {count:,} warning", "Notes · {count:,} warnings", len(plan.warnings))
    if plan and plan.notes:
        return tr_count("{count:,} note", "{count:,} notes", len(plan.notes))
    return tr("Notes")


class CodePage(QWidget):
    def __init__(self, name: str, advice: str) -> None:
        super().__init__()
        self.view = labels.TextView(name, code=True)
        self.copy = controls.button(tr("Copy the code"), lambda: controls.copy(self.view.toPlainText()))
        above = layouts.row((labels.Label(advice, tone="muted", wrap=True), 1), self.copy)
        layouts.column(above, (self.view, 1), on=self)

    def show_code(self, code: str) -> None:
        self.view.setPlainText(code)
        self.copy.setEnabled(bool(code))
