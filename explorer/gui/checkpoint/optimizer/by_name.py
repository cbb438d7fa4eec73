"""Chooses parameters by a glob, shows the matches, and says what to do with them."""

from PySide6.QtWidgets import QCheckBox, QDialog, QDialogButtonBox, QFormLayout, QLineEdit, QWidget

from explorer.core import text
from explorer.core.errors import CheckpointError
from explorer.edits import groups
from explorer.edits.draft import Edit
from explorer.edits.rates import SetMultiplier
from explorer.edits.selection import matching_slots, name_matcher
from explorer.edits.state import ResetMomentum
from explorer.gui.widgets import controls, dialogs
from explorer.gui.widgets.fields import Field
from explorer.gui.widgets.tables import Column, Table
from explorer.training.naming.names import Naming
from explorer.training.optimizers.finding import Optimizer
from explorer.training.typed import rate


def _check_multiplier(typed: str) -> None:
    rate(typed.strip() or 1, "A multiplier")


class ByNameDialog(QDialog):
    """With `adding`, it chooses among the weights that the optimizer does not have yet."""

    def __init__(self, parent: QWidget, optimizer: Optimizer, naming: Naming, adding: bool = False) -> None:
        super().__init__(parent)
        self.setWindowTitle("Add a group" if adding else "Edit parameters by name")
        self._optimizer, self._naming, self._adding = optimizer, naming, adding
        self.glob = QLineEdit(placeholderText="backbone.*  or  *.bias")
        self.lr_mult, self.decay_mult = (
            controls.configured(Field(_check_multiplier), placeholderText="unchanged") for _ in range(2)
        )
        self.reset = QCheckBox("&Reset their momentum")
        self.reset.setVisible(not adding)
        self.status = controls.Label(tone="muted", wrap=True)
        self.matches: Table[tuple[str, str]] = Table(
            "Matches", [Column("Parameter", lambda row: row[0]), Column("Now in", lambda row: row[1], 10)]
        )
        self.buttons = dialogs.ok_and_cancel(self, "Apply")
        form = QFormLayout()
        form.addRow("&Names", self.glob)
        form.addRow("&lr ×", self.lr_mult)
        form.addRow("&decay ×", self.decay_mult)
        form.addRow("", self.reset)
        controls.column(form, (self.matches, 1), self.status, self.buttons, on=self, margin=14)
        for field in (self.glob, self.lr_mult, self.decay_mult):
            field.textChanged.connect(self._preview)
        self._preview()
        self.resize(560, 480)

    def _preview(self) -> None:
        glob, rows = self.glob.text().strip() or "*", list[tuple[str, str]]()
        try:
            rows, message = self._unclaimed(glob) if self._adding else self._matching(glob)
            for field in (self.lr_mult, self.decay_mult):
                _check_multiplier(field.text())
            usable = bool(rows and self.glob.text().strip())
        except CheckpointError as error:
            message, usable = str(error), False
        self.matches.show_rows(rows)
        self.status.setText(message)
        self.buttons.button(QDialogButtonBox.StandardButton.Ok).setEnabled(usable)

    def _matching(self, glob: str) -> tuple[list[tuple[str, str]], str]:
        optimizer, names = self._optimizer, self._naming.names
        positions = matching_slots(optimizer, self._naming, glob)
        rows = [
            (name.text if (name := names[at]) else f"parameter {at}", f"group {optimizer.slots[at].group}")
            for at in positions
        ]
        splits = len(positions) < sum(
            optimizer.groups[number].size for number in {optimizer.slots[at].group for at in positions}
        )
        caveat = (
            " They will be split off from their groups, so your script must build the new groups: see the "
            "Script tab."
        )
        return rows, f"{len(rows):,} of {text.counted(len(names), 'parameter')}.{caveat * splits}"

    def _unclaimed(self, glob: str) -> tuple[list[tuple[str, str]], str]:
        matches, free = name_matcher(glob), dict.fromkeys(weight.key for weight in self._naming.unclaimed())
        rows = [(key, "no group") for key in free if matches(key)]
        return (
            rows,
            f"{len(rows):,} of the {text.counted(len(free), 'weight')} that the optimizer does not train.",
        )

    def edits(self) -> list[Edit]:
        glob, path = self.glob.text().strip(), self._optimizer.path
        edits: list[Edit] = [groups.AddGroup(glob, path)] if self._adding else []
        target = str(len(self._optimizer.groups)) if self._adding else glob
        edits += [SetMultiplier("lr", target, typed, path)] if (typed := self.lr_mult.text().strip()) else []
        edits += (
            [SetMultiplier("decay", target, typed, path)] if (typed := self.decay_mult.text().strip()) else []
        )
        edits += [ResetMomentum(glob, path)] * self.reset.isChecked()
        return edits or [groups.Split(glob, path)]
