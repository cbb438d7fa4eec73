"""The options of the export that a dialog is planning. Every control shows them, and changes only its own."""

from dataclasses import replace
from typing import Any

from PySide6.QtCore import QObject, Signal

from explorer.output.options import DEFAULTS, ExportOptions


class Choices(QObject):
    changed = Signal()

    def __init__(self, owner: QObject, options: ExportOptions) -> None:
        super().__init__(owner)
        self.options = options

    def take(self, options: ExportOptions) -> None:
        self.options = options
        self.changed.emit()

    def change(self, **values: Any) -> None:
        self.take(replace(self.options, **values))


def without(options: ExportOptions, *names: str) -> ExportOptions:
    return replace(options, **{name: getattr(DEFAULTS, name) for name in names})
