"""The folder layout of SpeechBrain."""

from dataclasses import replace
from functools import partial

from explorer.core.account import SideData
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.formats.folders.folder import Folder, FolderLayout, Opener
from explorer.formats.folders.parts import open_parts
from explorer.formats.folders.speechbrain.files import Kind, kind_of, open_saved, saved_objects
from explorer.formats.folders.speechbrain.specs import META, PART_SUFFIX, SPEECHBRAIN


def _is_speechbrains(folder: Folder) -> bool:
    is_named_so = folder.path.name.startswith("CKPT+") and bool(folder.ending(PART_SUFFIX))
    return is_named_so or any(path.name == META for path in folder.listed)


def _open(folder: Folder, open_path: Opener) -> Checkpoint:
    kinds = {path: kind_of(path) for path in saved_objects(folder.path)}
    if not kinds:
        raise Unreadable(
            tr(
                "{folder} has {meta}, but no {suffix} file. The save did not finish.",
                folder=folder.path,
                meta=META,
                suffix=PART_SUFFIX,
            )
        )
    paths = [
        path for kind in (Kind.TENSORS, Kind.COUNTER, Kind.YAML) for path in kinds if kinds[path] is kind
    ]
    opener = partial(open_saved, open_path=open_path)
    whole = open_parts(folder.path, SPEECHBRAIN, [*paths, folder.path / META], opener)
    side_data = [SideData(path.name, path) for path, kind in kinds.items() if kind is Kind.SIDE_DATA]
    return replace(whole, side_data=(*whole.side_data, *side_data))


def open_by_meta(meta: Location, open_path: Opener) -> Checkpoint:
    return open_path(meta.absolute().parent)


FOLDER_LAYOUTS = (FolderLayout(_is_speechbrains, _open),)
