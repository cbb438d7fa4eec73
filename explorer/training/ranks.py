"""Recognises a file that holds only a part of a model or its optimizer, and must not pass for the whole."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from explorer.core import text
from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.objects import Record, fields_of
from explorer.core.tensor import Tensor
from explorer.formats import safetensors
from explorer.formats.folders.shards import SHARD_NAME
from explorer.formats.values import number
from explorer.training.counters import top_levels
from explorer.training.weights.finding import state_dicts

# The names that DeepSpeed and FSDP give to each rank's file.
_RANK_FILE = re.compile(r"zero_pp_rank_\d+_|_world_size_(?!1_)\d+_rank_\d+|(^|/)optimizer(_\d+)?/$")

_ZERO_TO_FP32 = "Put the ranks together with the zero_to_fp32.py that DeepSpeed saved, and open its output."
_FULL_STATE_DICT = "Save a full state_dict, or save with torch.distributed.checkpoint and open that folder."


class Piece(NamedTuple):
    # What the file is, and what to do: whole sentences.
    what: str
    remedy: str
    # Whether each of its weights is whole, so that only others are missing.
    has_whole_tensors: bool = False
    # Whether it was meant to be the whole.
    is_damage: bool = False

    @property
    def in_words(self) -> str:
        return f"{self.what} {self.remedy}"


@per_checkpoint
def piece_of(checkpoint: Checkpoint) -> Piece | None:
    finders = (_of_deepspeed, _of_fsdp, _of_model_parallel, _emptied, _of_shards)
    return next(filter(None, (find(checkpoint) for find in finders)), None)


def state_is_elsewhere(checkpoint: Checkpoint) -> str | None:
    """Why the weights come without the optimizer's state, where each rank saved its share of that apart."""
    if apart := [one.name for one in checkpoint.unread if _RANK_FILE.search(one.name)]:
        what = "optimizer's state is" if state_dicts(checkpoint) else "weights and the optimizer's state are"
        return f"The {what} spread over ranks, as in {apart[0]}, and cannot be put together yet."
    for top in top_levels(checkpoint):
        zero = fields_of((fields_of(top.get("ds_config")) or {}).get("zero_optimization")) or {}
        if "module" in top and number(zero.get("stage")):
            return (
                "The optimizer's state is in each rank's zero_pp_rank file, which cannot be put together yet."
            )
    return None


def _of_deepspeed(checkpoint: Checkpoint) -> Piece | None:
    for top in top_levels(checkpoint):
        if "partition_count" in (fields_of(top.get("optimizer_state_dict")) or {}):
            return Piece(f"{checkpoint.name} holds one rank's share of a ZeRO optimizer.", _ZERO_TO_FP32)
        if "param_shapes" in top and any(map(_is_empty, (fields_of(top.get("module")) or {}).values())):
            return Piece(
                f"{checkpoint.name} is one rank's file of a ZeRO-3 run, whose weights are empty here.",
                _ZERO_TO_FP32,
            )
    return None


def _is_empty(value: Any) -> bool:
    return isinstance(value, Tensor) and value.shape == (0,)


def _of_fsdp(checkpoint: Checkpoint) -> Piece | None:
    what = f"{checkpoint.name} is what one rank saved, and holds only that rank's piece of each tensor."
    if any(safetensors.holds_pieces(part) for part in checkpoint.parts_or_whole):
        return Piece(what, safetensors.JOIN_PIECES)
    sharded = any(name.endswith(".ShardedTensor") for name in checkpoint.names)
    if not sharded and any(name.endswith(".DTensor") for name in checkpoint.names):
        values = (one for _, held in checkpoint.index.mappings for one in (fields_of(held) or {}).values())
        sharded = any(map(_is_local_piece, values))
    if sharded or any("shard_metadata" in top for top in top_levels(checkpoint)):
        return Piece(what, _FULL_STATE_DICT)
    if any(key.endswith("_flat_param") for model in state_dicts(checkpoint) for key in model.entries):
        return Piece(
            f"{checkpoint.name} holds FSDP's flat parameters, as one rank has them.", _FULL_STATE_DICT
        )
    return None


def _is_local_piece(value: Any) -> bool:
    """A DTensor that is replicated, or is on one rank, is whole."""
    match value:
        case Record(args=(_, _, (_, _, shape, *_), (None, state) | state)) if isinstance(state, dict):
            local = state.get("_local_tensor")
            whole = shape.args[0] if type(shape) is Record else shape
            return isinstance(local, Tensor) and local.shape != whole
    return False


def _of_model_parallel(checkpoint: Checkpoint) -> Piece | None:
    places = top_levels(checkpoint)
    places += [args for top in places if (args := fields_of(top.get("args")))]
    keys = ("mp_world_size", "tensor_model_parallel_size", "pipeline_model_parallel_size")
    split = checkpoint.format.name != "torch-distributed" and any(
        (number(place.get(key)) or 1) > 1 for place in places for key in keys
    )
    path = checkpoint.path
    if isinstance(path, Path) and re.fullmatch(r"consolidated\.\d\d\.pth", path.name):
        split = path.with_name("consolidated.01.pth").exists()
    if not split:
        return None
    return Piece(
        f"{checkpoint.name} is one rank's file of a model that was split over several.",
        "Join the ranks with the conversion script of the library that trained it.",
    )


def _emptied_weights(checkpoint: Checkpoint) -> list[str]:
    """ZeRO-3 leaves a weight empty unless it is gathered before saving."""
    return [
        model.path_of(key)
        for model in state_dicts(checkpoint)
        for key, tensor in model.tensors.items()
        if tensor.shape == (0,) and tensor.dtype.trainable and key.endswith(".weight")
    ]


def _emptied(checkpoint: Checkpoint) -> Piece | None:
    if not (empty := _emptied_weights(checkpoint)):
        return None
    return Piece(
        f"{checkpoint.name} has empty weights, as when ZeRO-3 or FSDP saves without gathering them: "
        f"{text.some(empty, 2)}.",
        "Save it again with stage3_gather_16bit_weights_on_model_save, or run zero_to_fp32.py.",
        is_damage=True,
    )


def _of_shards(checkpoint: Checkpoint) -> Piece | None:
    if not SHARD_NAME.search(checkpoint.name) or checkpoint.name.rpartition("-of-")[2].startswith("00001"):
        return None
    return Piece(f"{checkpoint.name} is one shard of a model.", "Open its folder.", has_whole_tensors=True)
