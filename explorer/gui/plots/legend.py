"""The key to a plot's curves. It stands above the plot, so that it hides none of them."""

from collections.abc import Sequence
from typing import Any

import pyqtgraph as pg
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from explorer.core.text import printable
from explorer.gui.widgets import labels, layouts, tokens
from explorer.gui.widgets.flow import Flow

_MAX_NAME = 28


class _Sample(QWidget):
    """A piece of a curve, with its dashes and symbol."""

    def __init__(self, curve: Any) -> None:
        super().__init__()
        self._sample = pg.ItemSample(curve)
        self.setFixedSize(self._sample.boundingRect().size().toSize())

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self._sample.paint(painter)


def _entry(curve: Any, name: str) -> QWidget:
    entry = QWidget()
    entry.setToolTip(labels.tip(name))
    shown = name if len(name) <= _MAX_NAME else "…" + name[1 - _MAX_NAME :]
    label = labels.Label(printable(shown), tone="muted", scale=tokens.SMALL)
    layouts.row(_Sample(curve), label, on=entry, spacing=tokens.TIGHT)
    return entry


class Legend(Flow):
    def __init__(self) -> None:
        super().__init__(spacing=tokens.MARGIN)
        self.hide()

    def show_curves(self, curves: Sequence[tuple[Any, str]]) -> None:
        """Each with its name."""
        self.show_widgets(*(_entry(curve, name) for curve, name in curves))
        self.setVisible(bool(curves))
