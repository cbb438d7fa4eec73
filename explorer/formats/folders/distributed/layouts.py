"""The folder layouts of torch.distributed.checkpoint and FSDP."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.formats.failures import Damaged, NotACheckpoint
from explorer.formats.folders.distributed.accelerate import is_accelerates, open_accelerates
from explorer.formats.folders.distributed.agreement import is_own_state
from explorer.formats.folders.distributed.index import open_distributed
from explorer.formats.folders.distributed.parts import joined_parts
from explorer.formats.folders.distributed.rank_names import RankFiles, rank_files
from explorer.formats.folders.distributed.specs import TORCH_RANKS
from explorer.formats.folders.folder import Folder, FolderLayout, Opener, RefusedFolder
from explorer.formats.folders.specs import DISTRIBUTED_SUFFIX
from explorer.storage.locations import is_folder, listing

# verl saves each of its models in a subfolder.
_ROLES = ("actor", "critic")


def _is_distributed(folder: Folder) -> bool:
    return folder.has_distributed_index or bool(folder.ending(DISTRIBUTED_SUFFIX))


def _open_distributed(folder: Folder, open_path: Opener) -> Checkpoint:
    return open_distributed(folder.path, open_path)


def _saved_by_ranks(paths: list[Location]) -> list[RankFiles]:
    """Without random states, which are no shares of anything, and without files that only sound so."""
    return [
        files
        for files in rank_files(paths)
        if not is_own_state(files.stem)
        and (
            files.stated_count
            or (len(files.present) > 1 and (0 in files.present or _lacks_only_first(files)))
        )
    ]


def _lacks_only_first(files: RankFiles) -> bool:
    return files.present == set(range(1, len(files.present) + 1))


def _by_role(folder: Folder) -> dict[str, list[RankFiles]]:
    if own := _saved_by_ranks(folder.listed):
        # Beside a trainer's own files, any but verl's are the script's additions.
        return {} if folder.parts and "world_size" not in own[0].before else {"": own}
    roles = (path for path in folder.listed if path.name in _ROLES and is_folder(path))
    return {path.name: found for path in roles if (found := _saved_by_ranks(listing(path)))}


def _has_ranks(folder: Folder) -> bool:
    return bool(_by_role(folder))


def _has_several_steps(folder: Folder) -> bool:
    stems = {files.stem for files in _saved_by_ranks(folder.listed)}
    return len({re.sub(r"\d+", "", stem) for stem in stems}) < len(stems) and _has_ranks(folder)


def _separate_the_steps(folder: Folder) -> str:
    return tr(
        "{folder} has the ranks' files of several saves: {names}. Give each save a folder of its own.",
        folder=folder.path,
        names=text.some([files.stem for files in _saved_by_ranks(folder.listed)]),
    )


def _open_ranks(folder: Folder, open_path: Opener) -> Checkpoint:
    from explorer.formats.folders.distributed.rank_reader import read_ranks

    roles = _by_role(folder)
    openers: dict[str, Callable[[], Checkpoint]] = {}
    for role, found in roles.items():
        _require_one_save(found)
        openers |= {
            f"{role}_{one.key}" if len(roles) > 1 else one.key: partial(read_ranks, one) for one in found
        }
    if len(openers) == 1:
        return replace(openers.popitem()[1](), path=folder.path)
    return joined_parts(folder.path, TORCH_RANKS, openers)


def _require_one_save(found: list[RankFiles]) -> None:
    counts = {files.stated_count for files in found} - {None}
    if len(counts) > 1 or len({files.key for files in found}) < len(found):
        raise Damaged(
            tr(
                "{folder} mixes the files of different saves: {names}. Keep only those of one save in it.",
                folder=found[0].folder,
                names=text.some([files.name_of(min(files.present)) for files in found], 6),
            )
        )


FOLDER_LAYOUTS = (
    FolderLayout(_is_distributed, _open_distributed),
    FolderLayout(is_accelerates, open_accelerates),
    RefusedFolder(_has_several_steps, _separate_the_steps, NotACheckpoint),
    FolderLayout(_has_ranks, _open_ranks),
)
