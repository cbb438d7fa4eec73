"""Small saves, such as a picture or a recipe, that are done before the dialog has faded."""

from pathlib import Path

from PySide6.QtCore import QBuffer
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QApplication, QWidget

from explorer.core.errors import CheckpointError, Refused
from explorer.core.progress import Progress
from explorer.gui.widgets import dialogs
from explorer.gui.widgets.tab import Tab
from explorer.output.inputs import Input, files_of
from explorer.output.plan import Plan, plan_bytes
from explorer.output.write.engine import check_destination, execute, existing_outputs


def open_inputs() -> list[Input]:
    tabs = [tab for window in QApplication.topLevelWidgets() for tab in window.findChildren(Tab)]
    return [one for tab in tabs for one in tab.inputs]


def require_not_open(output: Path, inputs: list[Input]) -> None:
    if output.exists() and output in files_of(inputs):
        raise Refused(f"{output} is open in this window, and would be lost. Choose another name.")


def save_now(parent: QWidget, plan: Plan) -> None:
    """It replaces no file that a tab reads."""
    try:
        existing = existing_outputs(plan)
        for path in existing:
            require_not_open(path, open_inputs())
        check_destination(plan, force=existing)
        if dialogs.confirm_replacing(parent, existing):
            execute(plan, Progress(), force=existing)
    except CheckpointError as error:
        dialogs.show_text(parent, "Not saved", "The file was not saved.", str(error), code=False)


def save_picture(parent: QWidget, picture: QPixmap, suggested: Path) -> None:
    if path := dialogs.choose_output(parent, "Save picture", suggested, "PNG pictures (*.png)"):
        encoded = QBuffer()
        picture.save(encoded, "PNG")
        save_now(parent, plan_bytes(bytes(encoded.data().data()), path))
