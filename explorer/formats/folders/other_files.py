"""Accounts for the files of a checkpoint's folder that its tree does not show."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice, takewhile
from pathlib import Path

from explorer.core.account import SideData, Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.formats.folders.specs import DISTRIBUTED_INDEX, DISTRIBUTED_SUFFIX, INDEX_SUFFIX
from explorer.formats.folders.trainer_files import DEEPSPEED_LATEST, MODEL_CONFIG
from explorer.formats.registry import checkpoint_suffixes
from explorer.storage.locations import has_file, is_folder, is_unlisted, listing

MAX_FILES = 10_000
_MAX_DEPTH = 4
# As the Hugging Face Trainer and accelerate name their saves.
NUMBERED_SAVE = r"checkpoint[-_]([0-9]+)"
# Besides those of the formats that open.
_SUFFIXES_OF_TENSORS = (
    DISTRIBUTED_SUFFIX,
    ".states",
    ".onnx",
    ".gguf",
    ".h5",
    ".msgpack",
    ".ot",
    ".tflite",
)
# A web server lists nothing, so there these are asked for by name.
_USUAL = (
    *(MODEL_CONFIG, "adapter_config.json", "generation_config.json"),
    *(DEEPSPEED_LATEST, "training_args.bin", "scaler.pt", "rng_state.pth"),
)
_FOR_EACH_RANK = ("rng_state_{}.pth", "random_states_{}.pkl")
_RANDOM_STATE = r"(rng_state|random_states)(_\d+)?\.\w+"
_NOT_IN_TREE = tr("It may hold tensors or settings, which the tree does not show. Open it on its own.")
_REST = tr("the rest of the folder")
UNLISTED = tr("A web server's folders cannot be listed.")


def with_other_files(checkpoint: Checkpoint, folder: Location) -> Checkpoint:
    known = {file.path for file in checkpoint.files} | set(checkpoint.other_saves)
    known |= {one.content for one in checkpoint.beside_tree if isinstance(one.content, Location)}
    found = list(islice(_entries(folder, "", known), MAX_FILES + 1))
    if len(found) > MAX_FILES:
        found[-1] = Unread(_REST, tr("Only its first {limit:,} files are looked at.", limit=MAX_FILES))
    return replace(
        checkpoint,
        folder=folder,
        side_data=(*checkpoint.side_data, *(one for one in found if isinstance(one, SideData))),
        unread=(*checkpoint.unread, *(one for one in found if isinstance(one, Unread))),
    )


def _entries(folder: Location, prefix: str, known: set[Location]) -> Iterator[SideData | Unread]:
    if is_unlisted(folder):
        yield from (_entry(path, path.name) for path in _usual_files(folder) if path not in known)
        yield Unread(_REST, UNLISTED)
        return
    try:
        paths = listing(folder)
    except Unreadable as error:
        yield Unread(prefix, str(error))
        return
    for path in paths:
        name = prefix + path.name
        # Hidden files are those of git, the Hub's cache and file managers.
        if path in known or path.name.startswith("."):
            continue
        # Asking a server takes a request for each name.
        if (isinstance(path, Path) or not path.suffix) and is_folder(path):
            yield from _subfolder(path, name, known)
        else:
            yield _entry(path, name)


def _usual_files(folder: Location) -> Iterator[Location]:
    yield from filter(has_file, (folder / name for name in _USUAL))
    for name in _FOR_EACH_RANK:
        yield from takewhile(has_file, (folder / name.format(rank) for rank in count()))


def _entry(path: Location, name: str) -> SideData | Unread:
    if re.fullmatch(_RANDOM_STATE, path.name):
        return Unread(name, tr("It holds only the random state that a resume restores."), content=path)
    if name.lower().endswith((*checkpoint_suffixes(), *_SUFFIXES_OF_TENSORS)) and not name.endswith(
        INDEX_SUFFIX
    ):
        return Unread(name, _NOT_IN_TREE, content=path)
    return SideData(name, path)


def _subfolder(folder: Location, name: str, known: set[Location]) -> Iterator[SideData | Unread]:
    if re.fullmatch(NUMBERED_SAVE, folder.name):
        yield Unread(f"{name}/", tr("It is another checkpoint of the run. Open it on its own."))
    elif isinstance(folder, Path) and folder.parent.resolve().is_relative_to(folder.resolve()):
        yield Unread(f"{name}/", tr("It is a link to a folder that it lies in."))
    elif name.count("/") >= _MAX_DEPTH:
        yield Unread(f"{name}/", tr("It lies more than {limit} folders down.", limit=_MAX_DEPTH))
    elif folder / DISTRIBUTED_INDEX not in known and has_file(folder / DISTRIBUTED_INDEX):
        yield Unread(f"{name}/", _NOT_IN_TREE, content=folder if isinstance(folder, Path) else None)
    else:
        yield from _entries(folder, f"{name}/", known)
