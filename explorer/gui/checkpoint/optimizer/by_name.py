"""Chooses parameters by a selector, shows the matches, and says what to do with them."""

from typing import NamedTuple

from PySide6.QtWidgets import QCheckBox, QDialog, QDialogButtonBox, QFormLayout, QLineEdit, QWidget

from explorer.core.errors import CheckpointError
from explorer.core.messages import sentences, tr, tr_count
from explorer.documents.optimizer.descriptions import shown_name
from explorer.edits.draft import Edit
from explorer.edits.groups import AddGroup, Split
from explorer.edits.rates import SetMultiplier
from explorer.edits.selection import matching_slots
from explorer.edits.state import ResetMomentum
from explorer.edits.untrained import untrained_weights
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls, dialogs, labels, layouts
from explorer.gui.widgets.fields import Field
from explorer.gui.widgets.table_model import Column
from explorer.gui.widgets.tables import Table
from explorer.gui.widgets.tokens import MARGIN
from explorer.training.naming.results import Naming
from explorer.training.optimizers.base import Optimizer
from explorer.training.values.parsing import rate


class _MatchRow(NamedTuple):
    name: str
    group: int | None


def _group_label(row: _MatchRow) -> str:
    return tr("no group") if row.group is None else tr("group {number}", number=row.group)


def _check_multiplier(typed: str) -> None:
    rate(typed.strip() or 1, tr("A multiplier"))


class ByNameDialog(QDialog):
    """With `adding`, it chooses among the weights that the optimizer does not have yet."""

    def __init__(self, parent: QWidget, optimizer: Optimizer, naming: Naming, adding: bool = False) -> None:
        super().__init__(parent)
        self.setWindowTitle(tr("Add a group") if adding else tr("Edit parameters by name"))
        self._optimizer, self._naming, self._adding = optimizer, naming, adding
        self.glob = QLineEdit(placeholderText="backbone,!*.bias     @norm,@bias     !head")
        self._finding = Latest(self, self._show_problem)
        hint = labels.Label(tr("a,b: either.  !a: all but a.  Kinds: @norm, @bias, @embedding"), tone="muted")
        self.lr_mult = controls.configured(Field(_check_multiplier), placeholderText=tr("unchanged"))
        self.decay_mult = controls.configured(Field(_check_multiplier), placeholderText=tr("unchanged"))
        self.reset = QCheckBox(tr("&Reset their momentum"))
        self.reset.setVisible(not adding)
        self.status = labels.Label(tone="muted", wrap=True)
        # TRANSLATORS: "Now in" is the title of a column that gives each parameter's present group.
        columns = [Column(tr("Parameter"), lambda row: row.name), Column(tr("Now in"), _group_label, 10)]
        self.matches: Table[_MatchRow] = Table(tr("Matches"), columns)
        self.buttons = dialogs.ok_and_cancel(self, tr("Apply"))
        form = QFormLayout()
        form.addRow(tr("&Names"), self.glob)
        form.addRow("", hint)
        form.addRow(tr("&lr ×"), self.lr_mult)
        form.addRow(tr("&decay ×"), self.decay_mult)
        form.addRow("", self.reset)
        layouts.column(form, (self.matches, 1), self.status, self.buttons, on=self, margin=MARGIN)
        for field in (self.glob, self.lr_mult, self.decay_mult):
            field.textChanged.connect(self._preview)
        self._preview()
        self.resize(560, 480)

    def _preview(self) -> None:
        glob = self.glob.text().strip()
        find = self._among_untrained if self._adding else self._among_parameters
        self._allow(bool(glob))
        try:
            for field in (self.lr_mult, self.decay_mult):
                _check_multiplier(field.text())
        except CheckpointError as error:
            self._finding.cancel()
            self._show_problem(error)
        else:
            self._finding.start(lambda progress: find(glob or "*"), self._show_matches)

    def _show_matches(self, found: tuple[list[_MatchRow], str]) -> None:
        rows, message = found
        self.matches.show_rows(rows)
        self.status.setText(message)

    def _show_problem(self, error: CheckpointError) -> None:
        self._show_matches(([], str(error)))
        self._allow(False)

    def _allow(self, usable: bool) -> None:
        self.buttons.button(QDialogButtonBox.StandardButton.Ok).setEnabled(usable)

    def _among_parameters(self, glob: str) -> tuple[list[_MatchRow], str]:
        optimizer, names = self._optimizer, self._naming.names
        rows = []
        for at in matching_slots(optimizer, self._naming, glob):
            shown = shown_name(self._naming, at) or tr("parameter {position}", position=at)
            rows.append(_MatchRow(shown, optimizer.slots[at].group))
        message = tr_count(
            "{matched:,} of {count:,} parameter.",
            "{matched:,} of {count:,} parameters.",
            len(names),
            matched=len(rows),
        )
        touched = {row.group for row in rows}
        if len(rows) < sum(group.size for group in optimizer.groups if group.number in touched):
            caveat = tr("They will be split off from their groups, so a resume will need the new script.")
            message = sentences(message, caveat)
        return rows, message

    def _among_untrained(self, glob: str) -> tuple[list[_MatchRow], str]:
        untrained = dict.fromkeys(weight.key for weight in self._naming.unclaimed())
        rows = [_MatchRow(weight.key, None) for weight in untrained_weights(self._naming, glob)]
        return rows, tr_count(
            "{matched:,} of the {count:,} weight that the optimizer does not train.",
            "{matched:,} of the {count:,} weights that the optimizer does not train.",
            len(untrained),
            matched=len(rows),
        )

    def edits(self) -> list[Edit]:
        """With nothing else asked for, the matches are split off."""
        glob, path = self.glob.text().strip(), self._optimizer.path
        edits: list[Edit] = []
        target = glob
        if self._adding:
            edits.append(AddGroup(glob, path))
            # The new group comes last.
            target = str(len(self._optimizer.groups))
        if lr_mult := self.lr_mult.text().strip():
            edits.append(SetMultiplier("lr", target, lr_mult, path))
        if decay_mult := self.decay_mult.text().strip():
            edits.append(SetMultiplier("decay", target, decay_mult, path))
        if self.reset.isChecked():
            edits.append(ResetMomentum(glob, path))
        return edits or [Split(glob, path)]
