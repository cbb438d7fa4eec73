"""Asks for a new prefix, and shows what it would do."""

from operator import itemgetter

from PySide6.QtWidgets import QDialog, QFormLayout, QLineEdit, QWidget

from explorer.gui.widgets import controls, dialogs
from explorer.gui.widgets.tables import Column, Table

# A model's path and a key in it. A rename reaches every model in the file.
Weight = tuple[str, str]


class RenameDialog(QDialog):
    def __init__(self, parent: QWidget, prefix: str, names: list[Weight]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Rename prefix")
        self._names = names
        self.old, self.new = QLineEdit(prefix), QLineEdit(prefix)
        self._preview: Table[Weight] = Table(
            "Renamed weights",
            [Column("In", itemgetter(0), 14), Column("Now", itemgetter(1)), Column("Becomes", self._renamed)],
        )
        form = QFormLayout()
        form.addRow("Names that &start with", self.old)
        form.addRow("&will start with", self.new)
        controls.column(form, (self._preview, 1), dialogs.ok_and_cancel(self, "Rename"), on=self, margin=14)
        for field in (self.old, self.new):
            field.textChanged.connect(self._show_preview)
        self._show_preview()
        self.new.setFocus()
        self.new.selectAll()
        self.resize(640, 400)

    def _renamed(self, weight: Weight) -> str:
        return self.new.text() + weight[1].removeprefix(self.old.text())

    def _show_preview(self) -> None:
        old = self.old.text()
        self._preview.show_rows([weight for weight in self._names if weight[1].startswith(old)])


def ask_new_prefix(parent: QWidget, prefix: str, names: list[Weight]) -> tuple[str, str] | None:
    dialog = RenameDialog(parent, prefix, names)
    return (dialog.old.text(), dialog.new.text()) if dialogs.run(dialog) else None
