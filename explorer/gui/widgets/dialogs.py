"""Questions and messages. All of them show their text as plain text."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFileDialog, QLineEdit, QMessageBox, QWidget

from explorer.core.errors import CheckpointError
from explorer.core.paths import Location, as_location
from explorer.core.urls import is_url
from explorer.desktop.file_types import TITLE
from explorer.formats import suffixes
from explorer.gui import settings
from explorer.gui.tasks import memory
from explorer.gui.widgets.controls import Label, TextView, button, column, configured, copy, literal, row

_SUFFIXES = (*suffixes.TORCH, *suffixes.PADDLE, *suffixes.SAFETENSORS, *suffixes.OTHERS)
CHECKPOINTS = f"Checkpoints (*{' *'.join(_SUFFIXES)});;All files (*)"
# Qt's own dialog would otherwise delete and rename files at a key press.
_READ_ONLY = QFileDialog.Option.ReadOnly


def run(dialog: QDialog) -> bool:
    """Whether it was accepted. Its fields can be read until the event loop's next turn."""
    accepted = dialog.exec()
    memory.discard(dialog)
    return bool(accepted)


def ask(parent: QWidget | None, question: str, answers: Sequence[str], detail: str = "") -> int | None:
    """The number of the answer given; None for Cancel, which Escape and Enter both mean."""
    box = QMessageBox(
        QMessageBox.Icon.Question,
        TITLE,
        question + f"\n\n{detail}" * bool(detail),
        parent=parent,
    )
    box.setTextFormat(Qt.TextFormat.PlainText)
    buttons = [box.addButton(literal(answer), QMessageBox.ButtonRole.AcceptRole) for answer in answers]
    box.setDefaultButton(box.addButton(QMessageBox.StandardButton.Cancel))
    run(box)
    return next((number for number, one in enumerate(buttons) if one is box.clickedButton()), None)


def tell(parent: QWidget, message: str) -> None:
    box = QMessageBox(QMessageBox.Icon.Information, TITLE, message, parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.open()


def confirm_replacing(parent: QWidget, paths: Sequence[Path]) -> bool:
    names = "\n".join(str(path) for path in paths[:8]) + f"\nand {len(paths) - 8:,} more" * (len(paths) > 8)
    question = (
        "This file exists already. Replace it?"
        if len(paths) == 1
        else "These files are in the way. Replace or remove them?"
    )
    return not paths or ask(parent, question, ["Replace"], names) is not None


def show_text(parent: QWidget | None, title: str, message: str, text: str, code: bool = True) -> None:
    """Returns at once. `text` can be copied."""
    dialog = QDialog(parent)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setWindowTitle(title)
    view = TextView(title, code)
    view.setPlainText(text)
    buttons = row(button("Copy", lambda: copy(text)), None, button("Close", dialog.accept, primary=True))
    column(Label(message, wrap=True), (view, 1), buttons, on=dialog, margin=14, spacing=10)
    dialog.resize(780, 400)
    dialog.open()


def show_bug(parent: QWidget | None, details: str) -> None:
    message = (
        "Checkpoint Explorer ran into a fault of its own. Your files are untouched. These details will "
        "help to fix it."
    )
    show_text(parent, "Something went wrong", message, details)


def ok_and_cancel(dialog: QDialog, verb: str) -> QDialogButtonBox:
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
    buttons.button(QDialogButtonBox.StandardButton.Ok).setText(verb)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    return buttons


def choose_files(parent: QWidget, title: str, kinds: str = CHECKPOINTS) -> list[Path]:
    return [
        Path(name)
        for name in QFileDialog.getOpenFileNames(
            parent, title, settings.text("folder"), kinds, options=_READ_ONLY
        )[0]
    ]


def choose_file(parent: QWidget, title: str, kinds: str = CHECKPOINTS) -> Path | None:
    name = QFileDialog.getOpenFileName(parent, title, settings.text("folder"), kinds, options=_READ_ONLY)[0]
    return Path(name) if name else None


def choose_url(parent: QWidget) -> Location | None:
    dialog = QDialog(parent)
    dialog.setWindowTitle("Open URL")
    field = configured(QLineEdit(), accessibleName="URL", placeholderText="https://…/model.safetensors")
    problem = Label(tone="error", wrap=True)
    buttons = ok_and_cancel(dialog, "Open")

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
    hint = Label("https, s3, gs, sftp or hf. Only the index is fetched until you look at values.", "muted")
    column(hint, field, problem, buttons, on=dialog, margin=14)
    dialog.resize(640, 0)
    return as_location(field.text()) if run(dialog) else None


def choose_folder(parent: QWidget, title: str) -> Path | None:
    name = QFileDialog.getExistingDirectory(parent, title, settings.text("folder"))
    return Path(name) if name else None


def choose_output(parent: QWidget, title: str, suggested: Path, kinds: str = "") -> Path | None:
    """The caller asks about replacing, since one name can stand for several files."""
    name = QFileDialog.getSaveFileName(
        parent, title, str(suggested), kinds, options=QFileDialog.Option.DontConfirmOverwrite
    )[0]
    if not name:
        return None
    return Path(name) if Path(name).suffix else Path(name + suggested.suffix)
