"""The folder layouts of DeepSpeed."""

import re

from explorer.core.messages import tr
from explorer.formats.folders.folder import (
    Folder,
    FolderLayout,
    RefusedFolder,
)

_RANK_FILE = r"(bf16_)?zero_pp_rank_\d+_.*|mp_rank_\d+.*|.*_world_size_\d+_rank_\d+.pt|global_step\d+"


def _has_files_of_ranks(folder: Folder) -> bool:
    return any(re.fullmatch(_RANK_FILE, path.name) for path in folder.listed)


def _join_the_ranks(folder: Folder) -> str:
    return tr(
        "{folder} has a file for each rank, as DeepSpeed and FSDP save them, and those cannot be put "
        "together yet. Join them with the trainer's own script, such as zero_to_fp32.py.",
        folder=folder.path,
    )


FOLDER_LAYOUTS: tuple[FolderLayout | RefusedFolder, ...] = ()
UNJOINED = RefusedFolder(_has_files_of_ranks, _join_the_ranks)
