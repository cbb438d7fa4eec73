"""A line that shows a scan's progress, and lets the user stop it and start it again."""

from collections.abc import Callable
from typing import Protocol

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QProgressBar, QWidget

from explorer.core import text
from explorer.core.messages import tr
from explorer.core.progress import Progress
from explorer.gui.widgets import controls, labels, layouts

TICK_MILLISECONDS = 100
_BAR_STEPS = 1000


class Cancellable(Protocol):
    @property
    def progress(self) -> Progress | None:
        """None while nothing runs."""

    def cancel(self) -> None: ...


class ProgressBar(QProgressBar):
    def __init__(self, name: str) -> None:
        super().__init__(maximum=_BAR_STEPS, textVisible=False)
        self.setAccessibleName(name)

    def show_fraction(self, fraction: float | None) -> None:
        """With None, the bar only shows that work goes on."""
        if fraction is None:
            self.setMaximum(0)
        else:
            self.setMaximum(_BAR_STEPS)
            self.setValue(round(fraction * _BAR_STEPS))


class RunningBar(QWidget):
    cancelled = Signal()

    def __init__(self, work: Cancellable, activity: str, restart: Callable[[], None] | None = None) -> None:
        """`activity` is a label such as "Comparing"."""
        super().__init__()
        self._work = work
        self._activity = activity
        self._can_restart = restart is not None
        self._label = labels.Label(tone="muted")
        self._bar = ProgressBar(activity)
        self.cancel = controls.button(tr("Cancel"), self._stop)
        self._again = controls.button(tr("Start again"), restart or self.hide)
        layouts.row(self._label, (self._bar, 1), self.cancel, self._again, on=self)
        self._ticker = QTimer(self, interval=TICK_MILLISECONDS)
        self._ticker.timeout.connect(self._tick)
        self.hide()

    def watch(self) -> None:
        """Call this after starting the work. Work that ends at once never shows."""
        if not self._ticker.isActive():
            self.hide()
            self._ticker.start()

    def _tick(self) -> None:
        progress = self._work.progress
        if progress is None:
            self._ticker.stop()
            self.hide()
            return
        self._bar.show_fraction(progress.fraction if progress.total else None)
        # While a URL's index is fetched, there is a count but no total.
        if progress.done and not progress.total:
            words = tr("{activity}… {size} fetched", activity=self._activity, size=text.size(progress.done))
        else:
            words = tr("{activity}…", activity=self._activity)
        self._show(words, running=True)

    def _stop(self) -> None:
        self._work.cancel()
        if self._can_restart:
            self._ticker.stop()
            self._show(tr("Cancelled before the end."), running=False)
        self.cancelled.emit()

    def _show(self, words: str, running: bool) -> None:
        self._label.setText(words)
        self._bar.setVisible(running)
        self.cancel.setVisible(running)
        self._again.setVisible(not running)
        self.show()
