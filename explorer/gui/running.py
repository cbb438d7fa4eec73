"""A line that shows a scan's progress, and lets the user stop it and start it again."""

from collections.abc import Callable

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QProgressBar, QWidget

from explorer.core import text
from explorer.gui import widgets
from explorer.gui.background import Latest


class RunningBar(QWidget):
    cancelled = Signal()

    def __init__(self, work: Latest, verb: str, restart: Callable[[], None]) -> None:
        super().__init__()
        self._work, self._verb = work, verb
        self._label = widgets.Label(tone="muted")
        self._bar = widgets.configured(QProgressBar(), maximum=1000, textVisible=False, accessibleName=verb)
        self.cancel, self._again = (
            widgets.button("Cancel", self._stop),
            widgets.button("Start again", restart),
        )
        widgets.row(self._label, (self._bar, 1), self.cancel, self._again, on=self)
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
        self._ticker.stop()
        self._work.cancel()
        self._show("Cancelled before the end.", running=False)
        self.cancelled.emit()

    def _show(self, words: str, running: bool) -> None:
        self._label.setText(words)
        self._bar.setVisible(running)
        self.cancel.setVisible(running)
        self._again.setVisible(not running)
        self.show()
