"""Asks for a new prefix, and shows what it would do."""

from collections.abc import Callable
from operator import itemgetter

from PySide6.QtWidgets import QDialog, QFormLayout, QLineEdit, QWidget

from explorer.core.messages import tr
from explorer.gui.widgets import dialogs, layouts
from explorer.gui.widgets.table_model import Column
from explorer.gui.widgets.tables import Table
from explorer.gui.widgets.tokens import MARGIN
from explorer.training.weights.state_dict import StateDict

# A model's path, and a key in that model.
_KeyRow = tuple[str, str]


class RenameDialog(QDialog):
    """A rename reaches every model in the file."""

    def __init__(self, parent: QWidget, prefix: str, models: list[StateDict]) -> None:
        super().__init__(parent)
        self.setWindowTitle(tr("Rename prefix"))
        self._keys = [(model.path, key) for model in models for key in model.entries]
        self.old, self.new = QLineEdit(prefix), QLineEdit(prefix)
        columns = [
            # TRANSLATORS: the title of a column that names the model which holds a key.
            Column(tr("In"), itemgetter(0), 14),
            Column(tr("Now"), itemgetter(1)),
            Column(tr("Becomes"), self._renamed),
        ]
        self._preview: Table[_KeyRow] = Table(tr("Renamed weights"), columns)
        form = QFormLayout()
        form.addRow(tr("Names that &start with"), self.old)
        # TRANSLATORS: the label of the field below that of "Names that start with".
        form.addRow(tr("&will start with"), self.new)
        buttons = dialogs.ok_and_cancel(self, tr("Rename"))
        layouts.column(form, (self._preview, 1), buttons, on=self, margin=MARGIN)
        for field in (self.old, self.new):
            field.textChanged.connect(self._show_preview)
        self._show_preview()
        self.new.setFocus()
        self.new.selectAll()
        self.resize(640, 400)

    def _renamed(self, row: _KeyRow) -> str:
        return self.new.text() + row[1].removeprefix(self.old.text())

    def _show_preview(self) -> None:
        old = self.old.text()
        self._preview.show_rows([row for row in self._keys if row[1].startswith(old)])


def ask_new_prefix(
    parent: QWidget, prefix: str, models: list[StateDict], answered: Callable[[str, str], object]
) -> None:
    """`answered` gets the old prefix and the new."""
    dialog = RenameDialog(parent, prefix, models)
    dialogs.show(dialog, lambda: answered(dialog.old.text(), dialog.new.text()))
