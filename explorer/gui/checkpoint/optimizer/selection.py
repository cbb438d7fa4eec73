"""The selected groups in detail: their parameters, all their settings, and their scheduler's."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTabWidget

from explorer.core.messages import tr
from explorer.edits.settings import SetValue
from explorer.gui.checkpoint.optimizer.hyperparameters import (
    HYPERPARAMETER_COLUMNS,
    HyperparameterRow,
    rows_of_groups,
    rows_of_schedulers,
)
from explorer.gui.checkpoint.optimizer.parameters import ParametersTable
from explorer.gui.widgets.tables import Table
from explorer.training.naming.results import Naming
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.schedulers.base import Scheduler


class SelectionPane(QTabWidget):
    # A list, to be made and undone together.
    edits_wanted = Signal(object)
    path_wanted = Signal(str)

    def __init__(self) -> None:
        super().__init__(documentMode=True)
        self._optimizer_path = ""
        self.parameters = ParametersTable()
        self.settings: Table[HyperparameterRow] = Table(tr("Settings"), HYPERPARAMETER_COLUMNS)
        self.scheduler: Table[HyperparameterRow] = Table(tr("Scheduler"), HYPERPARAMETER_COLUMNS)
        for table in (self.parameters, self.settings, self.scheduler):
            self.addTab(table, table.accessibleName())
        for table in (self.settings, self.scheduler):
            table.entered.connect(lambda row, _, typed: self._set(row, typed))
        self.parameters.edits_wanted.connect(self.edits_wanted)
        self.parameters.path_wanted.connect(self.path_wanted)

    def show_groups(
        self,
        optimizer: Optimizer,
        naming: Naming,
        groups: list[Group],
        schedulers: list[Scheduler],
        found: list[int] | None,
    ) -> None:
        """`found` are the slots that the filter lets through, which are then listed whatever their group."""
        self._optimizer_path = optimizer.path
        own = [at for group in groups for at in optimizer.members[group.number]]
        self.parameters.show_slots(optimizer, naming, own if found is None else found)
        self.settings.show_rows(rows_of_groups(optimizer, groups), keep=True)
        self.scheduler.show_rows(rows_of_schedulers(schedulers), keep=True)
        self.setTabVisible(self.indexOf(self.scheduler), bool(self.scheduler.rows))

    def select_slot(self, position: int) -> None:
        if position in self.parameters.rows:
            self.setCurrentWidget(self.parameters)
            self.parameters.selectRow(self.parameters.rows.index(position))

    def _set(self, row: HyperparameterRow, typed: str) -> None:
        self.edits_wanted.emit([SetValue(row.target, typed, self._optimizer_path)])
