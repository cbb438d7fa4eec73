"""The card with the selected tensor's A, B and B − A."""

from PySide6.QtCore import Qt

from explorer.core.messages import tr
from explorer.gui.checkpoint.inspector.pictures import Pictures
from explorer.gui.compare.outline import DiffNode
from explorer.gui.widgets.cards import Card


class PairCard(Card):
    def __init__(self, pictures: Pictures) -> None:
        self.pictures = pictures
        super().__init__("", (self.pictures, 1), beside=self.pictures.choice)
        self.title.elide = Qt.TextElideMode.ElideLeft
        # The title gives way to the choice, which would otherwise wrap.
        pictures.choice.setMinimumWidth(pictures.choice.sizeHint().width())

    def show_node(self, node: DiffNode | None) -> None:
        self.show_title(node.shown_path if node else "")
        if node and node.is_setting:
            self.pictures.show_nothing(node.detail)
        elif node is None or node.pair is None:
            self.pictures.show_nothing(tr("Select a tensor to see A, B and B − A."))
        elif node.pair.b is None:
            self.pictures.show_nothing(tr("Only A has this tensor."))
        elif node.pair.a is None:
            self.pictures.show_nothing(tr("Only B has this tensor."))
        else:
            self.pictures.show_tensors(*node.pair.both)
