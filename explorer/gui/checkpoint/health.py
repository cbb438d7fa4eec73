"""The Health page: each finding jumps to its place and offers its fix."""

from collections import Counter

from PySide6.QtCore import QTimer, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from explorer.analysis.health.check import Health, check
from explorer.analysis.health.findings import Finding
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CheckpointError
from explorer.gui.checkpoint.tensor_statistics import StatisticsCache
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls
from explorer.gui.widgets.running import RunningBar
from explorer.gui.widgets.tables import Column, Table

_UNFINISHED = "The check did not finish."
_LOOKS = {
    "error": ("✖ Error", "error"),
    "warning": ("▲ Warning", "orange"),
    "unread": ("○ Not read", "orange"),
    "note": ("● Note", "muted"),
}
_COLUMNS = [
    Column(
        "Level", lambda finding: _LOOKS[finding.level][0], 11, mark=lambda finding: _LOOKS[finding.level][1]
    ),
    Column("Where", lambda finding: finding.path or "(the file)", 40),
    Column("Finding", lambda finding: finding.message, prose=True),
]


class HealthPage(QWidget):
    path_wanted = Signal(str)
    fix_wanted = Signal(object)
    failed = Signal(CheckpointError)

    def __init__(self, checkpoint: Checkpoint, figures: StatisticsCache) -> None:
        super().__init__()
        self._checkpoint, self._figures = checkpoint, figures
        self._checked: Checkpoint | None = None
        self.verdict = controls.Label(bold=True)
        self.table: Table[Finding] = Table("Findings", _COLUMNS)
        self.detail = controls.Banner()
        self._work = Latest(self, self._fail)
        # A worker that started at once would slow the painting.
        self._painted = QTimer(self, singleShot=True, interval=60)
        self._painted.timeout.connect(self._start)
        self.running = RunningBar(self._work, "Checking", self._check)
        self.running.cancelled.connect(lambda: self.verdict.setText(_UNFINISHED))
        controls.column(
            controls.row(self.verdict, None, (self.running, 1)),
            self.detail,
            (self.table, 1),
            on=self,
            margin=6,
        )
        self.setFocusProxy(self.table)
        self.table.selected.connect(self._show_detail)
        self.table.activated.connect(self._jump)

    def show_checkpoint(self, checkpoint: Checkpoint) -> None:
        """What was found in the earlier one goes at once, in view or not."""
        self._checkpoint, self._checked = checkpoint, None
        self._painted.stop()
        self._work.cancel()
        self._clear("")
        self._check_if_seen()

    def _clear(self, verdict: str) -> None:
        self.verdict.setText(verdict)
        self.table.show_rows([])
        self.detail.hide()

    def showEvent(self, event: QShowEvent) -> None:
        self._check_if_seen()

    def _check_if_seen(self) -> None:
        if self.isVisible() and self._checked is not self._checkpoint:
            self._check()

    def _check(self) -> None:
        self._checked = self._checkpoint
        self._clear("Reading every value…")
        self._painted.start()

    def _start(self) -> None:
        checkpoint, record = self._checkpoint, self._figures.record
        self._figures.forget_faults()
        self._work.start(lambda progress: check(checkpoint, progress, record), self._show)
        self.running.watch()

    def _fail(self, error: CheckpointError) -> None:
        self._checked = None
        self.verdict.setText(_UNFINISHED)
        self.failed.emit(error)

    def _show(self, health: Health) -> None:
        counts = Counter(finding.level for finding in health.findings)
        others = [text.counted(counts[level], level) for level in ("warning", "note") if counts[level]]
        if health.errors:
            self.verdict.setText(", ".join([text.counted(len(health.errors), "error"), *others]))
        elif health.unread:
            self.verdict.setText(health.headline)
        else:
            self.verdict.setText(", ".join(["No errors", *others]) + ". Every value was read.")
        unread = [Finding("unread", one.name, one.reason) for one in health.unread if not one.needed]
        self.table.show_rows(
            sorted([*health.findings, *unread], key=lambda row: list(_LOOKS).index(row.level))
        )
        self.table.selectRow(0)

    def _show_detail(self) -> None:
        if finding := self.table.current():
            buttons = [controls.button("Show in the tree", self._jump)] if self._is_in_tree(finding) else []
            buttons += (
                [controls.button(finding.fix.title, lambda: self.fix_wanted.emit(finding.fix), primary=True)]
                if finding.fix
                else []
            )
            tone = "warning" if finding.level == "unread" else finding.level
            self.detail.tell(text.printable(finding.message), tone, *buttons)

    def _is_in_tree(self, finding: Finding) -> bool:
        return bool(finding.path) and finding.path in self._checkpoint

    def _jump(self) -> None:
        if (finding := self.table.current()) and self._is_in_tree(finding):
            self.path_wanted.emit(finding.path)
