"""The strip of background jobs at the foot of the window. It appears with the first job."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QTimer, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QFrame, QProgressBar, QScrollArea, QWidget

from explorer.core import text
from explorer.core.errors import Cancelled
from explorer.core.progress import Progress
from explorer.gui.tasks import memory
from explorer.gui.tasks.background import as_checkpoint_error, when_done
from explorer.gui.widgets import controls, dialogs
from explorer.output.write.queue import Job, JobQueue

if TYPE_CHECKING:
    from explorer.output.write.engine import Report

_VISIBLE_ROWS = 3


class JobRow(QWidget):
    """Keeps only words of a job that has ended, and so none of its files."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._title, self._progress = job.title, job.progress
        self.status = controls.ElidedLabel("Waiting", tone="muted")
        self._bar = controls.configured(
            QProgressBar(), maximum=1000, textVisible=False, accessibleName="Progress"
        )
        self._bar.setFixedWidth(180)
        self.cancel = controls.button("Cancel", job.progress.cancel)
        title = controls.ElidedLabel(text.printable(job.title), bold=True)
        title.setMaximumWidth(320)
        self._row = controls.row(title, self._bar, (self.status, 1), self.cancel, on=self, spacing=10)
        self._ticker = QTimer(self, interval=100)
        self._ticker.timeout.connect(self._tick)
        self._ticker.start()
        when_done(job.future, self, self._finish)

    def _tick(self) -> None:
        progress = self._progress
        self._bar.setValue(round(progress.fraction * 1000))
        if progress.fraction > 0.995:
            self.status.setText("Syncing and checking…")
        elif (left := progress.seconds_left) is not None:
            self.status.setText(
                f"{progress.fraction:.0%} · {text.size(progress.per_second)}/s · {max(1, round(left)):,} s "
                "left"
            )

    def _finish(self, future: Future[Report]) -> None:
        self._ticker.stop()
        self.cancel.hide()
        self._bar.hide()
        if (error := future.exception()) is None:
            report = future.result()
            warnings = f" · {text.counted(len(report.plan.warnings), 'warning')}" * bool(report.plan.warnings)
            script = " · the report has the code for your script" * bool(report.plan.code)
            self.status.setText(
                f"Done · {text.size(report.size)} in {report.seconds:.1f} s{warnings}{script}"
            )
            words, folder = (
                _in_words(report),
                QUrl.fromLocalFile(report.written[0].absolute().parent if report.written else ""),
            )
            self._add("Report", lambda: dialogs.show_text(self, "Report", self._title, words, code=False))
            self._add("Show in folder", lambda: QDesktopServices.openUrl(folder))
        elif isinstance(error, Cancelled):
            self.status.setText("Cancelled. Nothing was written.")
        else:
            cause = str(as_checkpoint_error(error))
            self.status.setText(f"Failed: {text.printable(cause)}")
            controls.set_look(self.status, "tone", "error")
            self._add(
                "Details", lambda: dialogs.show_text(self, "Job failed", self._title, cause, code=False)
            )
        self._add("Dismiss", lambda: memory.discard(self))
        memory.collect_soon()

    def _add(self, name: str, pressed: Callable[[], Any]) -> None:
        self._row.addWidget(controls.button(name, pressed))


def _in_words(report: Report) -> str:
    plan = report.plan
    verdicts = [verdict.in_words for verdict in plan.edited.verdicts] if plan.edited else []
    sections = (
        [f"Wrote {path}" for path in report.written],
        report.checks,
        verdicts,
        plan.warnings,
        plan.notes,
        [plan.code],
    )
    return "\n\n".join("\n".join(lines) for lines in sections if any(lines))


class JobsPanel(QScrollArea):
    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.setAccessibleName("Jobs")
        self.setFrameShape(QFrame.Shape.StyledPanel)
        self.queue = JobQueue()
        self.setWidget(content := QWidget())
        self._rows = controls.column(on=content, margin=6, spacing=4)
        self.hide()

    def rows(self) -> list[JobRow]:
        return self.findChildren(JobRow)

    def submit(self, title: str, work: Callable[[Progress], Report]) -> Job:
        job = self.queue.submit(title, work)
        row = JobRow(job)
        row.destroyed.connect(self._fit_later)
        self._rows.insertWidget(0, row)
        self._fit()
        return job

    def _fit_later(self) -> None:
        QTimer.singleShot(0, self, self._fit)

    def _fit(self) -> None:
        rows = self.rows()
        self.setVisible(bool(rows))
        self.setFixedHeight(
            min(len(rows), _VISIBLE_ROWS) * (rows[0].cancel.sizeHint().height() + 4) + 12 if rows else 0
        )
