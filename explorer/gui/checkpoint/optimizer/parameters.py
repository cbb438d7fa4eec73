"""The table of the selected groups' parameters."""

from collections.abc import Sequence
from glob import escape

from PySide6.QtCore import QPoint, Qt, Signal

from explorer.core import text
from explorer.core.messages import labelled, tr, tr_count
from explorer.documents.optimizer.descriptions import shown_name
from explorer.edits.state import ResetMomentum
from explorer.gui.checkpoint.optimizer.facts import StepCounts
from explorer.gui.widgets import controls
from explorer.gui.widgets.table_model import Column
from explorer.gui.widgets.tables import Table
from explorer.training.naming.relations import Relation
from explorer.training.naming.results import Naming
from explorer.training.optimizers.base import Optimizer

_MAX_CANDIDATES = 8


def _name_tip(row: Relation) -> str:
    if row.name is None:
        if not row.candidates:
            return ""
        return tr(
            "The files do not settle which of these it is: {names}.",
            names=text.some(row.candidates, _MAX_CANDIDATES),
        )
    certainty = tr("The name is exact.") if row.name.certainty == "exact" else tr("The name is inferred.")
    return f"{row.name.text}\n{certainty}"


def _shape(row: Relation) -> str:
    shape = row.name.weight.tensor.shape if row.name and row.name.weight else row.slot.shape
    return "" if shape is None else text.shape(shape)


def _buffers(row: Relation) -> str:
    return "\n".join(labelled(name, row.optimizer.buffer_meaning(name)) for name in row.slot.state)


class ParametersTable(Table[int]):
    """Its rows are the positions of slots."""

    edits_wanted = Signal(object)
    path_wanted = Signal(str)

    def __init__(self) -> None:
        row = self._relation
        columns = [
            Column(
                tr("Parameter"),
                lambda at: shown_name(self._naming, at) or tr("not settled by the file"),
                mark=lambda at: None if row(at).name else "muted",
                tooltip=lambda at: _name_tip(row(at)),
            ),
            Column(tr("Shape"), lambda at: _shape(row(at)), 13, right=True),
            Column(
                tr("State"),
                lambda at: self._state(row(at)),
                9,
                right=True,
                tooltip=lambda at: _buffers(row(at)),
            ),
        ]
        super().__init__(tr("Parameters"), columns)
        # Long names differ at their ends: an adapter's all start with base_model.model.
        self.setTextElideMode(Qt.TextElideMode.ElideLeft)
        self._optimizer: Optimizer | None = None
        self._naming = Naming([], "", [])
        self._step_counts: StepCounts = {}
        self.activated.connect(self._show_in_tree)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.customContextMenuRequested.connect(self._open_menu)

    def show_slots(self, optimizer: Optimizer, naming: Naming, positions: Sequence[int]) -> None:
        self._optimizer, self._naming = optimizer, naming
        self.show_rows(positions)

    def _relation(self, at: int) -> Relation:
        assert self._optimizer is not None
        naming = self._naming
        return Relation(
            self._optimizer, self._optimizer.slots[at], naming.names[at], naming.candidates.get(at, ())
        )

    def show_steps(self, step_counts: StepCounts) -> None:
        self._step_counts = step_counts
        self.viewport().update()

    def _state(self, row: Relation) -> str:
        slot = row.slot
        if slot.path in self._step_counts:
            return tr("step {step:,}", step=self._step_counts[slot.path])
        return (
            tr_count("{count:,} buffer", "{count:,} buffers", len(slot.state)) if slot.state else tr("none")
        )

    def _show_in_tree(self) -> None:
        if (position := self.current()) is None:
            return
        row = self._relation(position)
        if path := next(iter(row.paths().values()), row.slot.path):
            self.path_wanted.emit(path)

    def _open_menu(self, point: QPoint) -> None:
        menu = controls.popup_menu(self)
        controls.action(menu, tr("Show in the tree"), self._show_in_tree)
        rows = map(self._relation, self.chosen())
        resets = [ResetMomentum(escape(row.name.text), row.optimizer.path) for row in rows if row.name]
        if resets:
            controls.action(menu, tr("Reset momentum"), lambda: self.edits_wanted.emit(resets))
        menu.popup(self.viewport().mapToGlobal(point))
