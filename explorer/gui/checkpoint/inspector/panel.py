"""Follows the tree's selection: what it is, its links to the optimizer, and its pictures or value."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QStackedWidget, QWidget

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CheckpointError
from explorer.core.messages import tr
from explorer.core.tensor import Tensor
from explorer.documents.entries import Entry
from explorer.formats.pickles.arrays import as_array, is_scalar
from explorer.gui.checkpoint.inspector.facts import how_quantized, remarks_on, tensor_facts, value_facts
from explorer.gui.checkpoint.inspector.pictures import Pictures
from explorer.gui.checkpoint.inspector.plain_value import PlainValuePane
from explorer.gui.checkpoint.inspector.statistics_grid import StatisticsGrid
from explorer.gui.checkpoint.selection_title import SelectionTitle
from explorer.gui.checkpoint.tensor_statistics import StatisticsCache
from explorer.gui.widgets import labels, layouts
from explorer.gui.widgets.cards import Card
from explorer.gui.widgets.chips import Chip
from explorer.gui.widgets.flow import Flow
from explorer.gui.widgets.tokens import TIGHT
from explorer.training.naming.relations import Relation, meaning_at, relations

if TYPE_CHECKING:
    from explorer.analysis.measures.statistics import Statistics

_MAX_LINKS = 5
_MAX_LINK_LETTERS = 24


def _tensor_of(entry: Entry) -> Tensor | None:
    """A numpy array is shown as a tensor, and a numpy scalar as a value."""
    if entry.tensor:
        return entry.tensor
    return None if is_scalar(entry.value) else as_array(entry.value)


def _link(title: str, hint: str, follow: Callable[[], object]) -> Chip:
    link = Chip(title, follow)
    link.setToolTip(labels.tip(hint))
    return link


class Inspector(QWidget):
    path_wanted = Signal(str)
    group_wanted = Signal(str, int)
    edit_wanted = Signal(object)
    failed = Signal(CheckpointError)

    def __init__(self, statistics_cache: StatisticsCache) -> None:
        super().__init__()
        self._statistics_cache = statistics_cache
        # None for a dropped row, whose faults are no longer the checkpoint's.
        self._path: str | None = None
        self.heading = SelectionTitle()
        self.title, self.facts = self.heading.title, self.heading.facts
        self._links = Flow(spacing=TIGHT)
        self.value = PlainValuePane()
        self.value.edit_wanted.connect(self.edit_wanted)
        # These are built for the first tensor, so that the window's first paint does not wait for them.
        self.numbers: StatisticsGrid | None = None
        self._pictures: Pictures | None = None
        self._blank = QWidget()
        self._stack = QStackedWidget()
        self._stack.addWidget(self._blank)
        self._stack.addWidget(self.value)
        layouts.column(Card("", self.heading, self._links, (self._stack, 1)), on=self)

    @property
    def pictures(self) -> Pictures:
        if self._pictures is None:
            self.numbers, self._pictures = StatisticsGrid(), Pictures()
            self._pictures.measured.connect(self._show_statistics)
            self._pictures.zeros_counted.connect(self.numbers.show_zeros)
            self._pictures.failed.connect(self.failed)
            self._tensor_pane = layouts.panel(self.numbers, (self._pictures, 1))
            self._stack.addWidget(self._tensor_pane)
        return self._pictures

    def clear(self) -> None:
        self._begin("")
        self._stack.setCurrentWidget(self._blank)

    def inspect(self, checkpoint: Checkpoint, entry: Entry) -> None:
        self._path = None if entry.dropped else entry.path
        title, meaning = entry.path.removesuffix(".") or entry.name, meaning_at(checkpoint, entry.path)
        tensor, remarks = _tensor_of(entry), remarks_on(checkpoint, entry.path)
        if tensor is None:
            self._begin(title, value_facts(entry), meaning, *remarks)
            self._stack.setCurrentWidget(self.value if self.value.show_entry(entry) else self._blank)
            return
        tie = tr("Tied to {path}", path=entry.tied_to) if entry.tied_to else ""
        self._begin(title, tensor_facts(tensor), how_quantized(tensor), tie, meaning, *remarks)
        if relation := relations(checkpoint).get(tensor.identity):
            self._add_links(relation, entry.tied_to or entry.path)
        self.pictures.show_tensors(tensor)
        assert self.numbers is not None
        self.numbers.show_waiting()
        self._stack.setCurrentWidget(self._tensor_pane)

    def _begin(self, title: str, *facts: str) -> None:
        """Takes away what belongs to the earlier selection."""
        self.value.leave()
        self.heading.tell(title, *facts)
        self._links.hide()
        if self._pictures:
            self._pictures.show_tensors()

    def _add_links(self, relation: Relation, path: str) -> None:
        group = relation.optimizer.groups[relation.slot.group]
        if group.lr is None:
            title = tr("group {number}", number=group.number)
        else:
            title = tr("group {number} · lr {lr}", number=group.number, lr=text.number(group.lr, 4))
        show_group = partial(self.group_wanted.emit, relation.optimizer.path, group.number)
        links = [_link(title, tr("Show this group"), show_group)]
        for name, target in list(relation.paths().items())[:_MAX_LINKS]:
            link = _link(name[:_MAX_LINK_LETTERS], target, partial(self.path_wanted.emit, target))
            link.setCheckable(True)
            link.setChecked(target == path)
            links.append(link)
        self._links.show_widgets(*links)
        self._links.show()

    def _show_statistics(self, tensors: list[Tensor], statistics: "list[Statistics | None]") -> None:
        if self._path is not None:
            self._statistics_cache.record(self._path, tensors[0], statistics[0])
            self._statistics_cache.changed.emit()
        assert self.numbers is not None
        self.numbers.show_statistics(statistics[0])
