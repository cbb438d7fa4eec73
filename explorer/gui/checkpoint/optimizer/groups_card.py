"""The card of the param groups: the base fields, the table, and the menu of what regroups them."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QMenu, QPushButton, QStackedWidget

from explorer.core.messages import tr
from explorer.edits.draft import Edit
from explorer.edits.edited import Edited
from explorer.edits.groups import DropGroups, Merge, OneGroupEach
from explorer.edits.rates import AddInitialLr
from explorer.edits.state import ResetMomentum
from explorer.gui.checkpoint.optimizer.bases import BaseFields
from explorer.gui.checkpoint.optimizer.groups import GroupsTable
from explorer.gui.widgets import controls, layouts
from explorer.gui.widgets.cards import Card, Statement
from explorer.training.groups.folding import listed_groups, selector
from explorer.training.optimizers.base import Optimizer

_FEW_GROUPS = 4


class GroupsCard(Card):
    edit_wanted = Signal(object)
    refused = Signal(str)
    # With whether it is to add a group.
    by_name_wanted = Signal(bool)
    setting_wanted = Signal()

    def __init__(self) -> None:
        self.bases, self.table = BaseFields(), GroupsTable()
        self.fold = QCheckBox(tr("Fold equal groups"))
        self._views = QStackedWidget()
        self._views.addWidget(self.table)
        self._views.addWidget(Statement(tr("No parameter matches the filter")))
        self._tools = layouts.row(self.bases, None)
        super().__init__("", self._tools, (self._views, 1), self.fold)
        self.setAccessibleName(tr("Param groups"))
        self._path = ""
        more = QPushButton(tr("Groups"), autoDefault=False)
        more.setMenu(menu := self._menu(more))
        self.table.addActions(menu.actions())
        self._tools.addWidget(controls.button(tr("Edit by name…"), partial(self.by_name_wanted.emit, False)))
        self._tools.addWidget(more)
        for typed_into in (self.table, self.bases):
            typed_into.edit_wanted.connect(self.edit_wanted)
            typed_into.refused.connect(self.refused)

    def _menu(self, owner: QPushButton) -> QMenu:
        menu = QMenu(owner)

        def offer(title: str, make_edit: Callable[[str, str], Edit]) -> None:
            """`make_edit` takes the selected groups and the optimizer's path."""

            def run() -> None:
                self.edit_wanted.emit(make_edit(selector(self.table.chosen_groups()), self._path))

            controls.action(menu, title, run)

        controls.action(menu, tr("Split by name…"), partial(self.by_name_wanted.emit, False))
        controls.action(menu, tr("Add a group…"), partial(self.by_name_wanted.emit, True))
        offer(tr("Merge selected groups"), Merge)
        offer(tr("Drop selected groups"), lambda chosen, path: DropGroups((chosen,), path))
        offer(tr("One group per parameter"), lambda _, path: OneGroupEach(path))
        menu.addSeparator()
        offer(tr("Reset momentum of selected groups"), ResetMomentum)
        offer(tr("Add missing initial_lr"), lambda _, path: AddInitialLr(path))
        controls.action(menu, tr("Set a value…"), self.setting_wanted.emit)
        return menu

    def show_optimizer(self, edited: Edited, optimizer: Optimizer) -> None:
        self._path, bases = optimizer.path, edited.bases(optimizer)
        self.bases.show_optimizer(edited, optimizer, bases)
        self.table.show_optimizer(
            edited, optimizer, bases, self.fold.isChecked() and len(optimizer.groups) > _FEW_GROUPS
        )
        count = len(optimizer.groups)
        folded = self.table.all_rows if self.fold.isChecked() else listed_groups(optimizer, folded=True)
        self.fold.setVisible(count > _FEW_GROUPS and len(folded) < count)
        self._views.setCurrentWidget(self.table)

    def show_only(self, numbers: set[int] | None) -> None:
        self.table.show_only(numbers)
        self._views.setCurrentIndex(numbers is not None and not numbers)
