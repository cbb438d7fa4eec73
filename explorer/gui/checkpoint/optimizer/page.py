"""Lays the optimizer page out, and turns what is done there into edits."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QHBoxLayout,
    QMenu,
    QPushButton,
    QSplitter,
    QStackedLayout,
    QWidget,
)

from explorer.core import text
from explorer.core.errors import CheckpointError
from explorer.core.messages import joined, tr
from explorer.edits.draft import Edit
from explorer.edits.edited import Edited
from explorer.edits.groups import DropGroups, Merge, OneGroupEach
from explorer.edits.rates import AddInitialLr
from explorer.edits.state import ResetMomentum
from explorer.gui.checkpoint.after_painting import after_painting
from explorer.gui.checkpoint.optimizer.bases import BaseFields
from explorer.gui.checkpoint.optimizer.by_name import ByNameDialog
from explorer.gui.checkpoint.optimizer.charts import ChartsPane
from explorer.gui.checkpoint.optimizer.facts import StepCounts, optimizer_facts, read_step_counts
from explorer.gui.checkpoint.optimizer.groups import GroupsTable
from explorer.gui.checkpoint.optimizer.outcome import OutcomePane
from explorer.gui.checkpoint.optimizer.remedies import edit_buttons
from explorer.gui.checkpoint.optimizer.selection import SelectionPane
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls, dialogs, labels, layouts
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.tables import RIGHT
from explorer.training.groups.folding import MANY_GROUPS, selector
from explorer.training.naming.names import Naming, namings
from explorer.training.optimizers.base import Optimizer
from explorer.training.optimizers.discovery import optimizers
from explorer.training.schedulers.discovery import driving

_SECOND_TURN_MILLISECONDS = 30
_FEW_GROUPS = 3
_MAX_VERDICT_LINES = 4


class OptimizerPage(QWidget):
    path_wanted = Signal(str)
    attach_wanted = Signal()
    save_wanted = Signal()
    failed = Signal(CheckpointError)

    def __init__(self, edited: Edited, apply: Callable[..., None]) -> None:
        """`apply` is that of the page's tab."""
        super().__init__()
        self._edited, self._apply_in_tab = edited, apply
        self.banner = Banner()
        self.which = controls.configured(QComboBox(), accessibleName=tr("Optimizer"))
        self.facts = controls.configured(labels.ElidedLabel(), alignment=RIGHT)
        self.bases = BaseFields()
        self.fold = QCheckBox(tr("Fold equal groups"))
        self.attach = controls.button(tr("Attach model…"), self.attach_wanted.emit)
        self.table = GroupsTable()
        self.selection, self.charts, self.outcome = SelectionPane(), ChartsPane(), OutcomePane()
        self._reading_steps = Latest(self, self.failed.emit)
        self._painted = after_painting(self, self._read_steps)
        self._stack = QStackedLayout(self)
        self._stack.addWidget(self._offer_to_attach())
        self._stack.addWidget(layouts.panel(self._tools(), (self._panes(), 1), margin=6))
        self.setFocusProxy(self.table)

        self.which.activated.connect(self._refresh)
        self.fold.clicked.connect(self._refresh)
        for typed_into in (self.table, self.bases):
            typed_into.edit_wanted.connect(lambda edit: self._apply(edit))
            typed_into.refused.connect(lambda problem: self.banner.tell(problem, "error"))
        self.table.selected.connect(self._show_selection)
        self.selection.edits_wanted.connect(lambda edits: self._apply(*edits))
        self.selection.path_wanted.connect(self.path_wanted)
        self.charts.path_wanted.connect(self.path_wanted)
        self.fold.setChecked(any(len(one.groups) > MANY_GROUPS for one in optimizers(edited.checkpoint)))
        self._refresh()

    def _offer_to_attach(self) -> QWidget:
        checkpoint = self._edited.checkpoint
        if checkpoint.broken:
            words = tr("No optimizer could be read. The Health page says what is missing.")
        elif checkpoint.folder:
            words = tr("This folder holds no optimizer. If its state was saved elsewhere, attach that file.")
        else:
            words = tr("This file holds no optimizer. If its state was saved in another file, attach that.")
        attach = controls.button(tr("Attach…"), self.attach_wanted.emit)
        return layouts.panel(None, layouts.row(None, labels.Label(words, tone="muted"), attach, None), None)

    def _tools(self) -> QHBoxLayout:
        by_name = controls.button(tr("Edit by name…"), self._edit_by_name)
        regroup = QPushButton(tr("Groups"), autoDefault=False)
        menu = self._groups_menu(regroup)
        regroup.setMenu(menu)
        self.table.addActions(menu.actions())
        return layouts.row(self.bases, by_name, regroup, self.fold, self.which, (self.facts, 1), self.attach)

    def _panes(self) -> QSplitter:
        below = layouts.splitter("optimizer", (self.selection, 37), (self.charts, 32), (self.outcome, 31))
        self._splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        self._splitter.addWidget(self.table)
        self._splitter.addWidget(layouts.panel(self.banner, (below, 1)))
        self._splitter.setStretchFactor(1, 1)
        return self._splitter

    def _groups_menu(self, owner: QWidget) -> QMenu:
        menu = QMenu(owner)

        def offer(title: str, make_edit: Callable[[str, str], Edit]) -> None:
            """`make_edit` takes the selected groups and the optimizer's path."""

            def run() -> None:
                self._apply(make_edit(selector(self.table.chosen_groups()), self.optimizer.path))

            controls.action(menu, title, run)

        controls.action(menu, tr("Split by name…"), self._edit_by_name)
        controls.action(menu, tr("Add a group…"), partial(self._edit_by_name, adding=True))
        offer(tr("Merge selected groups"), Merge)
        offer(tr("Drop selected groups"), lambda chosen, path: DropGroups((chosen,), path))
        offer(tr("One group per parameter"), lambda _, path: OneGroupEach(path))
        menu.addSeparator()
        offer(tr("Reset momentum of selected groups"), ResetMomentum)
        offer(tr("Add missing initial_lr"), lambda _, path: AddInitialLr(path))
        return menu

    @property
    def optimizer(self) -> Optimizer:
        return optimizers(self._edited.checkpoint)[self.which.currentIndex()]

    @property
    def _naming(self) -> Naming:
        return namings(self._edited.checkpoint)[self.optimizer]

    def show_edited(self, edited: Edited) -> None:
        self._edited = edited
        self._refresh()

    def show_group(self, path: str, number: int) -> None:
        self.which.setCurrentIndex(self.which.findData(path))
        self._refresh()
        self.table.select_group(number)

    def _apply(self, *edits: Edit) -> None:
        # A refusal may come after a reload has discarded this page, so its buttons go to the tab directly.
        apply = partial(self._apply_in_tab, banner=self.banner)
        remedies = partial(edit_buttons, optimizer_path=self.optimizer.path, apply=apply, refused=edits)
        self._apply_in_tab(*edits, banner=self.banner, seen=self._edited, remedies=remedies)

    def _edit_by_name(self, adding: bool = False) -> None:
        dialog = ByNameDialog(self, self.optimizer, self._naming, adding)
        dialogs.show(dialog, lambda: self._apply(*dialog.edits()))

    def _refresh(self) -> None:
        found = optimizers(self._edited.checkpoint)
        self._stack.setCurrentIndex(1 if found else 0)
        self._list_optimizers(found)
        self._reading_steps.cancel()
        if found:
            self._show_optimizer(self.optimizer)
        else:
            self._painted.stop()
            self.table.forget_optimizer()

    def _list_optimizers(self, found: list[Optimizer]) -> None:
        path = self.which.currentData()
        self.which.clear()
        for one in found:
            self.which.addItem(text.printable(one.path) or tr("(root)"), one.path)
        self.which.setCurrentIndex(max(self.which.findData(path), 0))
        self.which.setVisible(len(found) > 1)

    def _show_optimizer(self, optimizer: Optimizer) -> None:
        self._show_steps({})
        self._painted.start()
        self.attach.setVisible(not self._naming.complete and not self._naming.models)
        self.fold.setVisible(len(optimizer.groups) > _FEW_GROUPS)
        self.bases.show_optimizer(self._edited, optimizer)
        rows_before = len(self.table.rows)
        self.table.show_optimizer(self._edited, optimizer, self.fold.isChecked())
        if len(self.table.rows) != rows_before:
            self._splitter.setSizes([self.table.fitting_height(), 1])
        if len(optimizer.groups) > MANY_GROUPS:
            # In one turn, so many groups would stall the window.
            QTimer.singleShot(_SECOND_TURN_MILLISECONDS, self, self._show_selection)
        else:
            self._show_selection()
        self.outcome.show_edits(self._edited, optimizer)
        self._show_verdicts()

    def _read_steps(self) -> None:
        self._reading_steps.start(partial(read_step_counts, self.optimizer), self._show_steps)

    def _show_steps(self, step_counts: StepCounts) -> None:
        self.selection.parameters.show_steps(step_counts)
        facts = optimizer_facts(self._edited.checkpoint, self.optimizer, step_counts)
        self.facts.setText(labels.one_line(facts))

    def _show_selection(self) -> None:
        edited = self._edited
        if optimizers(edited.checkpoint):
            optimizer, chosen = self.optimizer, self.table.chosen_groups()
            self.selection.show_groups(optimizer, self._naming, chosen, driving(edited.checkpoint, optimizer))
            self.charts.show_group(edited, optimizer, chosen[0] if chosen else None)

    def _show_verdicts(self) -> None:
        edited = self._edited
        if not edited.changes:
            self.banner.tell("")
            return
        lines = [verdict.in_words for verdict in edited.verdicts] + edited.notes
        message = joined("\n", lines[:_MAX_VERDICT_LINES]) or tr("There are unsaved changes.")
        certain = not edited.notes and all(verdict.holds == "yes" for verdict in edited.verdicts)
        buttons = edit_buttons(message, self.optimizer.path, self._apply)
        if edited.regrouped():
            buttons.append(controls.button(tr("Show script"), self.outcome.turn_to_script))
        buttons.append(controls.button(tr("Save As…"), self.save_wanted.emit, primary=True))
        self.banner.tell(message, "note" if certain else "warning", *buttons)
