"""Asks for files and folders. Each function returns at once, and calls `chosen` unless the user cancels."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QFileDialog, QHeaderView, QTreeView, QWidget

from explorer.core.messages import tr
from explorer.formats.registry import checkpoint_suffixes
from explorer.gui import settings
from explorer.gui.widgets import dialogs

_SIZE_COLUMN, _TYPE_COLUMN = 1, 2


def file_kind(title: str, *endings: str) -> str:
    """One entry of a dialog's list of file types. Qt reads the patterns, so no translation holds them."""
    patterns = " ".join(f"*{ending}" for ending in endings)
    return f"{title} ({patterns})"


# Each of these opens its whole folder.
_LEADING_TO_FOLDERS = ("latest", "model_index.json", "CKPT.yaml", ".metadata", ".distcp")
ALL_FILES = file_kind(tr("All files"), "")


def checkpoint_kinds() -> str:
    return file_kind(tr("Checkpoints"), *checkpoint_suffixes(), *_LEADING_TO_FOLDERS) + ";;" + ALL_FILES


def choose_files(parent: QWidget, title: str, chosen: Callable[[list[Path]], Any]) -> None:
    dialog = _opening_dialog(parent, title, checkpoint_kinds())
    dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
    _show(dialog, chosen)


def choose_file(parent: QWidget, title: str, chosen: Callable[[Path], Any], kinds: str = "") -> None:
    dialog = _opening_dialog(parent, title, kinds or checkpoint_kinds())
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    _show(dialog, lambda paths: chosen(paths[0]))


def choose_folder(parent: QWidget, title: str, chosen: Callable[[Path], Any]) -> None:
    dialog = QFileDialog(parent, title, settings.text("folder"))
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.setOption(QFileDialog.Option.ShowDirsOnly)
    _show(dialog, lambda paths: chosen(paths[0]))


def choose_output(
    parent: QWidget, title: str, suggested: Path, chosen: Callable[[Path], Any], kinds: str = ""
) -> None:
    """The caller asks about replacing, since one name can stand for several files."""

    def with_suffix(paths: list[Path]) -> None:
        path = paths[0]
        chosen(path if path.suffix else Path(f"{path}{suggested.suffix}"))

    dialog = QFileDialog(parent, title, str(suggested), kinds)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)
    _show(dialog, with_suffix)


def _opening_dialog(parent: QWidget, title: str, kinds: str) -> QFileDialog:
    dialog = QFileDialog(parent, title, settings.text("folder"), kinds)
    # Qt's own dialog would otherwise delete and rename files at a key press.
    dialog.setOption(QFileDialog.Option.ReadOnly)
    return dialog


def _show(dialog: QFileDialog, chosen: Callable[[list[Path]], Any]) -> None:
    def accepted() -> None:
        paths = [Path(name) for name in dialog.selectedFiles() if name]
        if paths:
            chosen(paths)

    dialog.setSupportedSchemes(["file"])
    # Qt's Chinese catalogue lacks these two.
    dialog.setLabelText(QFileDialog.DialogLabel.LookIn, tr("&Look in:"))
    dialog.setLabelText(QFileDialog.DialogLabel.FileType, tr("Files of &type:"))
    dialogs.show(dialog, accepted)
    # Only Qt's own dialog has them. Its columns are too narrow for a size, and it cannot name our types.
    for files in dialog.findChildren(QTreeView, "treeView"):
        files.hideColumn(_TYPE_COLUMN)
        files.header().setSectionResizeMode(_SIZE_COLUMN, QHeaderView.ResizeMode.ResizeToContents)
