"""Saves that need no job, such as a picture or a recipe. They are done before the dialog has faded."""

from pathlib import Path

from PySide6.QtCore import QBuffer
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QWidget

from explorer.core.errors import CheckpointError
from explorer.core.messages import tr
from explorer.core.progress import Progress
from explorer.gui.saving.open_files import open_inputs, require_not_open
from explorer.gui.widgets import dialogs, file_dialogs
from explorer.output.planning.plan import Plan, plan_bytes
from explorer.output.write.engine import check_destination, execute, existing_outputs


def save_now(parent: QWidget, plan: Plan) -> None:
    """It replaces no file that a tab reads, and asks before it replaces any other."""
    try:
        existing = existing_outputs(plan)
        for path in existing:
            require_not_open(path, open_inputs())
        check_destination(plan, force=existing)
    except CheckpointError as error:
        _tell_not_saved(parent, error)
    else:
        dialogs.ask_to_replace(parent, existing, lambda: _write(parent, plan, existing))


def _write(parent: QWidget, plan: Plan, replaced: list[Path]) -> None:
    try:
        execute(plan, Progress(), force=replaced)
    except CheckpointError as error:
        _tell_not_saved(parent, error)


def _tell_not_saved(parent: QWidget, error: CheckpointError) -> None:
    dialogs.show_text(parent, tr("Not saved"), tr("The file was not saved."), str(error), code=False)


def save_picture(parent: QWidget, picture: QPixmap, suggested: Path) -> None:
    def save(path: Path) -> None:
        encoded = QBuffer()
        picture.save(encoded, "PNG")
        save_now(parent, plan_bytes(bytes(encoded.data().data()), path))

    kinds = file_dialogs.file_kind(tr("PNG pictures"), ".png")
    file_dialogs.choose_output(parent, tr("Save picture"), suggested, save, kinds)
