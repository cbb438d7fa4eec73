"""Questions and messages, as plain text. Each returns at once, and calls back with the answer.

None runs an event loop of its own, inside which a worker's result could change what its caller holds.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QMessageBox, QWidget

from explorer.core.messages import joined, tr
from explorer.desktop.file_types import TITLE
from explorer.gui.tasks import memory
from explorer.gui.widgets import controls, labels, layouts
from explorer.gui.widgets.remedies import in_window_words
from explorer.gui.widgets.tokens import MARGIN

# A button's title, and what pressing it does.
Answer = tuple[str, Callable[[], Any]]

_MAX_LISTED_FILES = 8


def show(dialog: QDialog, accepted: Callable[[], Any]) -> None:
    """The dialog is discarded when it closes, but `accepted` can still read its fields."""
    _open(dialog, lambda result: accepted() if result == QDialog.DialogCode.Accepted else None)


def _open(dialog: QDialog, closed: Callable[[int], Any]) -> None:
    def finished(result: int) -> None:
        memory.discard(dialog)
        closed(result)

    dialog.finished.connect(finished)
    dialog.open()


def ask(parent: QWidget, question: str, *answers: Answer, detail: str = "") -> None:
    """It adds Cancel, which Escape and Enter both mean."""
    box = _message_box(parent, QMessageBox.Icon.Question, joined("\n\n", [question, detail]))
    acts = {
        box.addButton(controls.literal(title), QMessageBox.ButtonRole.AcceptRole): act
        for title, act in answers
    }
    box.setDefaultButton(box.addButton(QMessageBox.StandardButton.Cancel))

    def answered(_: int) -> None:
        for button, act in acts.items():
            if button is box.clickedButton():
                act()

    _open(box, answered)


def ask_to_replace(parent: QWidget, paths: Sequence[Path], then: Callable[[], Any]) -> None:
    """If there are no paths, it calls `then` at once."""
    if not paths:
        then()
        return
    lines = [str(path) for path in paths[:_MAX_LISTED_FILES]]
    if len(paths) > len(lines):
        lines.append(tr("and {count:,} more", count=len(paths) - len(lines)))
    if len(paths) == 1:
        question = tr("This file exists already. Replace it?")
    else:
        question = tr("These files are in the way. Replace or remove them?")
    ask(parent, question, (tr("Replace"), then), detail="\n".join(lines))


def tell(parent: QWidget, message: str) -> None:
    box = _message_box(parent, QMessageBox.Icon.Information, message)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.open()


def _message_box(parent: QWidget, icon: QMessageBox.Icon, message: str) -> QMessageBox:
    box = QMessageBox(icon, TITLE, in_window_words(message), parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    return box


def show_text(parent: QWidget | None, title: str, message: str, text: str, code: bool = True) -> None:
    """`text` can be copied."""
    dialog = QDialog(parent)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setWindowTitle(title)
    view = labels.TextView(title, code)
    view.setPlainText(text)
    buttons = layouts.row(
        controls.button(tr("Copy"), lambda: controls.copy(in_window_words(text))),
        None,
        controls.button(tr("Close"), dialog.accept, primary=True),
    )
    layouts.column(
        labels.Label(message, wrap=True), (view, 1), buttons, on=dialog, margin=MARGIN, spacing=MARGIN
    )
    dialog.resize(780, 400)
    dialog.open()


def ok_and_cancel(dialog: QDialog, verb: str) -> QDialogButtonBox:
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
    ok = buttons.button(QDialogButtonBox.StandardButton.Ok)
    ok.setText(verb)
    controls.set_look(ok, "primary", True)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    return buttons
