"""A control for each kind of option. It shows that option of the `Choices`, and changes no other."""

from PySide6.QtWidgets import QCheckBox, QLineEdit, QWidget

from explorer.core import text
from explorer.core.messages import tr
from explorer.core.options import FileName, Flag, NodePath, Pairs, Repeated, ScaledFiles
from explorer.core.urls import without_credentials
from explorer.gui.export.adapter_list import AdapterList
from explorer.gui.export.choices import Choices
from explorer.gui.export.row_editor import RowEditor
from explorer.gui.widgets import controls, file_dialogs, layouts
from explorer.gui.widgets.chips import ChipRow
from explorer.gui.widgets.tokens import TIGHT
from explorer.output.options import OPTIONS


def title_of(name: str) -> str:
    return controls.without_mnemonic(OPTIONS[name].label)


def editor_for(name: str, choices: Choices) -> QWidget:
    option = OPTIONS[name]
    if isinstance(option, ScaledFiles):
        return AdapterList(choices)
    if isinstance(option, Repeated | Pairs):
        return RowEditor(name, choices)
    if option.choices and not isinstance(option, NodePath):
        return ChipEditor(name, choices)
    return FlagEditor(name, choices) if isinstance(option, Flag) else TextEditor(name, choices)


class ChipEditor(ChipRow[object]):
    def __init__(self, name: str, choices: Choices) -> None:
        super().__init__(title_of(name))
        self._name, self._choices = name, choices
        self.chosen.connect(self._change)
        choices.changed.connect(self._follow)
        self._follow()

    def _change(self, value: object) -> None:
        self._choices.change(**{self._name: value})

    def _follow(self) -> None:
        """A recipe may hold a value that is not offered."""
        value, titles = getattr(self._choices.options, self._name), dict(OPTIONS[self._name].choices)
        if value is not None:
            titles.setdefault(value, str(value))
        if titles.keys() != self.chips.keys():
            self.show_choices(titles)
        self.choose(value)


class FlagEditor(QCheckBox):
    def __init__(self, name: str, choices: Choices) -> None:
        super().__init__(OPTIONS[name].label)
        self._name, self._choices = name, choices
        self._follow()
        self.clicked.connect(self._change)
        choices.changed.connect(self._follow)

    def _change(self) -> None:
        self._choices.change(**{self._name: self.isChecked()})

    def _follow(self) -> None:
        self.setChecked(getattr(self._choices.options, self._name))


class TextEditor(QWidget):
    def __init__(self, name: str, choices: Choices) -> None:
        super().__init__()
        self._name, self._choices, self._option = name, choices, OPTIONS[name]
        # As it was typed or last shown. What was typed is never respelled under the cursor.
        self._value: object = None
        self.field = controls.configured(QLineEdit(), accessibleName=title_of(name))
        row = layouts.row((self.field, 1), on=self, spacing=TIGHT)
        self.setFocusProxy(self.field)
        if isinstance(self._option, FileName):
            self.field.setPlaceholderText(self._option.example)
            row.addWidget(controls.button(tr("Choose…"), lambda: choose_file_for(name, choices, self)))
        elif self._option.example:
            self.field.setPlaceholderText(tr("e.g. {example}", example=self._option.example))
        self._follow()
        self.field.textEdited.connect(self._change)
        choices.changed.connect(self._follow)

    def _change(self, typed: str) -> None:
        if not isinstance(self._option, FileName | NodePath):
            typed = text.as_typed_in_ascii(typed)
        self._value = typed.strip() or None
        self._choices.change(**{self._name: self._value})

    def _follow(self) -> None:
        value = getattr(self._choices.options, self._name)
        if value != self._value:
            self._value = value
            self.field.setText("" if value is None else without_credentials(str(value)))


def choose_file_for(name: str, choices: Choices, owner: QWidget) -> None:
    file_dialogs.choose_file(
        owner.window(), OPTIONS[name].example, lambda path: choices.change(**{name: str(path)})
    )
