"""The export's folded-away details: one editor for each declared option."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QGridLayout, QLabel, QLineEdit, QWidget

from explorer.core.errors import CheckpointError, Refused
from explorer.core.messages import tr
from explorer.core.options import FileName, Flag, NodePath, Option, Pairs, Repeated
from explorer.core.text import printable
from explorer.core.urls import without_credentials
from explorer.gui.widgets import controls, file_dialogs, layouts
from explorer.output.options import OPTIONS, ExportOptions

# Qt's own limit is 32,767 characters, which the answers for a deep model pass.
_MAX_TYPED = 1 << 24


class Details(QWidget):
    changed = Signal()

    def __init__(self, models: list[str], cut_short: bool) -> None:
        super().__init__()
        self.choices: dict[str, QComboBox] = {}
        self.checks: dict[str, QCheckBox] = {}
        self.fields: dict[str, QLineEdit] = {}
        self._shown = ExportOptions()
        for name, option in OPTIONS.items():
            self._add_editor(name, option, models)
        self._lay_out()
        self.checks["salvage"].setVisible(cut_short)

    def _add_editor(self, name: str, option: Option, models: list[str]) -> None:
        if option.choices:
            offered = dict(option.choices)
            if isinstance(option, NodePath):
                offered |= {path or "/": path or "/" for path in models}
            self.choices[name] = _combo_box(offered)
            self.choices[name].currentIndexChanged.connect(self.changed)
        elif isinstance(option, Flag):
            self.checks[name] = QCheckBox(option.label)
            self.checks[name].toggled.connect(self.changed)
        else:
            self.fields[name] = QLineEdit(placeholderText=_placeholder(option), maxLength=_MAX_TYPED)
            self.fields[name].textChanged.connect(self.changed)

    def _lay_out(self) -> None:
        """A column for each section: its lists first, then its fields, then its check boxes."""
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        editors: dict[str, QWidget] = {**self.choices, **self.fields, **self.checks}
        for section in {option.section for option in OPTIONS.values()}:
            column = 2 * section
            grid.setColumnStretch(column + 1, 1)
            names = [name for name in editors if OPTIONS[name].section == section]
            for row, name in enumerate(names):
                line = layouts.row(editors[name], spacing=2)
                if isinstance(OPTIONS[name], FileName):
                    line.addWidget(self._browse_button(name))
                grid.addLayout(line, row, column + 1)
                if name not in self.checks:
                    label = QLabel(OPTIONS[name].label, indent=12 if section else 0)
                    label.setBuddy(editors[name])
                    grid.addWidget(label, row, column)

    def _browse_button(self, name: str) -> QWidget:
        button = controls.button("…", partial(self.choose_file, name))
        button.setAccessibleName(tr("Choose a file"))
        button.setFixedWidth(28)
        return button

    def choose_file(self, name: str) -> None:
        field = self.fields[name]
        file_dialogs.choose_file(self.window(), OPTIONS[name].example, lambda path: field.setText(str(path)))

    def options(self) -> ExportOptions:
        found: dict[str, Any] = {name: box.currentData() for name, box in self.choices.items()}
        found |= {name: check.isChecked() for name, check in self.checks.items()}
        found |= {name: self._value_in(name) for name in self.fields}
        return ExportOptions(**found)

    def last_valid(self) -> ExportOptions:
        """The options, or those that were last shown if a field holds what cannot be read."""
        try:
            return self.options()
        except CheckpointError:
            return self._shown

    def _value_in(self, name: str) -> Any:
        """What was not retyped is not parsed: a name from a file may hold the signs that part a list."""
        typed, shown = self.fields[name].text(), getattr(self._shown, name)
        return shown if typed == _spelled(shown) else _parsed(OPTIONS[name], typed)

    def show_options(self, options: ExportOptions) -> None:
        self._shown = options
        self.blockSignals(True)
        for name, check in self.checks.items():
            check.setChecked(getattr(options, name))
        for name, box in self.choices.items():
            _select(box, getattr(options, name))
        for name, field in self.fields.items():
            field.setText(_spelled(getattr(options, name)))
        self.blockSignals(False)
        self.changed.emit()


def _combo_box(choices: Mapping[Any, str]) -> QComboBox:
    box = QComboBox(
        sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon,
        minimumContentsLength=10,
    )
    for value, label in choices.items():
        box.addItem(printable(label), value)
    return box


def _select(box: QComboBox, value: object) -> None:
    """A recipe may hold a value that is not offered."""
    values = [box.itemData(number) for number in range(box.count())]
    if value not in values:
        box.addItem(printable(str(value)), value)
        values.append(value)
    box.setCurrentIndex(values.index(value))


def _placeholder(option: Option) -> str:
    if isinstance(option, FileName) or not option.example:
        return option.example
    return tr("e.g. {example}", example=option.example)


def _parsed(option: Option, typed: str) -> Any:
    if isinstance(option, Repeated):
        return tuple(word.strip() for word in re.split(r";|,\s", typed) if word.strip())
    if not isinstance(option, Pairs):
        return typed.strip() or None
    try:
        return option.parsed(word.strip() for word in typed.split(";") if word.strip())
    except ValueError as malformed:
        raise Refused(
            tr('"{word}" needs an equals sign, as in {example}', word=malformed, example=option.example)
        ) from None


def _spelled(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{key}={item}" for key, item in value.items())
    if isinstance(value, tuple):
        return "; ".join(value)
    return without_credentials(str(value or ""))
