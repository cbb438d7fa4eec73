"""The export's folded-away details: one field for each option of `ckpt export`."""

import re
from collections.abc import Mapping
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QFormLayout, QLineEdit, QWidget

from explorer.core.errors import Refused
from explorer.core.text import printable
from explorer.gui import dialogs, widgets
from explorer.output.options import ExportOptions
from explorer.output.targets import TARGETS
from explorer.training.edits.shaping import CAST_TYPES

_LISTS = {"drop": ("&Drop", "head.*; optimizer"), "keep": ("&Keep only", "backbone.*")}
_PAIRS = {
    "rename": ("&Rename", "old.=new."),
    "layer": ("La&yers", "*.proj=linear"),
    "set": ("&Set", "lr=1e-3; betas=0.9,0.95"),
}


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
        self.salvage.toggled.connect(self.changed)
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
        hints = {"like": "A checkpoint of the target model", "max_shard_size": "5GB"} | {
            name: hint for name, (_, hint) in (_LISTS | _PAIRS).items()
        }
        self.fields = {
            name: QLineEdit(placeholderText=hint if name == "like" else f"e.g. {hint}")
            for name, hint in hints.items()
        }
        forms = [QFormLayout() for _ in range(3)]
        titles = ("&Format", "&Pick", "Precisio&n", "Wr&appers", "&Layout", "Source layout")
        for number, (title, box) in enumerate(zip(titles, self.choices.values(), strict=True)):
            forms[number // 4].addRow(title, box)
            box.currentIndexChanged.connect(self.changed)
        forms[0].addRow("", self.weights_only)
        if cut_short:
            forms[0].addRow("", self.salvage)
        forms[1].addRow("Shard si&ze", self.fields["max_shard_size"])
        forms[1].addRow(
            "Template",
            widgets.row(self.fields["like"], browse := widgets.button("…", self.choose_template), spacing=2),
        )
        browse.setFixedWidth(28)
        browse.setAccessibleName("Choose a template")
        self.fields["like"].setAccessibleName("Template")
        for name, (title, _) in (_LISTS | _PAIRS).items():
            forms[2].addRow(title, self.fields[name])
        for field in self.fields.values():
            field.setMaxLength(1 << 24)
            field.textChanged.connect(self.changed)
        self.weights_only.toggled.connect(self.changed)
        widgets.row((forms[0], 3), (forms[1], 4), (forms[2], 4), on=self, spacing=16)

    def choose_template(self) -> None:
        if path := dialogs.choose_file(self, "Choose a checkpoint of the target model"):
            self.fields["like"].setText(str(path))

    def options(self) -> ExportOptions:
        found: dict[str, Any] = {name: box.currentData() for name, box in self.choices.items()}
        found |= {name: self.fields[name].text().strip() or None for name in ("like", "max_shard_size")}
        found |= {name: tuple(_words(self.fields[name].text())) for name in _LISTS}
        for name in _PAIRS:
            words = [word.strip() for word in self.fields[name].text().split(";") if word.strip()]
            if malformed := [word for word in words if "=" not in word]:
                raise Refused(f'"{malformed[0]}" needs an equals sign, as in {_PAIRS[name][1]}')
            found[name] = {
                key.strip(): value.strip() for key, _, value in (word.partition("=") for word in words)
            }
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
