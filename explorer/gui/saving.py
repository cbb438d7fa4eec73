"""Small saves, such as a picture or a recipe, that are done before the dialog has faded."""

from pathlib import Path

from PySide6.QtCore import QBuffer
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QWidget

from explorer.core.errors import CheckpointError
from explorer.core.progress import Progress
from explorer.gui import dialogs
from explorer.output.engine import execute, existing_outputs
from explorer.output.plan import Plan, plan_bytes


def save_now(parent: QWidget, plan: Plan) -> None:
    existing = existing_outputs(plan)
    if dialogs.confirm_replacing(parent, existing):
        try:
            execute(plan, Progress(), force=existing)
        except CheckpointError as error:
            dialogs.show_text(parent, "Not saved", "The file was not saved.", str(error), code=False)


def save_picture(parent: QWidget, picture: QPixmap, suggested: Path) -> None:
    if path := dialogs.choose_output(parent, "Save picture", suggested, "PNG pictures (*.png)"):
        encoded = QBuffer()
        picture.save(encoded, "PNG")
        save_now(parent, plan_bytes(bytes(encoded.data().data()), path))
