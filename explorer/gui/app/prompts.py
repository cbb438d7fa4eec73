"""The small dialogs of the menus, which belong to no tab."""

from collections.abc import Callable
from functools import partial
from html import escape
from typing import Any

from PySide6.QtCore import qVersion
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QLineEdit, QMessageBox, QWidget

from explorer import __version__
from explorer.core.errors import CheckpointError
from explorer.core.messages import tr
from explorer.core.paths import Location, as_location
from explorer.core.urls import is_url
from explorer.desktop.file_types import TITLE
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import dialogs, labels, layouts

_ABOUT_ICON_SIZE = 64


def ask_for_url(parent: QWidget, chosen: Callable[[Location], Any]) -> None:
    dialog = QDialog(parent)
    dialog.setWindowTitle(tr("Open URL"))
    field = QLineEdit(placeholderText="https://…/model.safetensors")
    field.setAccessibleName(tr("URL"))
    problem = labels.Label(tone="error", wrap=True)
    buttons = dialogs.ok_and_cancel(dialog, tr("Open"))

    def check() -> None:
        try:
            usable = is_url(field.text()) and bool(as_location(field.text()))
            problem.setText("")
        except CheckpointError as error:
            usable = False
            problem.setText(str(error))
        buttons.button(QDialogButtonBox.StandardButton.Ok).setEnabled(usable)

    field.textChanged.connect(check)
    check()
    hint = tr("https, s3, gs, sftp or hf. Only the index is fetched until you look at values.")
    layouts.column(labels.Label(hint, tone="muted"), field, problem, buttons, on=dialog, margin=14)
    dialog.resize(640, 0)
    dialogs.show(dialog, lambda: chosen(as_location(field.text())))


def offer_registration(parent: QWidget) -> None:
    """Or offers to undo it, if the file types are registered."""
    from explorer.desktop import registration

    def carry_out(change: Callable[[], str]) -> None:
        changing = Latest(parent, lambda error: dialogs.tell(parent, str(error)))
        changing.start(lambda progress: change(), partial(dialogs.tell, parent))

    if registration.is_registered():
        question = tr("Checkpoint files are registered to open here. Undo that?")
        dialogs.ask(parent, question, (tr("Unregister"), partial(carry_out, registration.unregister)))
    else:
        question = tr("Register checkpoint files to open here, for your user only?")
        dialogs.ask(parent, question, (tr("Register"), partial(carry_out, registration.register)))


def show_about(parent: QWidget) -> None:
    paragraphs = (
        tr("See, edit, compare and export PyTorch and Paddle checkpoints without running them."),
        tr("It uses the network only to read a URL that you give it."),
        tr("MIT licence. Built with Qt {version} (LGPL), pyqtgraph and NumPy.", version=qVersion()),
    )
    body = "".join(f"<p>{escape(paragraph)}</p>" for paragraph in paragraphs)
    box = QMessageBox(
        QMessageBox.Icon.NoIcon, tr("About"), f"<h3>{TITLE} {__version__}</h3>{body}", parent=parent
    )
    box.setIconPixmap(parent.windowIcon().pixmap(_ABOUT_ICON_SIZE))
    dialogs.show(box, lambda: None)
