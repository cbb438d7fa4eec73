"""The strip of background jobs at the foot of the window. It appears with the first job."""

from __future__ import annotations

from collections.abc import Callable, Container
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from PySide6.QtCore import QTimer, QUrl
from PySide6.QtGui import QDesktopServices, QResizeEvent
from PySide6.QtWidgets import QLabel, QSizePolicy, QWidget

from explorer.core import text
from explorer.core.errors import Cancelled
from explorer.core.messages import joined, tr, tr_count
from explorer.core.progress import Progress
from explorer.core.remedies import Remedy
from explorer.gui.tasks import memory
from explorer.gui.tasks.background import as_checkpoint_error, when_done
from explorer.gui.widgets import controls, dialogs, labels, layouts, theme
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.cards import Card
from explorer.gui.widgets.chips import Chip
from explorer.gui.widgets.remedies import remedy_buttons
from explorer.gui.widgets.running import TICK_MILLISECONDS, ProgressBar
from explorer.gui.widgets.tokens import GAP, ICON_SIZE, TIGHT
from explorer.output.write.queue import Job, JobQueue

if TYPE_CHECKING:
    from explorer.output.write.engine import Report

_VISIBLE_ROWS = 3
# In widths of a digit.
_TITLE_WIDTH, _BAR_WIDTH = 40, 24
# Past this fraction the bytes are written, and only the sync and the checks are left.
_WRITTEN = 0.995


class Retry(NamedTuple):
    """How a job that failed is queued again with a remedy."""

    # The names of the options that `run` can set.
    offered: Container[str]
    run: Callable[[Remedy], object]


class JobRow(QWidget):
    """Keeps only words of a job that has ended, and so none of its files, unless it can be run again."""

    def __init__(self, job: Job, retry: Retry | None) -> None:
        super().__init__()
        self._title, self._progress, self._retry = job.title, job.progress, retry
        digit = self.fontMetrics().horizontalAdvance("0")
        self._icon = QLabel()
        self._icon.setFixedWidth(ICON_SIZE)
        self.status = labels.ElidedLabel(tr("Waiting"), tone="muted")
        self._bar = ProgressBar(tr("Progress"))
        self._bar.setFixedWidth(_BAR_WIDTH * digit)
        self.cancel = Chip(tr("Cancel"), job.progress.cancel)
        title = labels.ElidedLabel(text.printable(job.title), bold=True)
        title.setMaximumWidth(_TITLE_WIDTH * digit)
        self._row = layouts.row(self._icon, title, self._bar, (self.status, 1), self.cancel)
        # The whole cause, as a remedy must not be pressed unread.
        self.problem = Banner()
        layouts.column(self._row, self.problem, on=self, spacing=TIGHT)
        self._show_icon("export", "muted")
        theme.current.changed.connect(self._tint_icon)
        self._ticker = QTimer(self, interval=TICK_MILLISECONDS)
        self._ticker.timeout.connect(self._tick)
        self._ticker.start()
        when_done(job.future, self, self._finish)

    def _show_icon(self, name: str, colour: str) -> None:
        self._look = name, colour
        self._tint_icon()

    def _tint_icon(self) -> None:
        self._icon.setPixmap(theme.small_icon(*self._look))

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
        error, retry, self._retry = future.exception(), self._retry, None
        if error is None:
            self._show_done(future.result())
        elif isinstance(error, Cancelled):
            self.status.setText(tr("Cancelled. Nothing was written."))
        else:
            self._show_failed(str(as_checkpoint_error(error)), retry)
        self._add_button(tr("Dismiss"), lambda: memory.discard(self))
        memory.release(retry)
        memory.collect_soon()

    def _show_done(self, report: Report) -> None:
        self.status.setText(_status(report))
        self._show_icon(*(("warning", "orange") if report.plan.warnings else ("done", "green")))
        folder = QUrl.fromLocalFile(report.written[0].absolute().parent if report.written else "")
        self._add_button(tr("Report"), partial(self._show_text, tr("Report"), _in_words(report)))
        self._add_button(tr("Show in folder"), lambda: QDesktopServices.openUrl(folder))

    def _show_failed(self, cause: str, retry: Retry | None) -> None:
        self._show_icon("warning", "error")
        controls.set_look(self.status, "tone", "error")
        if retry and (buttons := remedy_buttons(cause, self._run_again, retry.offered)):
            self._retry = retry
            self.status.setText(tr("Failed"))
            self.problem.tell(cause, "error", *buttons)
        else:
            self.status.setText(tr("Failed: {cause}", cause=labels.one_line(cause)))
            self._add_button(tr("Details"), partial(self._show_text, tr("Job failed"), cause))

    def _run_again(self, remedy: Remedy) -> None:
        assert self._retry is not None
        self._retry.run(remedy)
        memory.discard(self)

    def _show_text(self, title: str, words: str) -> None:
        dialogs.show_text(self, title, self._title, words, code=False)

    def _add_button(self, title: str, pressed: Callable[[], Any]) -> None:
        self._row.addWidget(Chip(title, pressed))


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


class JobsPanel(Card):
    def __init__(self) -> None:
        self._rows = layouts.column(spacing=TIGHT)
        self._area = layouts.scrolling(self._rows, spacing=0)
        super().__init__("", self._area, margin=GAP)
        self.setAccessibleName(tr("Jobs"))
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self.queue = JobQueue()
        self.hide()

    def rows(self) -> list[JobRow]:
        return self.findChildren(JobRow)

    def submit(self, title: str, work: Callable[[Progress], Report], retry: Retry | None = None) -> Job:
        job = self.queue.submit(title, work)
        row = JobRow(job, retry)
        row.destroyed.connect(self._fit_later)
        when_done(job.future, self, lambda _: self._fit_later())
        self._rows.insertWidget(0, row)
        self._fit()
        return job

    def resizeEvent(self, event: QResizeEvent) -> None:
        if event.size().width() != event.oldSize().width():
            self._fit_later()

    def _fit_later(self) -> None:
        QTimer.singleShot(0, self, self._fit)

    def _fit(self) -> None:
        rows, width = self.rows(), self._area.width()
        self.setVisible(bool(rows))
        heights = [max(row.heightForWidth(width), row.cancel.sizeHint().height()) for row in rows]
        newest = heights[-_VISIBLE_ROWS:]
        self._area.setFixedHeight(min(sum(newest) + TIGHT * len(newest[1:]), self.window().height() // 3))
