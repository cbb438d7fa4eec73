"""Recognises a file that holds only a part of a model or its optimizer, and must not pass for the whole."""

from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.messages import tr
from explorer.formats.folders.specs import SHARD_NAME
from explorer.training.files.names import is_rank_file
from explorer.training.trainers import trainers_for
from explorer.training.trainers.base import top_levels
from explorer.training.trainers.files import PartialFile
from explorer.training.weights.discovery import state_dicts


@per_checkpoint
def partial_file(checkpoint: Checkpoint) -> PartialFile | None:
    models = state_dicts(checkpoint)
    for trainer in trainers_for(checkpoint):
        if found := trainer.as_rank_file(checkpoint, models):
            return found
    # A rank's own file may have empty weights too, and is no damage. So this is asked second.
    for trainer in trainers_for(checkpoint):
        if found := trainer.as_ungathered(checkpoint, models):
            return found
    return _as_shard(checkpoint.name)


def _as_shard(name: str) -> PartialFile | None:
    is_only_shard = name.rpartition("-of-")[2].startswith("00001")
    if is_only_shard or not SHARD_NAME.search(name):
        return None
    what = tr("{name} is one shard of a model.", name=name)
    return PartialFile(what, tr("Open its folder."), has_whole_tensors=True)


def state_is_elsewhere(checkpoint: Checkpoint) -> str | None:
    """Why the weights come without the optimizer's state, where each rank saved its share of that apart."""
    unread = next((one for one in checkpoint.unread if is_rank_file(one.name)), None)
    # With no file of its own, it is a part that was tried, and its reason says why that failed.
    if unread and unread.content is None and not unread.name.endswith("/"):
        return unread.reason
    example = unread.name if unread else None
    if example and state_dicts(checkpoint):
        return tr(
            "The optimizer's state is spread over ranks, as in {file}, and could not be put together.",
            file=example,
        )
    if example:
        return tr(
            "The weights and the optimizer's state are spread over ranks, as in {file}, and could not be put "
            "together.",
            file=example,
        )
    for top in top_levels(checkpoint):
        for trainer in trainers_for(checkpoint):
            if reason := trainer.state_is_elsewhere(top):
                return reason
    return None
