"""The row of figures at the top of the overview."""

from collections.abc import Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent
from PySide6.QtWidgets import QWidget

from explorer.core.messages import tr
from explorer.documents.overview.figures import Figure
from explorer.gui.widgets import labels, layouts
from explorer.gui.widgets.cards import Tile


class _HealthTile(Tile):
    clicked = Signal()

    def __init__(self) -> None:
        super().__init__(tr("Health"), "…", "muted")
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.clicked.emit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space):
            self.clicked.emit()
        else:
            super().keyPressEvent(event)


class Tiles(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.health = _HealthTile()
        self.figures: dict[str, str] = {}
        self._row = layouts.row(self.health, on=self)
        self._tiles: list[Tile] = []

    def show_figures(self, figures: Sequence[Figure], with_health: bool) -> None:
        for tile in self._tiles:
            tile.hide()
            tile.deleteLater()
        self.figures = {figure.caption: figure.value for figure in figures}
        self._tiles = [Tile(figure.caption, figure.value) for figure in figures]
        for at, (tile, figure) in enumerate(zip(self._tiles, figures, strict=True)):
            if figure.source:
                for part in (tile, tile.caption, tile.figure):
                    part.setToolTip(labels.tip(figure.source))
            self._row.insertWidget(at, tile)
        self.health.setVisible(with_health)
