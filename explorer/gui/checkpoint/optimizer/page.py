"""Lays the optimizer page out, and turns what is done there into edits."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QStackedLayout, QStackedWidget, QWidget
from shiboken6 import isValid

from explorer.core import text
from explorer.core.errors import CheckpointError
from explorer.core.messages import joined, tr
from explorer.core.remedies import Remedy
from explorer.documents.optimizer.filtering import filtered_slots
from explorer.documents.optimizer.verdict import headline, why_none
from explorer.documents.optimizer.words import Words, words_for
from explorer.edits.draft import Edit
from explorer.edits.edited import Edited
from explorer.edits.state import ResetMomentum
from explorer.gui.checkpoint.after_painting import after_painting
from explorer.gui.checkpoint.optimizer.by_name import ByNameDialog
from explorer.gui.checkpoint.optimizer.changes import ChangesCard
from explorer.gui.checkpoint.optimizer.charts import ChartsCard
from explorer.gui.checkpoint.optimizer.choices import ChoicesCard
from explorer.gui.checkpoint.optimizer.facts import StepCounts, optimizer_facts, read_step_counts
from explorer.gui.checkpoint.optimizer.groups_card import GroupsCard
from explorer.gui.checkpoint.optimizer.remedies import edit_buttons
from explorer.gui.checkpoint.optimizer.script import ScriptCard
from explorer.gui.checkpoint.optimizer.selection import SelectionPane
from explorer.gui.checkpoint.optimizer.setting import SetDialog
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls, dialogs, layouts
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.cards import Card, Headline, Statement
from explorer.gui.widgets.tokens import GAP, MARGIN
from explorer.training.groups.folding import MANY_GROUPS
from explorer.training.naming.names import namings
from explorer.training.naming.results import Naming
from explorer.training.optimizers.base import Optimizer
from explorer.training.optimizers.discovery import optimizers
from explorer.training.schedulers.discovery import driving


class OptimizerPage(QWidget):
    path_wanted = Signal(str)
    attach_wanted = Signal()
    failed = Signal(CheckpointError)

    def __init__(self, edited: Edited, apply: Callable[..., None]) -> None:
        """`apply` is that of the page's tab."""
        super().__init__()
        self._edited, self._apply_in_tab = edited, apply
        self._query = ""
        # The slots that the filter lets through, if there is one.
        self._found: list[int] | None = None
        self.headline, self.banner = Headline(), Banner()
        self.which = controls.configured(QComboBox(), accessibleName=tr("Optimizer"))
        self.attach = controls.button(tr("Attach model…"), self.attach_wanted.emit)
        self.action = controls.button("", self._turn_over)
        self.groups, self.choices, self.script = GroupsCard(), ChoicesCard(), ScriptCard()
        self.selection, self.charts, self.changes = SelectionPane(), ChartsCard(), ChangesCard()
        self.table, self.bases = self.groups.table, self.groups.bases
        self._wording, self._filtering, self._reading_steps = (
            Latest(self, self.failed.emit) for _ in range(3)
        )
        self._painted = after_painting(self, self._work_out)
        self._second_turn = after_painting(self, self._refresh)
        self._lay_out()
        self._connect()
        has_many = any(len(one.groups) > MANY_GROUPS for one in optimizers(edited.checkpoint))
        self.groups.fold.setChecked(has_many)
        if has_many:
            # Together with building the page, so many groups would stall the window.
            self._stack.setCurrentIndex(1)
            self._show_action()
            self._second_turn.start()
        else:
            self._refresh()

    def _lay_out(self) -> None:
        above = layouts.row((self.groups, 3), (self.choices, 1), spacing=MARGIN)
        details = Card("", self.selection, margin=GAP)
        below = layouts.splitter("optimizer_details", (self.charts, 42), (details, 33), (self.changes, 25))
        self._rooms = QStackedWidget()
        self._rooms.addWidget(
            layouts.splitter("optimizer_rows", (layouts.panel(above), 41), (below, 59), vertical=True)
        )
        self._rooms.addWidget(self.script)
        top = layouts.row((self.headline, 1), self.which, self.attach, self.action)
        self._stack = QStackedLayout(self)
        attach = controls.button(tr("Attach…"), self.attach_wanted.emit)
        self._stack.addWidget(Card("", Statement(*why_none(self._edited.checkpoint), attach)))
        self._stack.addWidget(layouts.panel(top, self.banner, (self._rooms, 1)))
        self.which.hide()
        self.attach.hide()
        self.setFocusProxy(self.table)

    def _connect(self) -> None:
        self.which.activated.connect(self._refresh)
        self.groups.fold.clicked.connect(self._refresh)
        self.groups.edit_wanted.connect(lambda edit: self._apply(edit))
        self.groups.by_name_wanted.connect(self._edit_by_name)
        self.groups.setting_wanted.connect(lambda: self._set_by_name((), Remedy("set")))
        self.choices.edits_wanted.connect(lambda edits: self._apply(*edits, by_number=False))
        for typed_into in (self.groups, self.choices):
            typed_into.refused.connect(lambda problem: self.banner.tell(problem, "error"))
        self.table.selected.connect(self._show_selection)
        self.selection.edits_wanted.connect(lambda edits: self._apply(*edits))
        self.selection.path_wanted.connect(self.path_wanted)
        self.charts.slots_chosen.connect(self._select_slots)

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
        if self._second_turn.isActive():
            self._refresh()
        self.which.setCurrentIndex(self.which.findData(path))
        self._rooms.setCurrentIndex(0)
        self._refresh()
        self.table.select_group(number)

    def set_filter(self, query: str) -> None:
        self._query = query
        if self.which.count():
            checkpoint, optimizer = self._edited.checkpoint, self.optimizer
            self._filtering.start(
                lambda progress: filtered_slots(checkpoint, optimizer, query), self._show_found
            )

    # Editing

    def _apply(self, *edits: Edit, by_number: bool = True) -> None:
        # A refusal may come after a reload has discarded this page, so its buttons go to the tab directly.
        apply, banner = self._apply_in_tab, self.banner

        def remedy(edit: Edit) -> None:
            if isValid(banner):
                banner.hide()
            apply(edit, banner=banner)

        openers: dict[str, Callable[[Remedy], object]] = {
            "set": partial(self._set_by_name, edits),
            "split": lambda _: self._edit_by_name(),
        }
        remedies = partial(
            edit_buttons, optimizer_path=self.optimizer.path, apply=remedy, refused=edits, openers=openers
        )
        banner.hide()
        apply(*edits, banner=banner, seen=self._edited if by_number else None, remedies=remedies)

    def _edit_by_name(self, adding: bool = False) -> None:
        dialog = ByNameDialog(self, self.optimizer, self._naming, adding)
        dialogs.show(dialog, lambda: self._apply(*dialog.edits()))

    def _set_by_name(self, refused: tuple[Edit, ...], remedy: Remedy) -> None:
        """A reset that was refused for want of a value is made again with it."""
        dialog = SetDialog(
            self, remedy.blank.replace("GROUP", getattr(next(iter(refused), None), "selector", "*"))
        )
        resets = [edit for edit in refused if isinstance(edit, ResetMomentum)]
        dialogs.show(dialog, lambda: self._apply(dialog.edit(self.optimizer.path), *resets))

    def _turn_over(self) -> None:
        self._rooms.setCurrentIndex(self._rooms.currentWidget() is not self.script)
        self._show_action()

    # Showing

    def _refresh(self) -> None:
        self._second_turn.stop()
        found = optimizers(self._edited.checkpoint)
        self._stack.setCurrentIndex(1 if found else 0)
        path = self.which.currentData()
        self.which.clear()
        for one in found:
            self.which.addItem(text.printable(one.path) or tr("(root)"), one.path)
        self.which.setCurrentIndex(max(self.which.findData(path), 0))
        self.which.setVisible(len(found) > 1)
        for work in (self._wording, self._filtering, self._reading_steps):
            work.cancel()
        if found:
            self._show_optimizer(self.optimizer)
        else:
            self._painted.stop()
            self.table.forget_optimizer()

    def _show_optimizer(self, optimizer: Optimizer) -> None:
        self._found = None
        self._painted.start()
        self.attach.setVisible(not self._naming.complete and not self._naming.models)
        self.groups.show_optimizer(self._edited, optimizer)
        self._show_steps({})
        self._show_action()
        remarks = headline(self._edited, optimizer).remarks
        self.changes.show_edits(
            self._edited, remarks, edit_buttons(joined(" ", remarks), optimizer.path, self._apply)
        )
        self._show_selection()

    def _show_action(self) -> None:
        in_script = self._rooms.currentWidget() is self.script
        if in_script:
            self.script.show_optimizer(self._edited, self.optimizer)
        self.action.setText(tr("Back to the groups") if in_script else tr("Show script"))
        controls.set_look(self.action, "primary", bool(self._edited.regrouped()) and not in_script)

    def _work_out(self) -> None:
        rows = [row.numbers for row in self.table.all_rows]
        self._wording.start(partial(words_for, self._edited, self.optimizer, rows), self._show_words)
        self._reading_steps.start(partial(read_step_counts, self.optimizer), self._show_steps)
        if self._query:
            self.set_filter(self._query)

    def _show_words(self, words: Words) -> None:
        self.table.show_rules(words.rules)
        self.choices.show_choices(self.optimizer, words.choices)
        self.changes.show_lines(words.changes)

    def _show_steps(self, step_counts: StepCounts) -> None:
        self.selection.parameters.show_steps(step_counts)
        told = headline(self._edited, self.optimizer)
        facts = (
            ""
            if self._edited.changes
            else optimizer_facts(self._edited.checkpoint, self.optimizer, step_counts)
        )
        self.headline.tell(told.title, told.reason or facts, told.tone)

    def _show_found(self, found: list[int] | None) -> None:
        self._found, slots = found, self.optimizer.slots
        self.groups.show_only(None if found is None else {slots[at].group for at in found})
        self.charts.ring(found or [])
        self._show_selection()

    def _select_slots(self, positions: list[int]) -> None:
        if positions:
            self.table.select_group(self.optimizer.slots[positions[0]].group)
            self.selection.select_slot(positions[0])

    def _show_selection(self) -> None:
        edited = self._edited
        if optimizers(edited.checkpoint):
            optimizer, chosen = self.optimizer, self.table.chosen_groups()
            schedulers = driving(edited.checkpoint, optimizer)
            self.selection.show_groups(optimizer, self._naming, chosen, schedulers, self._found)
            self.charts.show_optimizer(edited, optimizer, chosen[0] if chosen else None)
