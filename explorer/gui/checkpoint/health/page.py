"""The Health page: findings by module, each of which jumps to its place and offers its fix."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from explorer.core import text
from explorer.core.messages import tr
from explorer.documents.finding_rows import LEVELS, FindingRow, Findings
from explorer.documents.rows import text_filter
from explorer.gui.checkpoint.health.monitor import HealthMonitor
from explorer.gui.checkpoint.health.verdict import LOOKS, NOT_CHECKED, counted
from explorer.gui.widgets import controls, labels, layouts
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.cards import Card, Headline, Statement
from explorer.gui.widgets.chips import Count, CountChips
from explorer.gui.widgets.running import RunningBar
from explorer.gui.widgets.table_model import Column
from explorer.gui.widgets.tokens import MARGIN
from explorer.gui.widgets.tree_view import TreeView

_LEVEL_TITLES = {"error": tr("Error"), "warning": tr("Warning"), "unread": tr("Not read"), "note": tr("Note")}
_LOOKED_FOR = tr(
    "The check looks for NaN and Inf, exploded weights, damaged or missing files, and optimizer state that "
    "does not fit."
)


def _level_text(row: FindingRow) -> str:
    level = row.remark.level
    words = counted(level, row.counts[level]) if row.children else _LEVEL_TITLES[level]
    return f"{LOOKS[level].sign} {words}"


_COLUMNS = (
    Column(tr("Where"), lambda row: row.name, 44, tooltip=lambda row: row.remark.path),
    Column(tr("Level"), _level_text, 16, mark=lambda row: LOOKS[row.remark.level].colour),
    Column(
        tr("Finding"),
        lambda row: row.remark.message,
        mark=lambda row: "muted" if row.children else None,
        prose=True,
    ),
)


def _subtitle(findings: Findings) -> str:
    """Where the errors are, or else how much the verdict covers."""
    if places := [row.name for row in findings.roots if row.counts["error"]]:
        return tr("In {places}", places=text.some(list(dict.fromkeys(places)), 3))
    return findings.health.headline if findings.health.unread else tr("Every value was read.")


class HealthPage(QWidget):
    path_wanted = Signal(str)
    fix_wanted = Signal(object)

    def __init__(self, monitor: HealthMonitor) -> None:
        super().__init__()
        self._monitor = monitor
        self._query = ""
        self.headline = Headline()
        self.levels: CountChips[str] = CountChips(tr("Findings to show"))
        self.resume = labels.Label(wrap=True)
        self.running = RunningBar(monitor, tr("Reading every value"))
        self.table: TreeView[FindingRow] = TreeView(tr("Findings"), _COLUMNS)
        self.detail = Banner()
        self._statement = Statement()
        self._list = QStackedWidget()
        self._list.addWidget(self.table)
        self._list.addWidget(self._statement)
        outcome = Card("", self.headline, self.resume, self.levels, self.running)
        layouts.column(outcome, (Card("", (self._list, 1), self.detail), 1), on=self, spacing=MARGIN)
        self.setFocusProxy(self.table)
        self.levels.chosen.connect(self._narrow)
        self.table.rows_changed.connect(self._show_detail)
        self.table.selected.connect(self._show_detail)
        self.table.activated.connect(self._jump)
        monitor.changed.connect(self._follow_check)
        self._follow_check()

    def set_filter(self, query: str) -> None:
        self._query = query
        self._narrow()

    def showEvent(self, event: QShowEvent) -> None:
        self._monitor.start()

    def _follow_check(self) -> None:
        verdict, findings = self._monitor.verdict, self._monitor.findings
        self.headline.tell(verdict.figure, _subtitle(findings) if findings else "", verdict.tone)
        self.levels.setVisible(bool(findings and findings.roots))
        self.resume.hide()
        self.detail.hide()
        self.table.clear()
        if findings:
            self._show_findings(findings)
        elif self._monitor.running:
            self._state(tr("Nothing is known yet"))
            self.running.watch()
        elif verdict is NOT_CHECKED and self.isVisible():
            self._monitor.start()
        else:
            self._state(tr("Nothing is known yet"), controls.button(tr("Start again"), self._monitor.start))

    def _state(self, title: str, *buttons: QWidget) -> None:
        self._statement.tell(title, _LOOKED_FOR, *buttons)
        self._list.setCurrentWidget(self._statement)

    def _show_findings(self, findings: Findings) -> None:
        if resume := findings.health.resume:
            if resume.answer == "no":  # its reason is among the errors
                resume = resume._replace(reason="")
            self.resume.setText(labels.one_line(resume.in_words))
            controls.set_look(self.resume, "tone", "error" if resume.answer == "no" else "")
            self.resume.show()
        counts = findings.counts
        self.levels.show_counts(
            Count(level, counted(level, counts[level]), counts[level], LOOKS[level].tone) for level in LEVELS
        )
        if findings.roots:
            self._list.setCurrentWidget(self.table)
            self.table.show_tree(findings.roots, findings.opened)
            self._narrow()
        else:
            self._state(tr("Nothing to fix"))

    def _narrow(self) -> None:
        level, matches = self.levels.current, text_filter(self._query)

        def is_wanted(row: FindingRow) -> bool:
            has_level = level is None or (not row.children and row.remark.level == level)
            return has_level and (matches is None or matches(row))

        self.table.set_filter(is_wanted if level or matches else None)

    def _show_detail(self) -> None:
        row = self.table.current()
        if row is None:
            self.detail.hide()
            if self.table.rows:
                self.table.selectRow(0)
            return
        remark, buttons = row.remark, []
        if row.in_tree:
            buttons.append(controls.button(tr("Show in the tree"), self._jump))
        if fix := remark.fix:
            buttons.append(controls.button(fix.title, lambda: self.fix_wanted.emit(fix)))
        tone = "note" if remark.level == "note" else LOOKS[remark.level].tone
        self.detail.tell(labels.one_line(remark.message), tone, *buttons)

    def _jump(self) -> None:
        row = self.table.current()
        if row and row.in_tree:
            self.path_wanted.emit(row.remark.path)
