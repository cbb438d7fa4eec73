"""Shows a value that is no tensor, and lets the user edit it if it is short and plain."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from explorer.core import text
from explorer.core.messages import tr
from explorer.documents.entries import Entry
from explorer.documents.settings_rows import SettingEntry
from explorer.formats.values import describe
from explorer.gui.widgets import controls, labels, layouts
from explorer.gui.widgets.fields import Field
from explorer.training.values.parsing import parsed_like
from explorer.training.values.plain import is_editable, spelled
from explorer.training.values.secrets import without_secrets

_MAX_TEXT = 200_000
_MAX_JSON = 20_000
# In letters or items: from this length, a value is not offered for editing in one line.
_TOO_LONG_TO_EDIT = 500
_FITS_IN_THE_FIELD = 40


def _can_edit(entry: Entry) -> bool:
    value = entry.value
    if isinstance(entry, SettingEntry):
        return False
    if isinstance(value, str | list) and (len(value) >= _TOO_LONG_TO_EDIT or "\n" in value):
        return False
    return bool(entry.path) and is_editable(value)


def _in_full(entry: Entry) -> str:
    if isinstance(entry, SettingEntry):
        return entry.as_text(_MAX_JSON)[:_MAX_TEXT]
    if type(entry.value) is str:
        return entry.value[:_MAX_TEXT]
    return describe(without_secrets(entry.value, entry.path, 2), 4)


class PlainValuePane(QWidget):
    edit_wanted = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._entry: Entry | None = None
        self.text = labels.TextView(tr("Value"), code=True)
        self.field = controls.configured(Field(self._check), accessibleName=tr("New value"))
        self._problem = labels.Label(tone="error", wrap=True)
        self._setter = QWidget()
        # TRANSLATORS: a verb, on the button that applies a typed value.
        layouts.row((self.field, 1), controls.button(tr("Set"), self.field.enter), on=self._setter)
        layouts.column(self._setter, self._problem, (self.text, 100), None, on=self)
        self.field.entered.connect(self._set)
        self.field.refused.connect(lambda problem: self._problem.setText(problem))

    def leave(self) -> None:
        """What was typed without Enter is entered first."""
        self.field.enter()
        self.field.show_text("")
        self._entry = None

    def show_entry(self, entry: Entry) -> bool:
        """False if there is nothing to show."""
        if entry.is_module or entry.nbytes:
            return False
        self._entry = entry
        editable, shown = _can_edit(entry), _in_full(entry)
        self._setter.setVisible(editable)
        self._problem.setText("")
        self.field.show_text(spelled(entry.value) if editable else "")
        self.text.setVisible(not editable or len(shown) > _FITS_IN_THE_FIELD)
        self.text.setPlainText(text.printable_lines(shown))
        return editable or bool(shown)

    def _check(self, typed: str) -> None:
        if self._entry:
            parsed_like(self._entry.value, typed, self._entry.name, real=True)

    def _set(self, typed: str) -> None:
        # The window's first paint must not wait for the edits to load.
        from explorer.edits.settings import SetValue

        if self._entry:
            self._problem.setText("")
            self.edit_wanted.emit(SetValue("/" + self._entry.path, typed))
