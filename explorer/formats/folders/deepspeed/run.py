"""Opens a save, or the one that `latest` names together with what a trainer saved beside it."""

import re
from dataclasses import replace

from explorer.core import text
from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import SourceChanged, Unreadable
from explorer.core.messages import sentences, tr
from explorer.core.paths import Location, inside
from explorer.formats.failures import Damaged, Unsupported
from explorer.formats.folders.deepspeed import names
from explorer.formats.folders.deepspeed.reader import read_save
from explorer.formats.folders.deepspeed.specs import LATEST
from explorer.formats.folders.folder import Folder, Opener
from explorer.formats.folders.parts import open_parts
from explorer.formats.folders.pointers import read_pointer
from explorer.formats.folders.specs import TRAINER_FOLDER
from explorer.formats.folders.trainer_files import WEIGHTS_FILES, WEIGHTS_NAMES
from explorer.storage.locations import has_file, is_file, is_folder

# The Hugging Face Trainer's and accelerate's.
_SCHEDULER_FILES = ("scheduler.pt", "scheduler.bin")
# accelerate gives each model of one save a tag.
_MODEL_TAG = rf"{names.ACCELERATE_TAG}(_\d+)?"


def open_save(folder: Folder, open_path: Opener) -> Checkpoint:
    above = [folder.path.parent / name for name in _SCHEDULER_FILES]
    return read_save(folder.path, scheduler_above=next(filter(is_file, above), None))


def open_latest(folder: Folder, open_path: Opener) -> Checkpoint:
    saves = [path for path in folder.listed if names.is_save(path)]
    try:
        save = _named_save(folder, saves)
        checkpoint = read_save(save, _trainers_state(folder, open_path))
    except SourceChanged:
        raise
    except Unreadable as error:
        if not any(path.name in WEIGHTS_FILES for path in folder.parts):
            raise
        return _without_save(folder, open_path, saves, error)
    others = tuple(path for path in saves if path != save and not re.fullmatch(_MODEL_TAG, path.name))
    notes = (*checkpoint.notes, *_later_saves(save, others))
    unread = (*checkpoint.unread, *_copies_of_weights(folder))
    return replace(checkpoint, path=folder.path, other_saves=others, notes=notes, unread=unread)


def _copies_of_weights(folder: Folder) -> list[Unread]:
    reason = tr("It is the trainer's copy of the weights. A resume reads the ranks' files instead.")
    return [Unread(path.name, reason, content=path) for path in folder.parts if path.name in WEIGHTS_NAMES]


def _named_save(folder: Folder, saves: list[Location]) -> Location:
    present = text.some([path.name for path in saves])
    advice = tr("Open one of these: {tags}.", tags=present) if saves else None
    pointer = folder.path / LATEST
    if not has_file(pointer):
        if folder.path / names.ACCELERATE_TAG in saves:
            return folder.path / names.ACCELERATE_TAG
        problem = tr(
            "{folder} has no file {latest} to name the save that DeepSpeed resumes from. DeepSpeed writes "
            "that file last, so the save may not have finished.",
            folder=folder.path,
            latest=LATEST,
        )
        raise Damaged(sentences(problem, advice))
    try:
        tag = read_pointer(pointer).text
    except Unreadable as error:
        raise Damaged(sentences(str(error), advice)) from None
    save = inside(folder.path, tag, LATEST)
    if folder.listed and not is_folder(save):
        problem = tr(
            "{latest} names {tag}, which is not in {folder}.",
            latest=LATEST,
            tag=tag,
            folder=folder.path,
        )
        raise Damaged(sentences(problem, advice))
    return save


def _trainers_state(folder: Folder, open_path: Opener) -> Checkpoint | None:
    """Its scheduler and its progress. Its weights are a copy that no resume reads."""
    paths = [path for path in folder.parts if path.name not in WEIGHTS_FILES]
    return open_parts(folder.path, TRAINER_FOLDER, paths, open_path) if paths else None


def _without_save(folder: Folder, open_path: Opener, saves: list[Location], error: Unreadable) -> Checkpoint:
    """The trainer's own copy of the weights is still of use."""
    rest = open_parts(folder.path, TRAINER_FOLDER, folder.parts, open_path)
    name = f"{saves[0].name}/" if len(saves) == 1 else LATEST
    unread = Unread(name, str(error), needed=not isinstance(error, Unsupported))
    return replace(rest, unread=(*rest.unread, unread))


def _later_saves(save: Location, others: tuple[Location, ...]) -> list[str]:
    step = names.step_in(save.name)
    later = [path.name for path in others if step is not None and (names.step_in(path.name) or 0) > step]
    if not later:
        return []
    note = tr(
        "This is {tag}, which {latest} names. The folder has later saves, which may be unfinished: {later}.",
        tag=save.name,
        latest=LATEST,
        later=text.some(later),
    )
    return [note]
