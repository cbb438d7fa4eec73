"""The card that lists a comparison's tensors and settings: the largest change first, or as a tree."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QSplitter, QStackedWidget

from explorer.core.messages import tr
from explorer.documents.rows import opened_far_enough
from explorer.gui.compare.columns import COLUMNS, ranked_columns
from explorer.gui.compare.filters import RowTest
from explorer.gui.compare.outline import VALUES, DiffNode
from explorer.gui.compare.ranking import Ranking
from explorer.gui.widgets import layouts
from explorer.gui.widgets.cards import Card
from explorer.gui.widgets.chips import Chip, ChipRow
from explorer.gui.widgets.tree_view import TreeView

_ROWS_AT_FIRST = 24
_SHARE_FOR_THE_TREE = 0.62


def _any_row(node: DiffNode) -> bool:
    """With a filter, however idle, a view works its rows out on a worker."""
    return True


class DifferenceLists(Card):
    current_changed = Signal(object)

    def __init__(self) -> None:
        self.ranked: TreeView[DiffNode] = TreeView(tr("Largest first"), ranked_columns(None))
        self.tree: TreeView[DiffNode] = TreeView(tr("Differences"), COLUMNS)
        # TRANSLATORS: the two ways to list a comparison's tensors.
        views = {self.ranked: tr("Largest first"), self.tree: tr("Tree")}
        self.choice = ChipRow(tr("Order of the list"), views)
        self._stack = QStackedWidget()
        tools = layouts.row(
            (self.choice, 1),
            self._step_button(tr("Previous"), tr("Previous difference"), "Shift+F3", -1),
            self._step_button(tr("Next"), tr("Next difference"), "F3", 1),
        )
        super().__init__("", tools, (self._stack, 1))
        self.current: DiffNode | None = None
        for view in views:
            view.detail = lambda node: node.remark
            view.current_changed.connect(self._follow)
            self._stack.addWidget(view)
        self.ranked.set_filter(_any_row)
        self.choice.chosen.connect(self._switch)

    @property
    def view(self) -> TreeView[DiffNode]:
        return self.choice.current or self.ranked

    @property
    def busy(self) -> bool:
        return self.ranked.busy or self.tree.busy

    def _step_button(self, title: str, hint: str, keys: str, by: int) -> Chip:
        """It reaches differences inside closed branches too."""
        button = Chip(title, lambda: self.view.step_to(lambda node: node.differs, by))
        button.setShortcut(keys)
        button.setToolTip(f"{hint} ({keys})")
        return button

    def show_tree(self, roots: list[DiffNode]) -> None:
        opened = opened_far_enough(roots[:1], lambda node: bool(node.children), _ROWS_AT_FIRST)
        self.tree.show_tree(roots, opened | {VALUES} | {node.path for node in roots[:1]})

    def show_ranking(self, ranking: Ranking) -> None:
        self.ranked.set_columns(ranked_columns(ranking.scale))
        self.ranked.show_tree(ranking.rows)

    def set_filter(self, wanted: RowTest | None) -> None:
        self.tree.set_filter(wanted)
        self.ranked.set_filter(wanted or _any_row)

    def reveal(self, path: str | None) -> None:
        """With None, the rows are only put in order again."""
        self.view.arrange(path)

    def clear(self) -> None:
        self.current = None
        self.tree.clear()
        self.ranked.clear()

    def _switch(self) -> None:
        if self.view is self.tree:
            self._make_room_for_columns()
        self._stack.setCurrentWidget(self.view)
        self.reveal(self.current.path if self.current else None)

    def _make_room_for_columns(self) -> None:
        splitter = self.parent()
        assert isinstance(splitter, QSplitter)
        own, other = splitter.sizes()
        wanted = max(own, int(_SHARE_FOR_THE_TREE * (own + other)))
        splitter.setSizes([wanted, own + other - wanted])

    def _follow(self, node: DiffNode) -> None:
        if node is self.view.current():
            self.current = node
            self.current_changed.emit(node)
