"""FSDP, where each rank saves its own piece of each tensor."""

from collections.abc import Iterable, Iterator, Sequence

from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.formats.folders.distributed.specs import FLAT_PARAMETER, FSDP_MODEL, SAVE_WHOLE, SHARDED_CLASSES
from explorer.formats.folders.trainer_files import WEIGHTS_FILES, trainer_parts
from explorer.formats.safetensors.ranks import JOIN_PIECES, holds_pieces
from explorer.training.trainers.base import Trainer, top_levels
from explorer.training.trainers.files import (
    FolderContents,
    MissingFile,
    PartialFile,
    SavedModel,
    numbered_files,
)

_OPEN_FOLDER = tr("Open its folder, with every rank's files in it.")


class Fsdp(Trainer):
    name = "FSDP"

    optimizer_files = ("optimizer_0", "optimizer_0_rank0.bin")
    needed_files = numbered_files(FSDP_MODEL) + r"|_world_size_\d+_rank_\d+\.pt$"
    picked_up_files = (
        rf"{FSDP_MODEL}(_\d+)?(\.bin)?|optimizer_\d+|({FSDP_MODEL}|optimizer)(_\d+)?_rank\d+\.bin"
        r"|\w+_world_size_\d+_rank_\d+\.pt|(__\d+)?\.metadata|__\d+_\w+\.distcp"
    )
    rank_files = r"optim\w*_rank_?\d+\.\w+$|(^|/)optimizer(_\d+)?/$|^(\w+_)?optimizer(_\d+)?$"

    @staticmethod
    def companion_paths(path: Location) -> Iterable[Location]:
        """accelerate keeps the scheduler beside the optimizer's subfolder, and that would undo an edit."""
        if not (path.name.startswith("optimizer_") and path.name.removeprefix("optimizer_").isdecimal()):
            return ()
        return [one for one in trainer_parts(path.parent) if one.name not in WEIGHTS_FILES]

    @staticmethod
    def missing_files(folder: FolderContents) -> Iterator[MissingFile]:
        """verl can be told to save only some of its three kinds of file."""
        names = (name.rpartition("/")[2] for name in folder.names if "_world_size_" in name)
        kinds = {name.partition("_world_size_")[0] for name in names}
        for kind in ("model", "optim", "extra_state"):
            if kinds & {"optim", "extra_state"} and kind not in kinds:
                name = f"{kind}_world_size_*.pt"
                message = tr("The folder has no {name}, so a run cannot go on from it exactly.", name=name)
                yield MissingFile(name, message, is_fatal=kind == "model", leaves_doubt=True)

    @staticmethod
    def as_rank_file(checkpoint: Checkpoint, models: Sequence[SavedModel]) -> PartialFile | None:
        has_pieces = tr(
            "{name} is what one rank saved, and holds only that rank's piece of each tensor.",
            name=checkpoint.name,
        )
        if any(holds_pieces(part) for part in checkpoint.parts_or_whole):
            return PartialFile(has_pieces, JOIN_PIECES)
        if any(key.endswith(FLAT_PARAMETER) for model in models for key in model.entries):
            what = tr("{name} holds FSDP's flat parameters, as one rank has them.", name=checkpoint.name)
            return PartialFile(what, SAVE_WHOLE)
        if any("shard_metadata" in top for top in top_levels(checkpoint)):
            return PartialFile(has_pieces, SAVE_WHOLE)
        if _has_sharded_tensors(checkpoint):
            return PartialFile(has_pieces, _OPEN_FOLDER)
        if checkpoint.folder is None and _is_one_of_several(checkpoint.path):
            what = tr("{name} is what one of several ranks saved.", name=checkpoint.name)
            return PartialFile(what, _OPEN_FOLDER)
        return None


def _is_one_of_several(path: Location) -> bool:
    """The optimizer's file of FSDP1, and the scheduler's, show that only in their names."""
    if "rank" not in path.name:
        return False
    from explorer.formats.folders.distributed.rank_names import rank_files

    named = rank_files([path])
    return bool(named) and (named[0].stated_count or 1) > 1 and "model" not in named[0].stem


def _has_sharded_tensors(checkpoint: Checkpoint) -> bool:
    if not any(name.rpartition(".")[2] in SHARDED_CLASSES for name in checkpoint.names):
        return False
    from explorer.formats.folders.distributed.sharded_tensors import is_whole, sharded_tensors

    return not all(map(is_whole, sharded_tensors(checkpoint)))
