"""Whether an export is verified, and with which Python."""

import importlib.util
import sys
from functools import cache
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QWidget

from explorer.core.messages import tr
from explorer.formats.registry import export_targets
from explorer.gui import settings
from explorer.gui.export.choices import Choices
from explorer.gui.widgets import controls, file_dialogs, layouts


class VerifyChoice(QWidget):
    def __init__(self, choices: Choices) -> None:
        super().__init__()
        self._choices = choices
        # None once the user has said whether to verify.
        self._suggested: bool | None = False
        self.check = QCheckBox(tr("&Verify"))
        self.check.setToolTip(
            tr("Compare every value with the source, and have the real framework load the file.")
        )
        python = controls.button(tr("Python…"), self._ask_for_python)
        python.setToolTip(tr("Choose the Python whose torch or Paddle verifies the file."))
        layouts.row(self.check, python, on=self)
        self.check.toggled.connect(self._note_choice)
        choices.changed.connect(self._suggest)
        self._suggest()

    @property
    def wanted(self) -> bool:
        return self.check.isChecked()

    @property
    def python(self) -> str | None:
        """The one to verify with, if another than our own was chosen."""
        if not self.wanted:
            return None
        return settings.text("python") or None

    def _suggest(self) -> None:
        """Verifies by default if the framework is at hand."""
        if self._suggested is not None:
            self._suggested = bool(settings.text("python")) or _is_installed(self._choices.options.to)
            self.check.setChecked(self._suggested)

    def _note_choice(self, wanted: bool) -> None:
        if wanted != self._suggested:
            self._suggested = None

    def _ask_for_python(self) -> None:
        title = tr("Choose the Python that has torch or Paddle")
        file_dialogs.choose_file(self.window(), title, self._use_python, file_dialogs.ALL_FILES)

    def _use_python(self, path: Path) -> None:
        settings.remember("python", str(path))
        self.check.setChecked(True)


@cache
def _is_installed(to: str | None) -> bool:
    target = export_targets().get(to or "")
    if getattr(sys, "frozen", False) or not target or not target.loader_packages:
        return False
    return all(importlib.util.find_spec(name) for name in target.loader_packages)
