"""Checks a tab's checkpoint: unasked where that is cheap, and otherwise when the user wants it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QWidget

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CheckpointError
from explorer.core.progress import Progress
from explorer.gui.checkpoint.after_painting import after_painting
from explorer.gui.checkpoint.health.verdict import CHECKING, NOT_CHECKED, UNFINISHED, Verdict, verdict_of
from explorer.gui.checkpoint.tensor_statistics import StatisticsCache
from explorer.gui.tasks import memory
from explorer.gui.tasks.background import Latest

if TYPE_CHECKING:
    from explorer.documents.finding_rows import Findings

# About a second's work.
CHEAP_BYTES = 2 * 10**9
_CHEAP_TENSORS = 20_000
# After the first paint, and after the last of several edits.
_UNASKED_MILLISECONDS = 300


def _is_cheap(checkpoint: Checkpoint) -> bool:
    """The check also opens the other files of a folder, and the ranks that have been put off."""
    if not all(isinstance(file.path, Path) for file in checkpoint.files):
        return False
    if any(one.gather for one in (checkpoint, *checkpoint.parts.values())):
        return False
    return checkpoint.size <= CHEAP_BYTES and len(checkpoint.tensors) <= _CHEAP_TENSORS


class HealthMonitor(QObject):
    """The one check of a tab. Its chip, its Health page and its overview all show this."""

    changed = Signal()
    # Only of a check that was asked for.
    failed = Signal(CheckpointError)

    _checkpoint: Checkpoint
    _statistics: StatisticsCache

    def __init__(self, tab: QWidget) -> None:
        super().__init__(tab)
        self._tab = tab
        self.verdict = NOT_CHECKED
        self.findings: Findings | None = None
        self._asked = False
        self._work = Latest(self, self._fail)
        self._painted = after_painting(self, self._check)
        self._unasked = QTimer(self, interval=_UNASKED_MILLISECONDS)
        self._unasked.timeout.connect(self._check_if_seen)

    @property
    def running(self) -> bool:
        """Whether a check is due or under way."""
        return self.verdict is CHECKING

    @property
    def progress(self) -> Progress | None:
        return self._work.progress

    def follow(self, checkpoint: Checkpoint, statistics: StatisticsCache) -> None:
        """What was found in the earlier checkpoint goes at once. `statistics` hears those of each tensor."""
        self._stop()
        self._checkpoint, self._statistics = checkpoint, statistics
        self._asked = False
        if _is_cheap(checkpoint):
            self._unasked.start()
            self._tell(CHECKING)
        else:
            self._tell(NOT_CHECKED)

    def start(self) -> None:
        """Whatever it costs, unless the answer is known or on its way."""
        self._asked = True
        if self.findings is None and self.progress is None and not self._painted.isActive():
            self._unasked.stop()
            self._painted.start()
            self._tell(CHECKING)

    def cancel(self) -> None:
        self._stop()
        self._tell(UNFINISHED)

    def _stop(self) -> None:
        self._unasked.stop()
        self._painted.stop()
        self._work.cancel()

    def _check_if_seen(self) -> None:
        if self._tab.isVisible():
            self._unasked.stop()
            self._check()

    def _check(self) -> None:
        checkpoint, record, asked = self._checkpoint, self._statistics.record, self._asked

        def work(progress: Progress) -> Findings | None:
            from explorer.analysis.health.check import check
            from explorer.documents.file_rows import bytes_beside_tree
            from explorer.documents.finding_rows import findings_of

            if not asked and checkpoint.size + bytes_beside_tree(checkpoint) > CHEAP_BYTES:
                return None
            return findings_of(checkpoint, check(checkpoint, progress, record))

        self._statistics.forget_faults()
        self._work.start(work, self._finish)
        self.changed.emit()

    def _finish(self, findings: Findings | None) -> None:
        if findings:
            self._statistics.changed.emit()
            self._tell(verdict_of(findings.health), findings)
        elif self._asked:
            self._check()
        else:
            self._tell(NOT_CHECKED)

    def _fail(self, error: CheckpointError) -> None:
        self._tell(UNFINISHED)
        if self._asked:
            self.failed.emit(error)

    def _tell(self, verdict: Verdict, findings: Findings | None = None) -> None:
        memory.release(self.findings)
        self.verdict, self.findings = verdict, findings
        self.changed.emit()
