"""The card with the model map, shaded by change."""

from PySide6.QtCore import Signal

from explorer.analysis.diff.change_map import ChangeMap
from explorer.analysis.diff.comparison import TensorPair
from explorer.analysis.model_map.cells import Cell
from explorer.analysis.model_map.geometry import place
from explorer.core.messages import tr
from explorer.gui.tasks import memory
from explorer.gui.widgets import layouts, tokens
from explorer.gui.widgets.cards import Card
from explorer.gui.widgets.model_map import ModelMapView
from explorer.gui.widgets.theme import line_height


class ChangeMapCard(Card):
    # With the path of the layer's most changed tensor.
    chosen = Signal(str)

    def __init__(self, tools: layouts.Item) -> None:
        self.view = ModelMapView(
            tr("Relative change by layer"), tr("‖B − A‖ / ‖A‖. Click a layer to see it.")
        )
        super().__init__(tr("Relative change"), (self.view, 1), beside=tools)
        self._changes: ChangeMap | None = None
        self.view.chosen.connect(self._choose)

    def show_statement(self, statement: str) -> None:
        memory.release(self._changes)
        self._changes = self.view.describe = None
        self.view.show_statement(statement)

    def show_changes(self, changes: ChangeMap) -> None:
        self._changes = changes
        self.view.describe = changes.readings.__getitem__
        self.view.show_map(changes.model_map, changes.colouring)
        self._limit_height()

    def _limit_height(self) -> None:
        """What a small map cannot fill goes to the cards below."""
        canvas, metrics = self.view.canvas, self.view.canvas.fontMetrics()
        width = max(canvas.viewport().width() - tokens.GAP, 1)
        room = self.screen().size().height()
        tallest = place(canvas.map, width, room, metrics.horizontalAdvance, line_height(canvas.font())).height
        spare = tallest + tokens.GAP - canvas.minimumSizeHint().height()
        self.setMaximumHeight(self.minimumSizeHint().height() + max(int(spare), 0))

    def select(self, pair: TensorPair | None) -> None:
        cell = self._changes.cells.get(pair) if self._changes and pair else None
        self.view.select([cell] if cell else [])

    def _choose(self, cell: Cell) -> None:
        assert self._changes is not None
        pair = self._changes.largest[cell]
        self.chosen.emit(pair.shown_path)
