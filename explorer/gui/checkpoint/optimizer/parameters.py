"""The table of the selected groups' parameters."""

from collections.abc import Sequence
from glob import escape

from PySide6.QtCore import QPoint, Qt, Signal

from explorer.core import text
from explorer.core.messages import tr, tr_count
from explorer.edits.state import ResetMomentum
from explorer.gui.checkpoint.optimizer.facts import StepCounts
from explorer.gui.widgets import controls
from explorer.gui.widgets.tables import Column, Table
from explorer.training.naming.names import Naming
from explorer.training.naming.relations import Relation
from explorer.training.optimizers.base import Group, Optimizer

_MAX_CANDIDATES = 8
# Thousands of parameters may each have thousands of candidates.
_MAX_COMPARED = 32


def shared_by(candidates: Sequence[str]) -> str:
    """What an open parameter's possible names have in common, such as layers.0.attention.?.weight."""
    if len(candidates) > _MAX_COMPARED:
        return ""
    steps = [name.split(".") for name in candidates]
    if len({len(one) for one in steps}) != 1:
        return ""
    shared = [alike[0] if len(set(alike)) == 1 else "?" for alike in zip(*steps, strict=True)]
    return ".".join(shared) if "?" in shared and set(shared) != {"?"} else ""


def _name(row: Relation) -> str:
    return row.name.text if row.name else shared_by(row.candidates) or tr("not settled by the file")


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
    return "\n".join(f"{name}: {row.optimizer.buffer_meaning(name)}" for name in row.slot.state)


class ParametersTable(Table[Relation]):
    edits_wanted = Signal(object)
    path_wanted = Signal(str)

    def __init__(self) -> None:
        columns = [
            Column(tr("Parameter"), _name, mark=lambda row: None if row.name else "muted", tooltip=_name_tip),
            Column(tr("Shape"), _shape, 11),
            Column(tr("State"), self._state, 10, right=True, tooltip=_buffers),
        ]
        super().__init__(tr("Parameters"), columns)
        # Long names differ at their ends: an adapter's all start with base_model.model.
        self.setTextElideMode(Qt.TextElideMode.ElideLeft)
        self._step_counts: StepCounts = {}
        self.activated.connect(self._show_in_tree)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.customContextMenuRequested.connect(self._open_menu)

    def show_groups(self, optimizer: Optimizer, naming: Naming, groups: list[Group]) -> None:
        positions = (at for group in groups for at in optimizer.members[group.number])
        self.show_rows(
            [
                Relation(optimizer, optimizer.slots[at], naming.names[at], naming.candidates.get(at, ()))
                for at in positions
            ]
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
        row = self.current()
        if row is None:
            return
        if path := next(iter(row.paths().values()), row.slot.path):
            self.path_wanted.emit(path)

    def _open_menu(self, point: QPoint) -> None:
        menu = controls.popup_menu(self)
        controls.action(menu, tr("Show in the tree"), self._show_in_tree)
        resets = [
            ResetMomentum(escape(row.name.text), row.optimizer.path) for row in self.chosen() if row.name
        ]
        if resets:
            controls.action(menu, tr("Reset momentum"), lambda: self.edits_wanted.emit(resets))
        menu.popup(self.viewport().mapToGlobal(point))
