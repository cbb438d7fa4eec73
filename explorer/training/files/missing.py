"""The files that a resume needs and that a checkpoint's folder lacks, and those that it does without."""

from collections.abc import Iterator

from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.messages import tr
from explorer.formats.folders.specs import SHARD_NAME
from explorer.formats.paddle.specs import OPTIMIZER_SUFFIX
from explorer.storage.locations import is_file, is_unlisted, listing
from explorer.training.files.partial import state_is_elsewhere
from explorer.training.optimizers.discovery import optimizers
from explorer.training.run.settings import TRAINING_ARGUMENTS, settings_in
from explorer.training.schedulers.discovery import schedulers
from explorer.training.trainers import all_trainers, trainer_of
from explorer.training.trainers.files import FolderContents, MissingFile
from explorer.training.weights.discovery import state_dicts


@per_checkpoint
def missing_files(checkpoint: Checkpoint) -> list[MissingFile]:
    folder, missing = _contents(checkpoint), trainer_of(checkpoint).missing_beside
    if folder is None:
        return missing
    missing += [one for trainer in all_trainers() for one in trainer.missing_files(folder)]
    if is_unlisted(folder.path):  # so each is asked for
        missing = [one for one in missing if not (one.name and is_file(folder.path / one.name))]
    return [*missing, *_missing_weights(checkpoint, folder)]


def has_optimizer_file(checkpoint: Checkpoint) -> bool:
    """Whether its folder has a file for the optimizer's state, read or not."""
    folder = _contents(checkpoint)
    return folder is not None and folder.has_optimizer_file


def resumes_without(checkpoint: Checkpoint, name: str) -> bool:
    """Whether a resume goes on, however damaged this file of the checkpoint's folder is."""
    folder = _contents(checkpoint)
    return folder is not None and any(trainer.resumes_without(folder, name) for trainer in all_trainers())


@per_checkpoint
def _contents(checkpoint: Checkpoint) -> FolderContents | None:
    if checkpoint.folder is None:
        return None
    names = {path.name for path in listing(checkpoint.folder)}
    names |= {file.path.name for file in checkpoint.files if file.path.parent == checkpoint.folder}
    names |= {one.name.partition("/")[0] for one in checkpoint.beside_tree}
    has_file = state_is_elsewhere(checkpoint) is not None or any(
        names.intersection(trainer.optimizer_files) for trainer in all_trainers()
    )
    found = optimizers(checkpoint)
    was_scheduled = any("initial_lr" in group.fields for one in found for group in one.groups)
    return FolderContents(
        checkpoint.folder,
        names,
        settings_in(checkpoint, TRAINING_ARGUMENTS),
        has_optimizer_file=has_file,
        has_optimizer=bool(found),
        lacks_scheduler=was_scheduled and not schedulers(checkpoint),
    )


def _missing_weights(checkpoint: Checkpoint, folder: FolderContents) -> Iterator[MissingFile]:
    is_of_a_run = (
        folder.has_optimizer_file
        or any(folder.names.intersection(trainer.progress_files) for trainer in all_trainers())
        or any(OPTIMIZER_SUFFIX in name for name in folder.names)
    )
    may_hold_weights = state_is_elsewhere(checkpoint) or any(
        one.needed or ("model" in one.name and not SHARD_NAME.search(one.name)) for one in checkpoint.unread
    )
    if is_of_a_run and not state_dicts(checkpoint) and not may_hold_weights:
        yield MissingFile("", tr("The folder has the state of a run, but no weights that can be loaded."))
