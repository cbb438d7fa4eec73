"""What every plot shares: the theme's colours, readable axes, and saving as a picture."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QFrame, QWidget

from explorer.core import text
from explorer.core.messages import tr
from explorer.gui import settings
from explorer.gui.plots.legend import Legend
from explorer.gui.saving.small_files import save_picture
from explorer.gui.widgets import controls, labels, layouts, theme, tokens
from explorer.gui.widgets.chips import Chip

pg.setConfigOptions(antialias=True, imageAxisOrder="row-major")

_MAX_FLOAT_EXPONENT = 308


def colour(name: str, alpha: int = 255) -> QColor:
    made = theme.named_colour(name)
    made.setAlpha(alpha)
    return made


def _power_tick(exponent: float, spacing: float) -> str:
    power = 10.0 ** min(exponent, _MAX_FLOAT_EXPONENT)
    if not exponent % 1:
        return text.number(power, 4)
    # Between two powers of ten, a tick is labelled only where too few of them are in view.
    return text.number(power, 2) if spacing < 0.5 else ""


def _plain_tick(value: float, spacing: float) -> str:
    is_rounding_error = abs(value) < spacing / 1000
    return text.number(0.0 if is_rounding_error else float(value), 6)


class Axis(pg.AxisItem):  # type: ignore[misc]
    """Spells its numbers as the rest of the window does. With `powers`, the data are logarithms."""

    def __init__(self, edge: str, whole: bool = False) -> None:
        super().__init__(edge)
        self.powers = False
        self.whole = whole
        self.enableAutoSIPrefix(False)
        self.setStyle(maxTextLevel=1, maxTickLevel=1, tickFont=theme.font(tokens.SMALL))

    def follow_theme(self) -> None:
        self.setPen(colour("line"))
        self.setTextPen(colour("muted"))

    def tickSpacing(self, low: float, high: float, size: float) -> list[tuple[float, float]]:
        """Whole powers of ten are enough, once two of them are sure to be in view."""
        levels: list[tuple[float, float]] = super().tickSpacing(low, high, size)
        return [(1, 0)] if self.powers and high - low >= 2 and levels[0][0] < 1 else levels

    def tickStrings(self, values: Sequence[float], scale: float, spacing: float) -> list[str]:
        if self.powers:
            return [_power_tick(value, spacing) for value in values]
        if self.whole:
            return ["" if value % 1 else f"{int(value):,}" for value in values]
        return [_plain_tick(value, spacing) for value in values]


class Plot(QWidget):
    """Subclasses keep their data and draw it in `draw`, which is called again when the theme changes."""

    def __init__(self, name: str, file_stem: str) -> None:
        """`file_stem` is the name that is suggested for a saved picture."""
        super().__init__()
        self._file_stem = file_stem
        self.setAccessibleName(name)
        self.canvas = pg.GraphicsLayoutWidget()
        self.canvas.ci.setContentsMargins(0, tokens.GAP, tokens.GAP, 0)
        self.canvas.setFrameShape(QFrame.Shape.NoFrame)
        self.canvas.setMinimumHeight(110)
        self.canvas.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.canvas.customContextMenuRequested.connect(self._open_menu)
        self.readout = labels.ElidedLabel(tone="muted", scale=tokens.SMALL)
        save = Chip(tr("Save PNG…"), self.save)
        self.tools = layouts.row((self.readout, 1), save)
        self.key = Legend()
        self._picture = layouts.panel(self.key, (self.canvas, 1), spacing=0)
        # A saved picture has no card behind it.
        self._picture.setBackgroundRole(QPalette.ColorRole.Base)
        layouts.column((self._picture, 1), self.tools, on=self, spacing=0)
        self.items: list[Any] = []
        theme.current.changed.connect(self.redraw)

    def add_item(self, whole_x: bool = False, whole_y: bool = False) -> Any:
        axes = {"bottom": Axis("bottom", whole_x), "left": Axis("left", whole_y)}
        item = self.canvas.addPlot(axisItems=axes, enableMenu=False)
        item.hideButtons()
        self.items.append(item)
        return item

    def redraw(self) -> None:
        self.canvas.setBackground(colour("base"))
        for item in self.items:
            for edge in ("bottom", "left"):
                item.getAxis(edge).follow_theme()
        self.draw()

    def draw(self) -> None:
        raise NotImplementedError

    def reset_zoom(self) -> None:
        for item in self.items:
            item.enableAutoRange()

    def save(self) -> None:
        folder = Path(settings.text("folder") or Path.home())
        save_picture(self, self._picture.grab(), folder / f"{self._file_stem}.png")

    def _open_menu(self, point: QPoint) -> None:
        menu = controls.popup_menu(self)
        controls.action(menu, tr("Reset zoom"), self.reset_zoom)
        controls.action(menu, tr("Save as PNG…"), self.save)
        menu.popup(self.canvas.mapToGlobal(point))
