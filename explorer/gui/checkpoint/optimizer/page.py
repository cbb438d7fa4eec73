"""Lays the optimizer page out, and turns what is done there into edits."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QMenu,
    QPushButton,
    QSplitter,
    QStackedLayout,
    QWidget,
)

from explorer.analysis.summary import state_facts
from explorer.core import text
from explorer.core.errors import CheckpointError
from explorer.core.progress import Progress
from explorer.edits import groups
from explorer.edits.apply import Edited
from explorer.edits.decay import SetBaseDecay
from explorer.edits.draft import Edit
from explorer.edits.rates import AddInitialLr, SetBaseRate
from explorer.edits.state import ResetMomentum
from explorer.gui.checkpoint.optimizer.by_name import ByNameDialog
from explorer.gui.checkpoint.optimizer.charts import ChartsPane
from explorer.gui.checkpoint.optimizer.groups import GroupRow, edit_for, group_columns, group_rows
from explorer.gui.checkpoint.optimizer.outcome import OutcomePane
from explorer.gui.checkpoint.optimizer.selection import SelectionPane
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls, dialogs
from explorer.gui.widgets.fields import Field
from explorer.gui.widgets.tables import RIGHT, Table
from explorer.training.groups.folding import MANY_GROUPS, selector
from explorer.training.groups.multipliers import Bases, peak_rate
from explorer.training.naming.names import Naming, namings
from explorer.training.optimizers.finding import Group, Optimizer, optimizers
from explorer.training.schedulers.finding import driving
from explorer.training.typed import rate

_SECOND_TURN_MILLISECONDS = 30


def _steps(optimizer: Optimizer, progress: Progress) -> dict[str | None, int]:
    """By the path of each parameter's state. Each is a read of the file."""
    steps = {}
    for slot in optimizer.slots:
        progress.check()
        if (step := slot.step) is not None:
            steps[slot.path] = step
    return steps


class OptimizerPage(QWidget):
    path_wanted = Signal(str)
    attach_wanted = Signal()
    save_wanted = Signal()
    failed = Signal(CheckpointError)

    def __init__(self, edited: Edited, apply: Callable[..., None]) -> None:
        super().__init__()
        self._edited, self._send = edited, apply
        self.banner = controls.Banner()
        self.which = controls.configured(QComboBox(), accessibleName="Optimizer")
        self.facts = controls.ElidedLabel()
        self.base_lr = self._base_field("Base lr", lambda typed, path: SetBaseRate(typed, "now", path))
        self.peak_lr = self._base_field("Peak lr", lambda typed, path: SetBaseRate(typed, "peak", path))
        self.base_decay = self._base_field("Base decay", SetBaseDecay)
        self.peak_lr.setToolTip("The rate that the script gave. Changing it scales the whole schedule.")
        self.peak_lr.setPlaceholderText("not saved")
        self.fold = QCheckBox("Fold equal groups")
        self.attach = controls.button("Attach model…", self.attach_wanted.emit)
        self.table: Table[GroupRow] = Table("Param groups", [])
        self.selection, self.charts, self.outcome = SelectionPane(), ChartsPane(), OutcomePane()
        self._reading_steps = Latest(self, self.failed.emit)
        # A worker that started at once would slow the painting.
        self._painted = QTimer(self, singleShot=True, interval=60)
        self._painted.timeout.connect(
            lambda: self._reading_steps.start(partial(_steps, self.optimizer), self._show_steps)
        )
        self._lay_out()
        self.setFocusProxy(self.table)

        self.which.activated.connect(self._refresh)
        self.fold.clicked.connect(self._refresh)
        self.table.entered.connect(self._entered)
        for typed_into in (self.table, self.base_lr, self.peak_lr, self.base_decay):
            typed_into.refused.connect(lambda message: self.banner.tell(message, "error"))
        self.table.selected.connect(self._show_selection)
        self.selection.edit_wanted.connect(
            lambda edit: self._apply(*(edit if isinstance(edit, list) else [edit]))
        )
        for pane in (self.selection, self.charts):
            pane.path_wanted.connect(self.path_wanted)
        self.fold.setChecked(any(len(one.groups) > MANY_GROUPS for one in optimizers(edited.checkpoint)))
        self._refresh()

    def show_edited(self, edited: Edited) -> None:
        self._edited = edited
        self._refresh()

    def _apply(self, *edits: Edit) -> None:
        self._send(*edits, banner=self.banner, seen=self._edited)

    def _lay_out(self) -> None:
        regroup = QPushButton("Groups", autoDefault=False)
        regroup.setMenu(menu := QMenu(regroup))
        self._add_actions(menu)
        self.table.addActions(menu.actions())
        self.table.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        tools = controls.row(
            *(controls.Label("Base lr now"), self.base_lr, controls.Label("at its peak"), self.peak_lr),
            *(controls.Label("Base decay"), self.base_decay),
            controls.button("Edit by name…", self._by_name),
            regroup,
            self.fold,
            self.which,
            (self.facts, 1),
            self.attach,
        )
        self.facts.setAlignment(RIGHT)
        below = controls.splitter("optimizer", (self.selection, 37), (self.charts, 32), (self.outcome, 31))
        self._rows = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        self._rows.addWidget(self.table)
        self._rows.addWidget(controls.panel(self.banner, (below, 1)))
        self._rows.setStretchFactor(1, 1)
        none = controls.Label(
            "This file holds no optimizer. If its state was saved in another file, attach that.", tone="muted"
        )
        self._stack = QStackedLayout(self)
        self._stack.addWidget(
            controls.panel(
                None,
                controls.row(None, none, controls.button("Attach…", self.attach_wanted.emit), None),
                None,
            )
        )
        self._stack.addWidget(controls.panel(tools, (self._rows, 1), margin=6))

    def _add_actions(self, menu: QMenu) -> None:
        def on_selection(make: Callable[[str, str], Edit]) -> Callable[[], Any]:
            return lambda: self._apply(make(selector(self._chosen()), self.optimizer.path))

        controls.action(menu, "Split by name…", self._by_name)
        controls.action(menu, "Add a group…", lambda: self._by_name(adding=True))
        controls.action(menu, "Merge selected groups", on_selection(groups.Merge))
        controls.action(
            menu,
            "Drop selected groups",
            on_selection(lambda chosen, path: groups.DropGroups((chosen,), path)),
        )
        controls.action(
            menu, "One group per parameter", lambda: self._apply(groups.OneGroupEach(self.optimizer.path))
        )
        menu.addSeparator()
        controls.action(menu, "Reset momentum of selected groups", on_selection(ResetMomentum))
        controls.action(
            menu, "Add missing initial_lr", lambda: self._apply(AddInitialLr(self.optimizer.path))
        )

    def _base_field(self, name: str, edit: Callable[[str, str], Edit]) -> Field:
        field = controls.configured(
            Field(lambda typed: rate(typed, f"The {name.lower()}")),
            accessibleName=name,
            alignment=RIGHT,
            placeholderText="none",
        )
        field.setFixedWidth(self.fontMetrics().horizontalAdvance("0") * 12)
        field.entered.connect(lambda typed: self._apply(edit(typed, self.optimizer.path)))
        return field

    @property
    def optimizer(self) -> Optimizer:
        return optimizers(self._edited.checkpoint)[self.which.currentIndex()]

    @property
    def _naming(self) -> Naming:
        return namings(self._edited.checkpoint)[self.optimizer]

    def _chosen(self) -> list[Group]:
        return [group for row in self.table.chosen() or self.table.rows[:1] for group in row.groups]

    def show_group(self, path: str, number: int) -> None:
        self.which.setCurrentIndex(self.which.findData(path))
        self._refresh()
        self.table.selectRow(
            next(
                (
                    at
                    for at, row in enumerate(self.table.rows)
                    if any(group.number == number for group in row.groups)
                ),
                0,
            )
        )

    def _refresh(self) -> None:
        edited, found = self._edited, optimizers(self._edited.checkpoint)
        self._stack.setCurrentIndex(bool(found))
        path = self.which.currentData()
        self.which.clear()
        for one in found:
            self.which.addItem(text.printable(one.path or "(root)"), one.path)
        self.which.setCurrentIndex(max(self.which.findData(path), 0))
        self.which.setVisible(len(found) > 1)
        if not found:
            self._reading_steps.cancel()
            self._painted.stop()
            self.table.show_rows([])
            return
        optimizer, naming = self.optimizer, self._naming
        self._show_steps({})
        self._reading_steps.cancel()
        self._painted.start()
        self.attach.setVisible(not naming.complete and not naming.models)
        self.fold.setVisible(len(optimizer.groups) > 3)
        bases = edited.bases(optimizer)
        self._show_bases(bases)
        rows, count = group_rows(optimizer, self.fold.isChecked()), len(self.table.rows)
        columns = group_columns(optimizer, naming, bases, {change.path for change in edited.changes})
        self.table.blockSignals(True)
        self.table.show_rows(rows, columns, keep=True)
        if not self.table.chosen():
            self.table.selectRow(0)
        self.table.blockSignals(False)
        if len(rows) != count:
            self._rows.setSizes(
                [(min(max(len(rows), 3), 7) + 2) * self.table.verticalHeader().defaultSectionSize(), 1]
            )
        if len(optimizer.groups) > MANY_GROUPS:  # so many take long enough to do in two turns
            QTimer.singleShot(_SECOND_TURN_MILLISECONDS, self, self._show_selection)
        else:
            self._show_selection()
        self.outcome.show_edits(edited, optimizer)
        self._show_verdicts()

    def _show_steps(self, steps: dict[str | None, int]) -> None:
        self.selection.show_steps(steps)
        self.facts.setText(text.printable(self._facts()))

    def _facts(self) -> str:
        optimizer, naming = self.optimizer, self._naming
        steps = self.selection.steps.values()
        stateless, named = (
            sum(not slot.state for slot in optimizer.slots),
            len(naming.names) - naming.names.count(None),
        )
        evidence = f"inferred from {naming.evidence}" if naming.is_inferred else naming.evidence
        facts = [
            optimizer.title,
            *(scheduler.kind for scheduler in driving(self._edited.checkpoint, optimizer)),
            *state_facts(steps, stateless, len(optimizer.slots)),
            f"{named:,} of {len(naming.names):,} named ({evidence})",
        ]
        return " · ".join(filter(None, facts))

    def _show_bases(self, bases: Bases) -> None:
        optimizer = self.optimizer
        stages = [stage for one in driving(self._edited.checkpoint, optimizer) for stage in one.stages]
        peak = None if optimizer.framework == "paddle" else peak_rate(optimizer, bases.rates, stages)
        for field, base in ((self.base_lr, bases.lr), (self.peak_lr, peak), (self.base_decay, bases.decay)):
            field.show_text("" if base is None else text.number(base, 6))
        for field, found in ((self.base_lr, bases.rates), (self.base_decay, bases.decays)):
            field.setToolTip(
                f"Taken from {found.source}. Changing it moves every group, and keeps the multipliers."
            )

    def _show_verdicts(self) -> None:
        edited = self._edited
        lines = [verdict.in_words for verdict in edited.verdicts] + edited.notes if edited.changes else []
        certain = all(verdict.holds == "yes" for verdict in edited.verdicts) and not edited.notes
        script = (
            [controls.button("Show script", lambda: self.outcome.setCurrentIndex(1))]
            if edited.regrouped()
            else []
        )
        message = "\n".join(lines[:4]) or "There are unsaved changes." * bool(edited.changes)
        self.banner.tell(
            message,
            "note" if certain else "warning",
            *script,
            controls.button("Save As…", self.save_wanted.emit, primary=True),
        )

    def _show_selection(self) -> None:
        if optimizers(self._edited.checkpoint):
            edited, optimizer, chosen = self._edited, self.optimizer, self._chosen()
            self.selection.show_groups(optimizer, self._naming, chosen, driving(edited.checkpoint, optimizer))
            self.charts.show_group(edited, optimizer, chosen[0] if chosen else None)

    def _entered(self, row: GroupRow, column: int, typed: str) -> None:
        """What is typed into one of several selected rows goes to them all."""
        chosen = self._chosen() if any(row is other for other in self.table.chosen()) else row.groups
        self._apply(edit_for(self.optimizer, chosen, column, typed))

    def _by_name(self, adding: bool = False) -> None:
        dialog = ByNameDialog(self, self.optimizer, self._naming, adding)
        if dialogs.run(dialog):
            self._apply(*dialog.edits())
