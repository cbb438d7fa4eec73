"""The top of a tab: what the file is, where its bytes go, and what would keep it from loading elsewhere."""

from typing import NamedTuple

from PySide6.QtCore import QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from explorer.analysis.summary import SHARE_LABELS, Summary
from explorer.core import text
from explorer.core.messages import joined, tr
from explorer.gui.widgets import controls, labels, layouts, theme
from explorer.gui.widgets.banner import Banner
from explorer.output.presets import CLEAN_WEIGHTS, SAME_ON_CPU, Preset

_TINTS = {"weights": "blue", "optimizer": "orange", "other": "muted"}
# A smaller share would be shown as 0%.
_SMALLEST_SHARE = 0.005
_BAR_WIDTH = 150
_BAR_HEIGHT = 10
_KEY_LEFT = _BAR_WIDTH + 12
_SWATCH = 8
# Before each label of the key, where its swatch is, and after it.
_LABEL_MARGIN = 13


class _Share(NamedTuple):
    fraction: float
    label: str
    tint: str


class _SharesBar(QWidget):
    """A stacked bar with its key beside it."""

    def __init__(self) -> None:
        super().__init__()
        self._shares: list[_Share] = []

    def show_sizes(self, sizes: dict[str, int]) -> None:
        total = sum(sizes.values()) or 1
        self._shares = [
            _Share(size / total, f"{SHARE_LABELS[kind]} {size / total:.0%}", _TINTS[kind])
            for kind, size in sizes.items()
            if size / total >= _SMALLEST_SHARE
        ]
        words = text.listed(f"{SHARE_LABELS[kind]} {text.size(size)}" for kind, size in sizes.items())
        self.setToolTip(words)
        self.setAccessibleName(words)
        self.setFixedSize(self.sizeHint())
        self.update()

    def _key_width(self, share: _Share) -> int:
        return self.fontMetrics().horizontalAdvance(share.label) + 2 * _LABEL_MARGIN

    def sizeHint(self) -> QSize:
        return QSize(_KEY_LEFT + sum(map(self._key_width, self._shares)), self.fontMetrics().height() + 4)

    def paintEvent(self, event: QPaintEvent) -> None:
        bar_top = (self.height() - _BAR_HEIGHT) / 2
        swatch_top = (self.height() - _SWATCH) / 2
        bar_left = 0.0
        key_left = _KEY_LEFT
        with QPainter(self) as painter:
            painter.setPen(QColor(theme.colours().text))
            for share in self._shares:
                tint = theme.named_colour(share.tint)
                length = _BAR_WIDTH * share.fraction
                width = self._key_width(share)
                painter.fillRect(QRectF(bar_left, bar_top, max(length - 1, 1), _BAR_HEIGHT), tint)
                painter.fillRect(QRectF(key_left, swatch_top, _SWATCH, _SWATCH), tint)
                label_box = QRectF(key_left + _LABEL_MARGIN, 0, width, self.height())
                painter.drawText(label_box, Qt.AlignmentFlag.AlignVCenter, share.label)
                bar_left += length
                key_left += width


class Header(QWidget):
    # With a Preset.
    export_wanted = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.facts = labels.ElidedLabel(bold=True)
        self._shares = _SharesBar()
        self._warnings = layouts.row()
        rows = layouts.column(self.facts, layouts.row(self._shares, None, self._warnings), on=self, spacing=4)
        rows.setContentsMargins(4, 0, 0, 0)

    def show_summary(self, summary: Summary) -> None:
        self.facts.setText(joined("  ·  ", summary.facts))
        self._shares.show_sizes(summary.shares)
        layouts.clear(self._warnings)
        if summary.wrappers:
            # TRANSLATORS: between the items of a list.
            prefixes = tr(" and ").join(f'"{name}"' for name in summary.wrappers)
            self._warn(
                tr("Keys carry {prefixes}", prefixes=prefixes), tr("Export clean weights"), CLEAN_WEIGHTS
            )
        if summary.accelerators:
            devices = text.printable(text.some(summary.accelerators, 1))
            self._warn(tr("Loads only on {devices}", devices=devices), tr("Export for CPU"), SAME_ON_CPU)

    def _warn(self, warning: str, button_title: str, preset: Preset) -> None:
        banner = Banner()
        banner.message.setWordWrap(False)
        self._warnings.addWidget(banner)
        banner.tell(
            warning, "warning", controls.button(button_title, lambda: self.export_wanted.emit(preset))
        )
