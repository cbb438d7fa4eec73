"""The table of the ways in which a folder holds one checkpoint, and of the folders that are refused."""

import re

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.messages import sentences, tr
from explorer.core.paths import Location
from explorer.core.remedies import Command
from explorer.formats.failures import NotACheckpoint
from explorer.formats.folders.deepspeed import layouts as deepspeed
from explorer.formats.folders.distributed import layouts as distributed
from explorer.formats.folders.folder import (
    Folder,
    FolderLayout,
    Opener,
    RefusedFolder,
)
from explorer.formats.folders.hugging_face import layouts as hugging_face
from explorer.formats.folders.other_files import NUMBERED_SAVE, UNLISTED, with_other_files
from explorer.formats.folders.paddle import layouts as paddle
from explorer.formats.folders.speechbrain import layouts as speechbrain
from explorer.storage.locations import is_unlisted


def _is_tensorflow(folder: Folder) -> bool:
    return any(path.name == "saved_model.pb" or ".data-00000-of-" in path.name for path in folder.listed)


def _tensorflow_is_not_read(folder: Folder) -> str:
    from explorer.formats.lookalikes import tensorflow

    return tensorflow(str(folder.path))


def _numbered_saves(folder: Folder) -> dict[int, str]:
    matches = (re.fullmatch(NUMBERED_SAVE, path.name) for path in folder.listed)
    return {int(match[1]): match[0] for match in matches if match}


def _is_a_run(folder: Folder) -> str:
    saves = _numbered_saves(folder)
    return tr(
        "{folder} is a run's folder, not one checkpoint. Open one inside it, such as {last}, or list them: "
        "{history}",
        folder=folder.path,
        last=saves[max(saves)],
        history=Command("history", (str(folder.path),)),
    )


def _is_not_one_checkpoint(folder: Folder) -> str:
    return sentences(
        tr("{folder} is a folder, but not one checkpoint in parts.", folder=folder.path),
        UNLISTED if is_unlisted(folder.path) else None,
        tr("Open a file inside it."),
    )


# The first row that matches decides.
FOLDER_LAYOUTS: tuple[FolderLayout | RefusedFolder, ...] = (
    *deepspeed.FOLDER_LAYOUTS,
    *paddle.EARLY_LAYOUTS,
    *distributed.FOLDER_LAYOUTS,
    *speechbrain.FOLDER_LAYOUTS,
    *hugging_face.FOLDER_LAYOUTS,
    *paddle.FOLDER_LAYOUTS,
    deepspeed.UNJOINED,
    RefusedFolder(_is_tensorflow, _tensorflow_is_not_read, NotACheckpoint),
    RefusedFolder(lambda folder: bool(_numbered_saves(folder)), _is_a_run, NotACheckpoint),
    RefusedFolder(lambda folder: True, _is_not_one_checkpoint, NotACheckpoint),
)


def _row_for(folder: Folder) -> FolderLayout | RefusedFolder:
    return next(row for row in FOLDER_LAYOUTS if row.matches(folder))


def open_folder(path: Location, open_path: Opener) -> Checkpoint:
    folder = Folder(path)
    row = _row_for(folder)
    if isinstance(row, RefusedFolder):
        raise row.error(row.reason(folder))
    return with_other_files(row.open(folder, open_path), path)


def is_one_checkpoint(path: Location) -> bool:
    """Whether a folder's names are those of a checkpoint in parts, whether or not it opens."""
    try:
        row = _row_for(Folder(path))
    except Unreadable:
        return False
    return isinstance(row, FolderLayout) or row.error is not NotACheckpoint
