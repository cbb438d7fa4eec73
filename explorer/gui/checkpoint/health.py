"""The Health page: each finding jumps to its place and offers its fix."""

from collections import Counter
from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from explorer.analysis.health.check import Health, check
from explorer.analysis.health.findings import Fix
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CheckpointError
from explorer.core.messages import tr, tr_count
from explorer.gui.checkpoint.after_painting import after_painting
from explorer.gui.checkpoint.tensor_statistics import StatisticsCache
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls, labels, layouts
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.running import RunningBar
from explorer.gui.widgets.tables import Column, Table

_UNFINISHED = tr("The check did not finish.")


class _Look(NamedTuple):
    label: str
    # Of the label in the table, and of the banner that gives the row in full.
    colour: str
    tone: str


# By level, in the table's order.
_LOOKS = {
    "error": _Look("✖ " + tr("Error"), "error", "error"),
    "warning": _Look("▲ " + tr("Warning"), "orange", "warning"),
    "unread": _Look("○ " + tr("Not read"), "orange", "warning"),
    "note": _Look("● " + tr("Note"), "muted", "note"),
}


class HealthRow(NamedTuple):
    """A finding, or something that the check could not read."""

    level: str
    path: str
    message: str
    fix: Fix | None = None


def _columns(checkpoint: Checkpoint) -> list[Column]:
    whole = tr("(the folder)") if checkpoint.folder else tr("(the file)")
    return [
        Column(
            tr("Level"), lambda row: _LOOKS[row.level].label, 11, mark=lambda row: _LOOKS[row.level].colour
        ),
        Column(tr("Where"), lambda row: row.path or whole, 40),
        Column(tr("Finding"), lambda row: row.message, prose=True),
    ]


def _rows(health: Health) -> list[HealthRow]:
    rows = [HealthRow(one.level, one.path, one.message, one.fix) for one in health.findings]
    # What is needed and could not be read is among the findings already.
    rows += [HealthRow("unread", one.name, one.reason) for one in health.unread if not one.needed]
    order = list(_LOOKS)
    return sorted(rows, key=lambda row: order.index(row.level))


def _headline(health: Health) -> str:
    counts = Counter(finding.level for finding in health.findings)
    lesser = []
    if counts["warning"]:
        lesser.append(tr_count("{count:,} warning", "{count:,} warnings", counts["warning"]))
    if counts["note"]:
        lesser.append(tr_count("{count:,} note", "{count:,} notes", counts["note"]))
    if counts["error"]:
        return text.listed([tr_count("{count:,} error", "{count:,} errors", counts["error"]), *lesser])
    if health.unread:
        return health.headline
    if lesser:
        # TRANSLATORS: the field is such as "2 warnings, 1 note".
        return tr("No errors, {findings}. Every value was read.", findings=text.listed(lesser))
    return tr("No errors. Every value was read.")


class HealthPage(QWidget):
    path_wanted = Signal(str)
    fix_wanted = Signal(object)
    failed = Signal(CheckpointError)

    def __init__(self, checkpoint: Checkpoint, statistics_cache: StatisticsCache) -> None:
        super().__init__()
        self._checkpoint, self._statistics_cache = checkpoint, statistics_cache
        self._checked: Checkpoint | None = None
        self.verdict = labels.Label(bold=True)
        self.table: Table[HealthRow] = Table(tr("Findings"), _columns(checkpoint))
        self.resume = labels.Label(wrap=True)
        self.detail = Banner()
        self._work = Latest(self, self._fail)
        self._painted = after_painting(self, self._start)
        self.running = RunningBar(self._work, tr("Checking"), self._check)
        self.running.cancelled.connect(lambda: self.verdict.setText(_UNFINISHED))
        layouts.column(
            layouts.row(self.verdict, None, (self.running, 1)),
            self.resume,
            self.detail,
            (self.table, 1),
            on=self,
            margin=6,
        )
        self.setFocusProxy(self.table)
        self.table.selected.connect(self._show_detail)
        self.table.activated.connect(self._jump)

    def show_checkpoint(self, checkpoint: Checkpoint) -> None:
        """The findings about the earlier checkpoint go at once, whether or not the page is in view."""
        self._checkpoint, self._checked = checkpoint, None
        self._painted.stop()
        self._work.cancel()
        self._clear("")
        self._check_if_seen()

    def _clear(self, verdict: str) -> None:
        self.verdict.setText(verdict)
        self.table.show_rows([])
        self.resume.hide()
        self.detail.hide()

    def showEvent(self, event: QShowEvent) -> None:
        self._check_if_seen()

    def _check_if_seen(self) -> None:
        if self.isVisible() and self._checked is not self._checkpoint:
            self._check()

    def _check(self) -> None:
        self._checked = self._checkpoint
        self._clear(tr("Reading every value…"))
        self._painted.start()

    def _start(self) -> None:
        checkpoint, record = self._checkpoint, self._statistics_cache.record
        self._statistics_cache.forget_faults()
        self._work.start(lambda progress: check(checkpoint, progress, record), self._show)
        self.running.watch()

    def _fail(self, error: CheckpointError) -> None:
        self._checked = None
        self.verdict.setText(_UNFINISHED)
        self.failed.emit(error)

    def _show(self, health: Health) -> None:
        self.verdict.setText(_headline(health))
        if resume := health.resume:
            if resume.answer == "no":  # its reason is the first row
                resume = resume._replace(reason="")
            self.resume.setText(labels.one_line(resume.in_words))
            controls.set_look(self.resume, "tone", "error" if resume.answer == "no" else "")
            self.resume.show()
        self.table.show_rows(_rows(health))
        self.table.selectRow(0)

    def _show_detail(self) -> None:
        row = self.table.current()
        if row is None:
            return
        buttons = []
        if self._is_in_tree(row):
            buttons.append(controls.button(tr("Show in the tree"), self._jump))
        if fix := row.fix:
            buttons.append(controls.button(fix.title, lambda: self.fix_wanted.emit(fix), primary=True))
        self.detail.tell(labels.one_line(row.message), _LOOKS[row.level].tone, *buttons)

    def _is_in_tree(self, row: HealthRow) -> bool:
        return bool(row.path) and row.path in self._checkpoint

    def _jump(self) -> None:
        row = self.table.current()
        if row and self._is_in_tree(row):
            self.path_wanted.emit(row.path)
