"""The field for the output's name. Its ending and the export's choices follow each other."""

import os
from pathlib import Path

from PySide6.QtWidgets import QLineEdit

from explorer.api.arguments import ends_in_slash
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.paths import Location, as_path, stem_of
from explorer.formats.registry import export_targets
from explorer.formats.safetensors.specs import SAFETENSORS
from explorer.formats.spec import Target
from explorer.gui.export.choices import Choices
from explorer.gui.saving.names import beside, output_folder
from explorer.gui.widgets import file_dialogs
from explorer.output.batch import STEM
from explorer.output.options import OPTIONS
from explorer.output.targets import target_named_by
from explorer.training.files.names import run_folder_of


def folder_beside(source: Location, tag: str) -> Path:
    """Never among a run's checkpoints: the trainer would take it for one, and delete it in its turn."""
    if isinstance(source, Path) and (run := run_folder_of(source / source.name)) != source:
        return beside(run, f"_{source.name}{tag}", "")
    return beside(source, tag, "")


def _without_ending(typed: str) -> Path:
    path = Path(typed)
    return path.with_suffix("") if target_named_by(path) else path


class OutputName(QLineEdit):
    def __init__(self, choices: Choices) -> None:
        super().__init__()
        self.setAccessibleName(tr("Output file"))
        self._choices = choices
        self._file: Location = Path.home() / "model"
        self._folder: Location = self._file
        self._suggested = ""
        # The format and `model_folder` as they were chosen, which a name that says neither goes back to.
        self._chosen = self._form
        self._is_in_step = False
        choices.changed.connect(self._follow_choices)
        self.textChanged.connect(self._lead_choices)

    @property
    def is_suggested(self) -> bool:
        """False once the user has named the output. Choosing its format is not naming it."""
        return _without_ending(self.text()) == _without_ending(self._suggested)

    @property
    def _form(self) -> tuple[str | None, bool]:
        return self._choices.options.to, self._choices.options.model_folder

    @property
    def _target(self) -> Target:
        return export_targets().get(self._choices.options.to or "", SAFETENSORS)

    def path(self) -> Path:
        """A bare name means beside the source, not wherever the program was started."""
        if not self.text().strip():
            raise Refused(tr("The output needs a name."))
        source = self._folder if self._choices.options.model_folder else self._file
        return output_folder(source) / as_path(self.text().strip().replace(STEM, stem_of(self._file)))

    def name_after(self, source: Checkpoint) -> None:
        self._file, self._folder = source.path, source.folder or source.path

    def suggest(self, tag: str) -> None:
        """A name that the user gave stays, and so does one that is being typed."""
        if self._is_in_step or not self.is_suggested:
            return
        if self._choices.options.model_folder:
            self._suggested = f"{folder_beside(self._folder, tag)}{os.sep}"
        else:
            self._suggested = str(beside(self._file, tag, self._target.suffixes[0]))
        self._show(self._suggested)

    def browse(self) -> None:
        if self._choices.options.model_folder:
            title = tr("Choose or create the model's folder")
            file_dialogs.choose_folder(self.window(), title, lambda path: self.setText(f"{path}{os.sep}"))
        else:
            file_dialogs.choose_output(
                self.window(), tr("Export to"), Path(self.text()), lambda path: self.setText(str(path))
            )

    def _show(self, name: str) -> None:
        self._is_in_step = True
        self.setText(name)
        self._is_in_step = False

    def _follow_choices(self) -> None:
        if self._is_in_step:
            return
        self._chosen = self._form
        target, path = export_targets().get(self._choices.options.to or ""), Path(self.text())
        named, has_slash = target_named_by(path), ends_in_slash(self.text())
        if self._choices.options.model_folder:
            if path.name and not has_slash:
                self._show(f"{_without_ending(self.text())}{os.sep}")
        elif has_slash and path.name:
            self._show(f"{path}{self._target.suffixes[0]}")
        elif target and named not in (None, target):
            self._show(str(path.with_suffix(target.suffixes[0])))

    def _lead_choices(self) -> None:
        if self._is_in_step:
            return
        typed, (to, is_folder) = self.text().strip(), self._chosen
        named = target_named_by(Path(typed))
        if ends_in_slash(typed):
            to, is_folder = to if is_folder else SAFETENSORS.name, True
        elif named and named.name in OPTIONS["to"].choices:
            to, is_folder = named.name, False
        self._is_in_step = True
        self._choices.change(to=to, model_folder=is_folder)
        self._is_in_step = False
