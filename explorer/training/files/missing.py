"""The files that a resume needs and that a checkpoint's folder lacks."""

from collections.abc import Iterator

from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.formats.paddle.specs import OPTIMIZER_SUFFIX
from explorer.training.files.partial import state_is_elsewhere
from explorer.training.optimizers.discovery import optimizers
from explorer.training.trainers import all_trainers
from explorer.training.trainers.base import FolderContents, MissingFile
from explorer.training.weights.discovery import state_dicts


def missing_files(checkpoint: Checkpoint) -> Iterator[MissingFile]:
    if checkpoint.folder is None:
        return
    names = {file.path.name for file in checkpoint.files} | {one.name for one in checkpoint.beside_tree}
    trainers = all_trainers()
    is_over_ranks = state_is_elsewhere(checkpoint) is not None
    has_optimizer_file = is_over_ranks or any(names.intersection(one.optimizer_files) for one in trainers)
    contents = FolderContents(names, has_optimizer_file, has_optimizer=bool(optimizers(checkpoint)))
    for trainer in trainers:
        yield from trainer.missing_files(contents)

    is_of_a_run = (
        has_optimizer_file
        or any(names.intersection(one.progress_files) for one in trainers)
        or any(OPTIMIZER_SUFFIX in name for name in names)
    )
    may_hold_weights = is_over_ranks or any(one.needed or "model" in one.name for one in checkpoint.unread)
    if is_of_a_run and not state_dicts(checkpoint) and not may_hold_weights:
        yield MissingFile("", tr("The folder has the state of a run, but no weights."))
