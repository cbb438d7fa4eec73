"""An option that may be given several times, such as a rename, as a row of fields for each time."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from PySide6.QtWidgets import QLineEdit, QToolButton, QWidget

from explorer.core import text
from explorer.core.messages import tr
from explorer.core.options import Equations, Option, Pairs, ValuePairs
from explorer.gui.export.choices import Choices
from explorer.gui.tasks import memory
from explorer.gui.widgets import controls, labels, layouts, theme
from explorer.gui.widgets.chips import Chip
from explorer.gui.widgets.tokens import TIGHT
from explorer.output.options import OPTIONS

# The recipe of a deep model has thousands of pairs, so they come into view in portions.
_PORTION = 12
_NUMBERS = r"[-+\d.,eE\s]+"

# The left side and, if the option has two, the right. One that nobody has retyped is as the option held it.
Entry = list[Any]


def remove_button(name: str, pressed: Callable[[], Any]) -> QToolButton:
    button = controls.configured(QToolButton(), accessibleName=name, toolTip=labels.tip(name))
    button.setIcon(theme.icon("close", theme.colours().muted))
    button.clicked.connect(lambda: pressed())
    return button


def _has_two_sides(option: Option) -> bool:
    return isinstance(option, Pairs | Equations)


def _entries_of(option: Option, value: Any) -> list[Entry]:
    if isinstance(value, Mapping):
        return [list(pair) for pair in value.items()]
    return [list(one.partition("=")[::2]) if _has_two_sides(option) else [one] for one in value]


def _value_of(option: Option, entries: list[Entry]) -> Any:
    filled = [entry for entry in entries if any(side != "" for side in entry)]
    if isinstance(option, Pairs):
        return dict(filled)
    return tuple("=".join(entry) for entry in filled)


def _spelled(side: Any) -> str:
    return ",".join(map(str, side)) if isinstance(side, list | tuple) else str(side)


class RowEditor(QWidget):
    def __init__(self, name: str, choices: Choices) -> None:
        super().__init__()
        self._name, self._choices, self._option = name, choices, OPTIONS[name]
        self._value: Any = None
        self._entries: list[Entry] = []
        self._rows: list[QWidget] = []
        self._column = layouts.column(spacing=TIGHT)
        self._more = Chip("", self._show_more)
        add = Chip(tr("Add a row"), self._add)
        layouts.column(self._column, layouts.row(add, self._more, None), on=self, spacing=TIGHT)
        self._follow()
        choices.changed.connect(self._follow)

    def _blank(self) -> Entry:
        return ["", ""] if _has_two_sides(self._option) else [""]

    def _follow(self) -> None:
        value = getattr(self._choices.options, self._name)
        if value != self._value:
            self._value = value
            self._entries = _entries_of(self._option, value) or [self._blank()]
            while self._rows:
                memory.discard(self._rows.pop())
            self._show_more()

    def _show_more(self) -> None:
        for entry in self._entries[len(self._rows) :][:_PORTION]:
            self._append_row(entry)

    def _add(self) -> None:
        self._entries.insert(len(self._rows), entry := self._blank())
        self._append_row(entry)
        self._rows[-1].setFocus()

    def _append_row(self, entry: Entry) -> None:
        row, title = QWidget(), controls.without_mnemonic(self._option.label)
        examples = self._option.example.split(";")[0].split("=")
        line = layouts.row(on=row, spacing=TIGHT)
        for side, content in enumerate(entry):
            if side:
                line.addWidget(labels.Label("→", tone="muted"))
            field = QLineEdit(_spelled(content), placeholderText=tr("e.g. {example}", example=examples[side]))
            # TRANSLATORS: for screen readers, the second field of a row such as a rename's.
            field.setAccessibleName(tr("{option}: to", option=title) if side else title)
            field.textEdited.connect(partial(self._retyped, entry, side))
            line.addWidget(field, 1)
            row.setFocusProxy(row.focusProxy() or field)
        line.addWidget(remove_button(tr("Remove this row"), partial(self._remove, row)))
        self._rows.append(row)
        self._column.addWidget(row)
        self.setFocusProxy(self._rows[0])
        unseen = len(self._entries) - len(self._rows)
        self._more.show_text(tr("and {count:,} more", count=unseen))
        self._more.setVisible(unseen > 0)

    def _retyped(self, entry: Entry, side: int, typed: str) -> None:
        plain = text.as_typed_in_ascii(typed)
        is_number = side and isinstance(self._option, ValuePairs) and re.fullmatch(_NUMBERS, plain)
        entry[side] = (plain if is_number else typed).strip()
        self._tell()

    def _remove(self, row: QWidget) -> None:
        del self._entries[self._rows.index(row)]
        self._rows.remove(row)
        memory.discard(row)
        if not self._rows:
            self._entries = self._entries or [self._blank()]
            self._show_more()
        self.setFocusProxy(self._rows[0])
        self._rows[-1].setFocus()
        self._tell()

    def _tell(self) -> None:
        self._value = _value_of(self._option, self._entries)
        self._choices.change(**{self._name: self._value})
