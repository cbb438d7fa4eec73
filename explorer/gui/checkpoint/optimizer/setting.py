"""Sets a value by its name, for those that the page has no cell for."""

from PySide6.QtWidgets import QDialog, QFormLayout, QLineEdit, QWidget

from explorer.core.messages import tr
from explorer.core.text import as_typed_in_ascii
from explorer.edits.settings import SetValue
from explorer.gui.widgets import dialogs, layouts
from explorer.gui.widgets.tokens import MARGIN


class SetDialog(QDialog):
    def __init__(self, parent: QWidget, example: str) -> None:
        """`example` is a remedy's blank, such as betas=BETA1,BETA2. Its capitals stand for the value."""
        super().__init__(parent)
        self.setWindowTitle(tr("Set a value"))
        target, _, value = example.partition("=")
        self.target = QLineEdit(target, placeholderText="momentum   @bias:eps   scheduler/T_max")
        self.value = QLineEdit("" if value.isupper() else value, placeholderText=value)
        form = QFormLayout()
        form.addRow(tr("&Setting"), self.target)
        form.addRow(tr("&Value"), self.value)
        layouts.column(form, dialogs.ok_and_cancel(self, tr("Apply")), on=self, margin=MARGIN)
        self.target.setMinimumWidth(
            self.fontMetrics().horizontalAdvance(self.target.placeholderText()) + 2 * MARGIN
        )
        (self.value if target else self.target).setFocus()

    def edit(self, optimizer_path: str) -> SetValue:
        return SetValue(
            as_typed_in_ascii(self.target.text()), as_typed_in_ascii(self.value.text()), optimizer_path
        )
