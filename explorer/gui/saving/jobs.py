"""The strip of background jobs at the foot of the window. It appears with the first job."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QTimer, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QFrame, QScrollArea, QWidget

from explorer.core import text
from explorer.core.errors import Cancelled
from explorer.core.messages import joined, tr, tr_count
from explorer.core.progress import Progress
from explorer.gui.tasks import memory
from explorer.gui.tasks.background import as_checkpoint_error, when_done
from explorer.gui.widgets import controls, dialogs, labels, layouts
from explorer.gui.widgets.running import TICK_MILLISECONDS, ProgressBar
from explorer.output.write.queue import Job, JobQueue

if TYPE_CHECKING:
    from explorer.output.write.engine import Report

_VISIBLE_ROWS = 3
_MARGIN = 6
_ROW_SPACING = 4
# Past this fraction the bytes are written, and only the sync and the checks are left.
_WRITTEN = 0.995


class JobRow(QWidget):
    """Keeps only words of a job that has ended, and so none of its files."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._title = job.title
        self._progress = job.progress
        self.status = labels.ElidedLabel(tr("Waiting"), tone="muted")
        self._bar = ProgressBar(tr("Progress"))
        self._bar.setFixedWidth(180)
        self.cancel = controls.button(tr("Cancel"), job.progress.cancel)
        title = labels.ElidedLabel(text.printable(job.title), bold=True)
        title.setMaximumWidth(320)
        self._row = layouts.row(title, self._bar, (self.status, 1), self.cancel, on=self, spacing=10)
        self._ticker = QTimer(self, interval=TICK_MILLISECONDS)
        self._ticker.timeout.connect(self._tick)
        self._ticker.start()
        when_done(job.future, self, self._finish)

    def _tick(self) -> None:
        progress = self._progress
        seconds_left = progress.seconds_left
        self._bar.show_fraction(progress.fraction)
        if progress.fraction > _WRITTEN:
            self.status.setText(tr("Syncing and checking…"))
        elif seconds_left is not None:
            status = tr(
                "{fraction:.0%} · {size}/s · {seconds:,} s left",
                fraction=progress.fraction,
                size=text.size(progress.per_second),
                seconds=max(1, round(seconds_left)),
            )
            self.status.setText(status)

    def _finish(self, future: Future[Report]) -> None:
        self._ticker.stop()
        self.cancel.hide()
        self._bar.hide()
        error = future.exception()
        if error is None:
            self._show_done(future.result())
        elif isinstance(error, Cancelled):
            self.status.setText(tr("Cancelled. Nothing was written."))
        else:
            self._show_failed(str(as_checkpoint_error(error)))
        self._add_button(tr("Dismiss"), lambda: memory.discard(self))
        memory.collect_soon()

    def _show_done(self, report: Report) -> None:
        self.status.setText(_status(report))
        folder = QUrl.fromLocalFile(report.written[0].absolute().parent if report.written else "")
        self._add_button(tr("Report"), partial(self._show_text, tr("Report"), _in_words(report)))
        self._add_button(tr("Show in folder"), lambda: QDesktopServices.openUrl(folder))

    def _show_failed(self, cause: str) -> None:
        self.status.setText(tr("Failed: {cause}", cause=labels.one_line(cause)))
        controls.set_look(self.status, "tone", "error")
        self._add_button(tr("Details"), partial(self._show_text, tr("Job failed"), cause))

    def _show_text(self, title: str, words: str) -> None:
        dialogs.show_text(self, title, self._title, words, code=False)

    def _add_button(self, title: str, pressed: Callable[[], Any]) -> None:
        self._row.addWidget(controls.button(title, pressed))


def _status(report: Report) -> str:
    plan = report.plan
    parts = [tr("Done · {size} in {seconds:.1f} s", size=text.size(report.size), seconds=report.seconds)]
    if plan.warnings:
        parts.append(tr_count("{count:,} warning", "{count:,} warnings", len(plan.warnings)))
    if plan.code:
        parts.append(tr("the report has the code for your script"))
    return joined(" · ", parts)


def _in_words(report: Report) -> str:
    plan = report.plan
    written = [tr("Wrote {path}", path=path) for path in report.written]
    verdicts = [verdict.in_words for verdict in plan.edited.verdicts] if plan.edited else []
    comparing = [plan.fit.comparing_code] if plan.fit else []
    sections = (written, report.checks, verdicts, plan.warnings, plan.notes, [plan.code], comparing)
    return joined("\n\n", [joined("\n", lines) for lines in sections])


class JobsPanel(QScrollArea):
    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.setAccessibleName(tr("Jobs"))
        self.setFrameShape(QFrame.Shape.StyledPanel)
        self.queue = JobQueue()
        content = QWidget()
        self.setWidget(content)
        self._rows = layouts.column(on=content, margin=_MARGIN, spacing=_ROW_SPACING)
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
        if rows:
            row_height = rows[0].cancel.sizeHint().height() + _ROW_SPACING
            self.setFixedHeight(min(len(rows), _VISIBLE_ROWS) * row_height + 2 * _MARGIN)
