"""What every plot shares: the theme's colours, readable axes, and saving as a picture."""

import html
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QWidget

from explorer.core import text
from explorer.gui import settings
from explorer.gui.widgets import controls, theme
from explorer.gui.widgets.saving import save_picture

pg.setConfigOptions(antialias=True, imageAxisOrder="row-major")

_MAX_LEGEND_NAME = 22


def colour(name: str, alpha: int = 255) -> QColor:
    made = QColor(getattr(theme.colours(), name))
    made.setAlpha(alpha)
    return made


def legend_columns(names: Sequence[str]) -> int:
    if sum(len(name) + 6 for name in names) < 40:
        return max(len(names), 1)
    return 2 if len(names) > 3 else 1


class Axis(pg.AxisItem):  # type: ignore[misc]
    """Spells its numbers as the rest of the window does. With `powers`, the data are logarithms."""

    def __init__(self, side: str, whole: bool = False) -> None:
        super().__init__(side)
        self.powers = False
        self.whole = whole
        self.enableAutoSIPrefix(False)
        self.setStyle(maxTextLevel=1, maxTickLevel=1)

    def tickStrings(self, values: Sequence[float], scale: float, spacing: float) -> list[str]:
        if self.powers:
            whole = spacing >= 0.5
            return [
                "" if whole and value % 1 else text.number(10.0 ** min(value, 308), 2 if value % 1 else 4)
                for value in values
            ]
        if self.whole:
            return ["" if value % 1 else f"{int(value):,}" for value in values]
        return [text.number(0.0 if abs(value) < spacing / 1e3 else float(value), 6) for value in values]


class Plot(QWidget):
    """Subclasses keep their data and draw it in `draw`, which is called again when the theme changes."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.canvas = pg.GraphicsLayoutWidget()
        self.canvas.ci.setContentsMargins(2, 8, 12, 2)
        self.canvas.setMinimumHeight(110)
        self.canvas.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.canvas.customContextMenuRequested.connect(self._open_menu)
        self.readout = controls.ElidedLabel(tone="muted")
        save = controls.button("Save PNG…", self.save)
        save.setFlat(True)
        self.tools = controls.row((self.readout, 1), save, spacing=4)
        self.tools.setContentsMargins(6, 0, 2, 2)
        controls.column((self.canvas, 1), self.tools, on=self, spacing=2)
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
        for axis in (item.getAxis(side) for item in self.items for side in ("bottom", "left")):
            axis.setPen(colour("line"))
            axis.setTextPen(colour("muted"))
        self.draw()

    def draw(self) -> None:
        raise NotImplementedError

    def legend(self, item: Any, entries: Sequence[tuple[Any, str]], left: bool = False) -> None:
        legend = item.addLegend(verSpacing=-6)
        legend.setOffset((4 if left else -4, 2))
        legend.clear()
        legend.setColumnCount(legend_columns([name for _, name in entries]))
        legend.setLabelTextColor(colour("text"))
        legend.setBrush(colour("base", 200))
        for curve, name in entries:
            shown = text.printable(
                name if len(name) <= _MAX_LEGEND_NAME else "…" + name[1 - _MAX_LEGEND_NAME :]
            )
            legend.addItem(curve, html.escape(shown))  # pyqtgraph reads it as HTML
        legend.setVisible(bool(entries))

    def reset_zoom(self) -> None:
        for item in self.items:
            item.enableAutoRange()

    def save(self) -> None:
        name = self.accessibleName().lower().replace(" ", "_")
        save_picture(self, self.canvas.grab(), Path(settings.text("folder") or Path.home()) / f"{name}.png")

    def _open_menu(self, point: QPoint) -> None:
        menu = controls.popup_menu(self)
        controls.action(menu, "Reset zoom", self.reset_zoom)
        controls.action(menu, "Save as PNG…", self.save)
        menu.popup(self.canvas.mapToGlobal(point))
