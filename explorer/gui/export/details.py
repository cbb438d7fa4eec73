"""The export's folded-away details: one field for each option of `ckpt export`."""

import re
from collections.abc import Mapping
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QGridLayout, QLabel, QLineEdit, QWidget

from explorer.core.errors import Refused
from explorer.core.text import pairs, printable
from explorer.edits.casting import CAST_TYPES
from explorer.gui.widgets import controls, dialogs
from explorer.output.options import ExportOptions
from explorer.output.targets import TARGETS

_COLUMNS = (
    {"to": "&Format", "pick": "&Pick", "dtype": "Precisio&n", "strip_prefix": "Wr&appers"},
    {
        "layout": "&Layout",
        "from_layout": "S&ource layout",
        "max_shard_size": "Shard si&ze",
        "like": "&Template",
    },
    {"drop": "&Drop", "keep": "&Keep only", "rename": "&Rename", "layer": "La&yers", "set": "&Set"},
)
# Each with an example.
_LISTS = {"drop": "head.*; optimizer", "keep": "backbone.*"}
_PAIRS = {"rename": "old.=new.", "layer": "*.proj=linear", "set": "lr=1e-3; betas=0.9,0.95"}


def _choice(options: Mapping[Any, str]) -> QComboBox:
    box = QComboBox(
        sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon,
        minimumContentsLength=10,
    )
    for value, title in options.items():
        box.addItem(printable(title), value)
    return box


def _words(typed: str) -> list[str]:
    return [word.strip() for word in re.split(r";|,\s", typed) if word.strip()]


class Details(QWidget):
    changed = Signal()

    def __init__(self, models: list[str], cut_short: bool) -> None:
        super().__init__()
        self.weights_only = QCheckBox("&Weights only")
        self.salvage = QCheckBox("Only what is whole")
        layouts = {"torch": "torch", "paddle": "Paddle"}
        self.choices = {
            "to": _choice(
                {name: target.title for name, target in TARGETS.items() if target.holds != "tensor"}
            ),
            "pick": _choice({None: "Automatic", **{path or "/": path or "/" for path in models}}),
            "dtype": _choice({None: "Unchanged", **{name: name for name in CAST_TYPES}}),
            "strip_prefix": _choice({None: "Automatic", True: "Strip", False: "Keep"}),
            "layout": _choice({None: "The source's", **layouts}),
            "from_layout": _choice({None: "As the file shows", **layouts}),
        }
        hints = {"like": "A checkpoint of the target model", "max_shard_size": "5GB"} | _LISTS | _PAIRS
        self.fields = {
            name: QLineEdit(placeholderText=hint if name == "like" else f"e.g. {hint}")
            for name, hint in hints.items()
        }
        self._lay_out()
        self.salvage.setVisible(cut_short)
        for box in self.choices.values():
            box.currentIndexChanged.connect(self.changed)
        for field in self.fields.values():
            field.setMaxLength(1 << 24)
            field.textChanged.connect(self.changed)
        for check in (self.weights_only, self.salvage):
            check.toggled.connect(self.changed)

    def _lay_out(self) -> None:
        browse = controls.configured(
            controls.button("…", self.choose_template), accessibleName="Choose a template"
        )
        browse.setFixedWidth(28)
        editors: dict[str, QWidget] = {**self.choices, **self.fields}
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        for column, titles in enumerate(_COLUMNS):
            grid.setColumnStretch(2 * column + 1, 1)
            for row, (name, title) in enumerate(titles.items()):
                label = QLabel(title, indent=12 * bool(column))
                label.setBuddy(editors[name])
                grid.addWidget(label, row, 2 * column)
                beside = [browse] * (name == "like")
                grid.addLayout(controls.row(editors[name], *beside, spacing=2), row, 2 * column + 1)
        grid.addWidget(self.weights_only, len(_COLUMNS[0]), 1)
        grid.addWidget(self.salvage, len(_COLUMNS[1]), 3)

    def choose_template(self) -> None:
        if path := dialogs.choose_file(self, "Choose a checkpoint of the target model"):
            self.fields["like"].setText(str(path))

    def options(self) -> ExportOptions:
        found: dict[str, Any] = {name: box.currentData() for name, box in self.choices.items()}
        found |= {name: self.fields[name].text().strip() or None for name in ("like", "max_shard_size")}
        found |= {name: tuple(_words(self.fields[name].text())) for name in _LISTS}
        for name in _PAIRS:
            words = [word.strip() for word in self.fields[name].text().split(";") if word.strip()]
            try:
                found[name] = pairs(words, name)
            except ValueError as malformed:
                raise Refused(f'"{malformed}" needs an equals sign, as in {_PAIRS[name]}') from None
        return ExportOptions(
            weights_only=self.weights_only.isChecked(), salvage=self.salvage.isChecked(), **found
        )

    def show_options(self, options: ExportOptions) -> None:
        self.blockSignals(True)
        self.weights_only.setChecked(options.weights_only)
        self.salvage.setChecked(options.salvage)
        for name, box in self.choices.items():
            values = [box.itemData(number) for number in range(box.count())]
            if (value := getattr(options, name)) not in values:
                box.addItem(printable(str(value)), value)
            box.setCurrentIndex([*values, value].index(value))
        for name, field in self.fields.items():
            value = getattr(options, name)
            if isinstance(value, Mapping):
                value = tuple(f"{key}={item}" for key, item in value.items())
            field.setText("; ".join(value) if isinstance(value, tuple) else str(value or ""))
        self.blockSignals(False)
        self.changed.emit()
