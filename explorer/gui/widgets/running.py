"""A line that shows a scan's progress, and lets the user stop it and start it again."""

from collections.abc import Callable
from typing import Protocol

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QProgressBar, QWidget

from explorer.core import text
from explorer.core.progress import Progress
from explorer.gui.widgets import controls


class Work(Protocol):
    @property
    def progress(self) -> Progress | None: ...

    def cancel(self) -> None: ...


class RunningBar(QWidget):
    cancelled = Signal()

    def __init__(self, work: Work, verb: str, restart: Callable[[], None] | None = None) -> None:
        super().__init__()
        self._work, self._verb, self._can_restart = work, verb, restart is not None
        self._label = controls.Label(tone="muted")
        self._bar = controls.configured(QProgressBar(), maximum=1000, textVisible=False, accessibleName=verb)
        self.cancel, self._again = (
            controls.button("Cancel", self._stop),
            controls.button("Start again", restart or self.hide),
        )
        controls.row(self._label, (self._bar, 1), self.cancel, self._again, on=self)
        self._ticker = QTimer(self, interval=100)
        self._ticker.timeout.connect(self._tick)
        self.hide()

    def watch(self) -> None:
        """Call this after starting the work. Work that ends at once never shows."""
        if not self._ticker.isActive():
            self.hide()
            self._ticker.start()

    def _tick(self) -> None:
        if (progress := self._work.progress) is None:
            self._ticker.stop()
            self.hide()
            return
        # While a URL's index is fetched, there is a count but no total.
        fetched = f" {text.size(progress.done)} fetched" * bool(progress.done and not progress.total)
        self._bar.setMaximum(1000 if progress.total else 0)
        self._bar.setValue(round(progress.fraction * 1000))
        self._show(f"{self._verb}…{fetched}", running=True)

    def _stop(self) -> None:
        self._work.cancel()
        if self._can_restart:
            self._ticker.stop()
            self._show("Cancelled before the end.", running=False)
        self.cancelled.emit()

    def _show(self, words: str, running: bool) -> None:
        self._label.setText(words)
        self._bar.setVisible(running)
        self.cancel.setVisible(running)
        self._again.setVisible(not running)
        self.show()
