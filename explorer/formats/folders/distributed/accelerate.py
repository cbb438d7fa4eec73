"""FSDP under accelerate and the Hugging Face Trainer: whole files, distributed subfolders or ranks' files."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.paths import Location
from explorer.formats.folders.distributed.index import open_distributed
from explorer.formats.folders.distributed.parts import joined_parts
from explorer.formats.folders.distributed.rank_names import RankFiles, rank_files
from explorer.formats.folders.distributed.specs import FSDP_MODEL
from explorer.formats.folders.folder import Folder, Opener
from explorer.formats.folders.specs import TRAINER_FOLDER
from explorer.formats.folders.trainer_files import TRAINER_STATE, WEIGHTS_FILES
from explorer.formats.json_files import open_json
from explorer.storage.locations import is_folder

# A subfolder's name, or what the names of the ranks' files start with.
_SHARDED_PART = re.compile(rf"({FSDP_MODEL}|optimizer)_\d+|{FSDP_MODEL}|optimizer")
_WHOLE_MODEL = re.compile(rf"{FSDP_MODEL}(_\d+)?\.bin")


def is_accelerates(folder: Folder) -> bool:
    has_model = any(path.name.startswith(FSDP_MODEL) for path in folder.listed)
    return (has_model or bool(folder.parts)) and bool(_fsdp_parts(folder))


def _fsdp_parts(folder: Folder) -> dict[str, Callable[[Opener], Checkpoint]]:
    parts: dict[str, Callable[[Opener], Checkpoint]] = {}
    for path in folder.listed:
        if _WHOLE_MODEL.fullmatch(path.name):
            parts[path.name] = partial(_open_whole, path)
        elif _SHARDED_PART.fullmatch(path.name) and path.name[-1].isdecimal() and is_folder(path):
            parts[path.name] = partial(open_distributed, path)
    for files in rank_files(folder.ending(".bin")):
        if _SHARDED_PART.fullmatch(files.stem):
            parts.setdefault(files.stem, partial(_open_ranks, files))
    return dict(sorted(parts.items(), key=lambda part: not part[0].startswith(FSDP_MODEL)))


def open_accelerates(folder: Folder, open_path: Opener) -> Checkpoint:
    openers = {name: partial(open_part, open_path) for name, open_part in _fsdp_parts(folder).items()}
    # The Trainer may save the model once more for `from_pretrained`, but it resumes from FSDP's own copy.
    has_model = any(name.startswith(FSDP_MODEL) for name in openers)
    for path in folder.parts:
        if not (has_model and path.name in WEIGHTS_FILES):
            openers[path.name] = partial(_open_whole, path, open_path)
    if len(openers) == 1:
        return openers.popitem()[1]()
    return joined_parts(folder.path, TRAINER_FOLDER, openers)


def _open_ranks(files: RankFiles, open_path: Opener) -> Checkpoint:
    from explorer.formats.folders.distributed.rank_reader import read_ranks

    return read_ranks(files)


def _open_whole(path: Location, open_path: Opener) -> Checkpoint:
    from explorer.formats.folders.distributed.loading_by_name import loadable_by_name

    if path.name == TRAINER_STATE:
        return open_json(path)
    whole = open_path(path)
    if not path.name.startswith("optimizer"):
        return whole

    # The first rank loads it, and sends the others what their own state has keys for.
    def scatter(root: Any) -> dict[Location, Checkpoint]:
        return {path: whole.with_root(loadable_by_name(whole.root, root, only_own_keys=True))}

    return replace(whole, scatter=scatter)
