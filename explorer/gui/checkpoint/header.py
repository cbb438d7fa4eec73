"""The top of a tab: what the file is, where its bytes go, and what to do about its findings."""

from PySide6.QtCore import QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from explorer.analysis.summary import Summary
from explorer.core import text
from explorer.gui.widgets import controls, theme
from explorer.output.presets import CLEAN_WEIGHTS, SAME_ON_CPU

_BAR_WIDTH = 150
_TINTS = {"weights": "blue", "optimizer": "orange", "other": "muted"}


class _Shares(QWidget):
    """A stacked bar with its key beside it."""

    def __init__(self) -> None:
        super().__init__()
        self._shares: dict[str, float] = {}

    def show_shares(self, sizes: dict[str, int]) -> None:
        total = sum(sizes.values()) or 1
        self._shares = {name: size / total for name, size in sizes.items() if size / total >= 0.005}
        words = ", ".join(f"{name} {text.size(size)}" for name, size in sizes.items())
        self.setToolTip(words)
        self.setAccessibleName(words)
        self.setFixedSize(self.sizeHint())
        self.update()

    def _key(self) -> list[tuple[str, str, int]]:
        labels = {name: f"{name} {share:.0%}" for name, share in self._shares.items()}
        return [
            (name, label, self.fontMetrics().horizontalAdvance(label) + 26) for name, label in labels.items()
        ]

    def sizeHint(self) -> QSize:
        return QSize(
            _BAR_WIDTH + 12 + sum(width for *_, width in self._key()), self.fontMetrics().height() + 4
        )

    def paintEvent(self, event: QPaintEvent) -> None:
        colours, middle, bar_left, key_left = theme.colours(), self.height() / 2, 0.0, _BAR_WIDTH + 12.0
        with QPainter(self) as painter:
            painter.setPen(QColor(colours.text))
            for name, label, width in self._key():
                tint, length = QColor(getattr(colours, _TINTS[name])), _BAR_WIDTH * self._shares[name]
                painter.fillRect(QRectF(bar_left, middle - 5, max(length - 1, 1), 10), tint)
                painter.fillRect(QRectF(key_left, middle - 4, 8, 8), tint)
                painter.drawText(
                    QRectF(key_left + 13, 0, width, self.height()), Qt.AlignmentFlag.AlignVCenter, label
                )
                bar_left, key_left = bar_left + length, key_left + width


class Header(QWidget):
    export_wanted = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.facts = controls.ElidedLabel(bold=True)
        self._shares = _Shares()
        self._findings = controls.row()
        controls.column(
            self.facts, controls.row(self._shares, None, self._findings), on=self, spacing=4
        ).setContentsMargins(4, 0, 0, 0)

    def show_summary(self, summary: Summary) -> None:
        self.facts.setText("  ·  ".join(summary.facts))
        self._shares.show_shares(summary.shares)
        controls.clear(self._findings)
        if summary.wrappers:
            self._add_finding(
                "Keys carry " + " and ".join(f'"{name}"' for name in summary.wrappers),
                "Export clean weights",
                CLEAN_WEIGHTS.name,
            )
        if summary.accelerators:
            self._add_finding(
                f"Loads only on {text.printable(text.some(summary.accelerators, 1))}",
                "Export for CPU",
                SAME_ON_CPU.name,
            )

    def _add_finding(self, finding: str, fix: str, preset: str) -> None:
        banner = controls.Banner()
        banner.message.setWordWrap(False)
        self._findings.addWidget(banner)
        banner.tell(finding, "warning", controls.button(fix, lambda: self.export_wanted.emit(preset)))
