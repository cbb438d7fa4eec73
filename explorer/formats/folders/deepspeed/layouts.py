"""The folder layouts of DeepSpeed: the folder of one tag, and a folder whose `latest` names a tag."""

import re
from contextlib import suppress
from pathlib import Path

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.core.speed import Lazy
from explorer.formats.folders.deepspeed import names
from explorer.formats.folders.deepspeed.specs import LATEST
from explorer.formats.folders.folder import Folder, FolderLayout, Opener, RefusedFolder
from explorer.formats.folders.pointers import read_pointer
from explorer.formats.folders.trainer_files import OPTIMIZER_FILES, WEIGHTS_FILES
from explorer.storage.locations import has_file

_KNOWN_TAG = f"{names.USUAL_TAG}|{names.ACCELERATE_TAG}"


def _is_save(folder: Folder) -> bool:
    if not folder.listed:  # a web server lists nothing
        return (
            not folder.parts and not folder.has_distributed_index and names.has_first_model_file(folder.path)
        )
    has_ranks = any(re.fullmatch(names.RANK_FILE, path.name) for path in folder.listed)
    return has_ranks and not any(path.name in WEIGHTS_FILES for path in folder.parts)


def _latest_tag(folder: Folder) -> str | None:
    with suppress(Unreadable):
        return read_pointer(folder.path / LATEST).text
    return None


def _has_saves(folder: Folder) -> bool:
    """Whether DeepSpeed saved into this folder. A model whose tag was deleted to make room is a model."""
    parts = {path.name for path in folder.parts}
    if parts.intersection(OPTIMIZER_FILES) or folder.has_distributed_index:
        return False
    if not folder.listed:
        return not isinstance(folder.path, Path) and has_file(folder.path / LATEST)
    if not any(path.name == LATEST for path in folder.listed):
        tags = (path for path in folder.listed if re.fullmatch(_KNOWN_TAG, path.name))
        return any(map(names.is_save, tags))
    if any(map(names.is_save, folder.listed)):
        return True
    return parts.isdisjoint(WEIGHTS_FILES) and names.step_in(_latest_tag(folder) or "") is not None


def open_by_latest(latest: Location, open_path: Opener) -> Checkpoint | None:
    run = latest.absolute().parent
    return open_path(run) if _has_saves(Folder(run)) else None


def _has_folders_of_ranks(folder: Folder) -> bool:
    return any(re.fullmatch(r"mp_rank_\d+.*", path.name) for path in folder.listed)


def _is_megatrons(folder: Folder) -> str:
    return tr(
        "{folder} has a part for each rank of a tensor or pipeline parallel model, as Megatron-LM saves "
        "them. Join the ranks with the conversion script of the library that trained it.",
        folder=folder.path,
    )


FOLDER_LAYOUTS = (
    FolderLayout(_is_save, Lazy("explorer.formats.folders.deepspeed.run:open_save")),
    FolderLayout(_has_saves, Lazy("explorer.formats.folders.deepspeed.run:open_latest")),
)
UNJOINED = RefusedFolder(_has_folders_of_ranks, _is_megatrons)
