"""The adapters to merge: a row for each, with its strength and a line that says what it is."""

import math
from collections.abc import Iterable
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from explorer.analysis.adapter_info import adapter_facts
from explorer.core import text
from explorer.core.errors import CheckpointError, Refused
from explorer.core.messages import joined, tr
from explorer.core.options import ScaledFiles
from explorer.core.paths import Location, as_location
from explorer.core.progress import Progress
from explorer.core.run_names import run_name
from explorer.core.urls import without_credentials
from explorer.gui.export.choices import Choices
from explorer.gui.export.row_editor import remove_button
from explorer.gui.tasks import memory
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls, fields, file_dialogs, labels, layouts
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.chips import Chip
from explorer.gui.widgets.flow import Flow
from explorer.gui.widgets.tokens import TIGHT
from explorer.output.options import OPTIONS
from explorer.output.stages.lora.adapters import open_adapter

# In widths of a digit.
_STRENGTH_WIDTH = 8


def _strength_of(typed: str) -> float:
    strength = text.parse_number(typed)
    if not math.isfinite(strength):
        raise Refused(tr("A strength is a number, such as 0.8."))
    return strength


def _described(file: str, progress: Progress) -> tuple[str, str]:
    """Its name, and what it is."""
    given = open_adapter(as_location(file), strength=1)
    return run_name(given.checkpoint.path), joined(" · ", adapter_facts(given.adapter))


class AdapterRow(QWidget):
    changed = Signal()

    def __init__(self, file: str, strength: str | None) -> None:
        super().__init__()
        self._file, shown = file, without_credentials(file)
        self.name = labels.ElidedLabel(text.printable(shown), bold=True)
        self.name.elide = Qt.TextElideMode.ElideLeft
        self.facts = labels.Label(tr("Reading…"), tone="muted", wrap=True)
        self.facts.setToolTip(labels.tip(shown))
        self.strength = controls.configured(fields.Field(_strength_of), accessibleName=tr("Strength"))
        self.strength.setFixedWidth(_STRENGTH_WIDTH * self.fontMetrics().horizontalAdvance("0"))
        self.strength.show_text(strength or "1")
        # The last that was a number. None is the strength that it was trained with.
        self._factor: str | None = strength
        self.problem, self._mistyped = Banner(), Banner()
        # TRANSLATORS: the number that an adapter's change is multiplied by.
        self.line = layouts.row((self.name, 1), labels.Label(tr("Strength"), tone="muted"), self.strength)
        layouts.column(self.line, self.facts, self.problem, self._mistyped, on=self, spacing=TIGHT)
        self.strength.textChanged.connect(self._retyped)
        Latest(self, self._show_error).start(partial(_described, file), self._show_facts)

    @property
    def word(self) -> str:
        return ScaledFiles.spelled(self._file, self._factor)

    def _retyped(self, typed: str) -> None:
        problem = self.strength.problem
        self._mistyped.tell(problem, "error")
        if not problem:
            strength = _strength_of(typed)
            self._factor = None if strength == 1 else repr(strength)
        self.changed.emit()

    def _show_facts(self, described: tuple[str, str]) -> None:
        name, facts = described
        self.name.setText(text.printable(name))
        self.facts.setText(facts)

    def _show_error(self, error: CheckpointError) -> None:
        self.facts.hide()
        self.problem.error(error)


class AdapterList(QWidget):
    def __init__(self, choices: Choices) -> None:
        super().__init__()
        self._choices = choices
        self._value: object = ()
        self.rows: list[AdapterRow] = []
        self._column = layouts.column()
        add = Chip(tr("Add a file…"), self.choose_files)
        self.setFocusProxy(add)
        layouts.column(self._column, Flow(add, Chip(tr("Add a folder…"), self.choose_folder)), on=self)
        self._follow()
        choices.changed.connect(self._follow)

    @property
    def is_mistyped(self) -> bool:
        return any(row.strength.problem for row in self.rows)

    def choose_files(self) -> None:
        file_dialogs.choose_files(self.window(), tr("Choose LoRA adapters"), self.add)

    def choose_folder(self) -> None:
        file_dialogs.choose_folder(
            self.window(), tr("Choose an adapter's folder"), lambda one: self.add([one])
        )

    def add(self, files: Iterable[Location]) -> None:
        for file in OPTIONS["lora"].normalized(list(files)):
            self._append(file, None)
        self._tell()

    def _follow(self) -> None:
        options = self._choices.options
        if options.lora != self._value:
            self._value = options.lora
            while self.rows:
                memory.discard(self.rows.pop())
            for file, strength in options.adapters:
                self._append(file, strength)

    def _append(self, file: str, strength: str | None) -> None:
        row = AdapterRow(file, strength)
        row.line.addWidget(remove_button(tr("Remove this adapter"), partial(self._remove, row)))
        row.changed.connect(self._tell)
        self.rows.append(row)
        self._column.addWidget(row)

    def _remove(self, row: AdapterRow) -> None:
        self.setFocus()
        self.rows.remove(row)
        memory.discard(row)
        self._tell()

    def _tell(self) -> None:
        self._value = tuple(row.word for row in self.rows)
        self._choices.change(lora=self._value)
