"""Where the output goes: its name, and what the disk has to say to that."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from explorer.core import text
from explorer.core.errors import CheckpointError, Refused, WriteFailed
from explorer.core.messages import tr
from explorer.gui.export.output_name import OutputName
from explorer.gui.widgets import controls, labels, layouts
from explorer.gui.widgets.banner import Banner
from explorer.output.planning.plan import Plan
from explorer.output.write.engine import check_destination, existing_outputs, foreseen
from explorer.storage.locations import is_folder


class Outlook(NamedTuple):
    """How a plan would fare if it were carried out now."""

    with_remarks: Plan
    existing: tuple[Path, ...] = ()
    missing_folder: Path | None = None
    problem: CheckpointError | None = None

    @property
    def is_clear(self) -> bool:
        return not (self.missing_folder or self.problem)


def outlook_of(plan: Plan) -> Outlook:
    """It runs on a worker."""
    plan.size  # noqa: B018 - computed here, not on the window's thread
    folder = (plan.folder or plan.files[0].path).parent
    try:
        if not is_folder(folder):
            return Outlook(foreseen(plan), missing_folder=folder)
        if not plan.is_blocked:
            check_destination(plan, force=True)
        return Outlook(foreseen(plan), tuple(existing_outputs(plan)))
    except (Refused, WriteFailed) as error:
        return Outlook(plan, problem=without_frames(error))


def without_frames(error: CheckpointError) -> CheckpointError:
    """They would make a cycle that holds the checkpoint."""
    error.__context__ = error.__cause__ = None
    return error.with_traceback(None)


class DestinationRow(QWidget):
    folder_made = Signal()

    def __init__(self, out: OutputName) -> None:
        super().__init__()
        self._out = out
        self.notice = Banner()
        browse = controls.button(tr("Browse…"), out.browse)
        row = layouts.row(labels.Label(tr("Save to"), bold=True), (out, 1), browse)
        layouts.column(self.notice, row, on=self)

    def show_outlook(self, outlook: Outlook) -> None:
        if folder := outlook.missing_folder:
            make = controls.button(tr("Create the folder"), partial(self._make, folder))
            self.notice.tell(tr("The folder {path} does not exist.", path=folder), "warning", make)
        elif outlook.problem:
            self.show_error(outlook.problem)
        elif outlook.existing:
            names = text.some([path.name for path in outlook.existing])
            self.notice.tell(tr("Already there: {files}. You will be asked before replacing.", files=names))
        else:
            self.notice.hide()

    def show_error(self, error: CheckpointError) -> None:
        self.notice.tell(str(error), "error", controls.button(tr("Choose another place…"), self._out.browse))

    def _make(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            self.show_error(
                WriteFailed(tr("Cannot write {path}: {cause}.", path=folder, cause=error.strerror))
            )
        else:
            self.folder_made.emit()
