"""FSDP, where each rank saves its own piece of each tensor."""

from collections.abc import Sequence
from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.core.objects import Record, fields_of
from explorer.core.tensor import Tensor
from explorer.formats.safetensors.ranks import JOIN_PIECES, holds_pieces
from explorer.training.trainers.base import PartialFile, SavedModel, Trainer, numbered_files, top_levels

_SAVE_WHOLE = tr("Save a full state_dict, or save with torch.distributed.checkpoint and open that folder.")


class Fsdp(Trainer):
    name = "FSDP"

    needed_files = numbered_files("pytorch_model_fsdp")
    picked_up_files = r"pytorch_model_fsdp(_\d+)?(\.bin)?|optimizer_\d+"
    rank_files = r"_world_size_(?!1_)\d+_rank_\d+|(^|/)optimizer(_\d+)?/$"

    @staticmethod
    def as_rank_file(checkpoint: Checkpoint, models: Sequence[SavedModel]) -> PartialFile | None:
        has_pieces = tr(
            "{name} is what one rank saved, and holds only that rank's piece of each tensor.",
            name=checkpoint.name,
        )
        if any(holds_pieces(part) for part in checkpoint.parts_or_whole):
            return PartialFile(has_pieces, JOIN_PIECES)
        if _has_sharded_tensors(checkpoint) or any("shard_metadata" in top for top in top_levels(checkpoint)):
            return PartialFile(has_pieces, _SAVE_WHOLE)
        if any(key.endswith("_flat_param") for model in models for key in model.entries):
            what = tr("{name} holds FSDP's flat parameters, as one rank has them.", name=checkpoint.name)
            return PartialFile(what, _SAVE_WHOLE)
        return None


def _has_sharded_tensors(checkpoint: Checkpoint) -> bool:
    if any(name.endswith(".ShardedTensor") for name in checkpoint.names):
        return True
    if not any(name.endswith(".DTensor") for name in checkpoint.names):
        return False
    values = (one for _, held in checkpoint.index.mappings for one in (fields_of(held) or {}).values())
    return any(map(_is_local_piece, values))


def _is_local_piece(value: Any) -> bool:
    """A DTensor that is replicated, or is on one rank, is whole."""
    match value:
        case Record(args=(_, _, (_, _, shape, *_), (None, state) | state)) if isinstance(state, dict):
            local = state.get("_local_tensor")
            whole = shape.args[0] if type(shape) is Record else shape
            return isinstance(local, Tensor) and local.shape != whole
    return False
