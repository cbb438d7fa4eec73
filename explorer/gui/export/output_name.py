"""The field for the output's name. Its ending and the export's choices follow each other."""

import os
from pathlib import Path

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QLineEdit

from explorer.api.arguments import ends_in_slash
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.paths import Location, as_path, stem_of
from explorer.formats.registry import export_targets, saving_target
from explorer.formats.safetensors.specs import SAFETENSORS
from explorer.gui.export.details import Details
from explorer.gui.saving.names import beside, output_folder
from explorer.gui.widgets import file_dialogs
from explorer.output.batch import STEM
from explorer.output.targets import target_named_by
from explorer.training.files.names import run_folder_of


def folder_beside(source: Location, tag: str) -> Path:
    """Never among a run's checkpoints: the trainer would take it for one, and delete it in its turn."""
    if isinstance(source, Path) and (run := run_folder_of(source / source.name)) != source:
        return beside(run, f"_{source.name}{tag}", "")
    return beside(source, tag, "")


def format_of(checkpoint: Checkpoint) -> str:
    """Or the nearest one that can be written."""
    own = saving_target(checkpoint.format)
    if own and own.name in export_targets():
        return own.name
    return checkpoint.format.framework or SAFETENSORS.name


def _without_ending(typed: str) -> Path:
    path = Path(typed)
    return path.with_suffix("") if target_named_by(path) else path


class OutputName(QLineEdit):
    def __init__(self, source: Checkpoint, details: Details) -> None:
        super().__init__()
        self.setAccessibleName(tr("Output file"))
        self._file, self._folder, self._details = source.path, source.folder or source.path, details
        self._format, self._is_folder = details.choices["to"], details.checks["model_folder"]
        self._suggested = ""
        details.changed.connect(self._follow_choices)
        self.textChanged.connect(self._lead_choices)

    @property
    def is_suggested(self) -> bool:
        """False once the user has named the output. Choosing its format is not naming it."""
        return _without_ending(self.text()) == _without_ending(self._suggested)

    def path(self) -> Path:
        """A bare name means beside the source, not wherever the program was started."""
        if not self.text().strip():
            raise Refused(tr("The output needs a name."))
        source = self._folder if self._is_folder.isChecked() else self._file
        return output_folder(source) / as_path(self.text().strip().replace(STEM, stem_of(self._file)))

    def suggest(self, tag: str, to: str, is_folder: bool = False) -> None:
        if is_folder:
            self._show_folder(folder_beside(self._folder, tag))
        else:
            self.setText(str(beside(self._file, tag, export_targets()[to].suffixes[0])))
        self._suggested = self.text()

    def browse(self) -> None:
        if self._is_folder.isChecked():
            file_dialogs.choose_folder(
                self.window(), tr("Choose or create the model's folder"), self._show_folder
            )
        else:
            file_dialogs.choose_output(
                self.window(), tr("Export to"), Path(self.text()), lambda path: self.setText(str(path))
            )

    def _show_folder(self, folder: Path) -> None:
        self.setText(f"{folder}{os.sep}")

    def _follow_choices(self) -> None:
        target, path = export_targets().get(self._format.currentData()), Path(self.text())
        named, has_slash = target_named_by(path), ends_in_slash(self.text())
        if self._is_folder.isChecked():
            if path.name and not has_slash:
                self._show_folder(path.with_suffix("") if named else path)
        elif has_slash and path.name:
            self.setText(f"{path}{(target or SAFETENSORS).suffixes[0]}")
        elif target and named not in (None, target):
            self.setText(str(path.with_suffix(target.suffixes[0])))

    def _lead_choices(self) -> None:
        """Without a signal, as the name must not change while it is being typed."""
        typed = self.text().strip()
        named = target_named_by(Path(typed))
        with QSignalBlocker(self._details):
            if ends_in_slash(typed):
                if not self._is_folder.isChecked():
                    self._format.setCurrentIndex(self._format.findData(SAFETENSORS.name))
                self._is_folder.setChecked(True)
            elif named and self._format.findData(named.name) >= 0:
                self._is_folder.setChecked(False)
                self._format.setCurrentIndex(self._format.findData(named.name))
