"""Opens whatever the user names: a file, an index of shards, or a folder with one checkpoint in parts."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count, takewhile
from typing import Any, TypeVar

from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.errors import SourceChanged, Unreadable
from explorer.core.paths import Location
from explorer.core.urls import Url
from explorer.formats.detect import open_file, parsing
from explorer.formats.folders import shards
from explorer.formats.folders.other_files import with_other_files
from explorer.formats.json_files import JSON, read_json
from explorer.formats.quantized import mark_codes
from explorer.formats.safetensors import ranks as safetensors
from explorer.storage.locations import glob, is_file, is_folder, listing, open_source

TRAINER = Format("folder", "Hugging Face folder", "torch")
PADDLE_PAIR = Format("folder", "Paddle folder", "paddle")

# In the order that transformers tries them; a folder may hold the same weights in several.
_TRAINER_WEIGHTS = tuple(
    name + index
    for name in ("model.safetensors", "pytorch_model.bin", "adapter_model.safetensors", "adapter_model.bin")
    for index in ("", shards.INDEX_SUFFIX)
)
# The Trainer's names, and accelerate's.
OPTIMIZER_FILES = ("optimizer.pt", "optimizer.bin")
_TRAINER_STATE = "trainer_state.json"
TRAINER_PARTS = (*_TRAINER_WEIGHTS, *OPTIMIZER_FILES, "scheduler.pt", "scheduler.bin", _TRAINER_STATE)
# accelerate numbers a second model, optimizer or scheduler.
_FURTHER_PARTS = ("model_{}.safetensors", "pytorch_model_{}.bin", "optimizer_{}.bin", "scheduler_{}.bin")
_RANK_FILE = re.compile(
    r"(bf16_)?zero_pp_rank_\d+_.*|mp_rank_\d+.*|.*_world_size_\d+_rank_\d+.pt|global_step\d+"
)
DISTRIBUTED_INDEX = ".metadata"
_DISTRIBUTED_CLASS = "torch.distributed.checkpoint.metadata.Metadata"

AnyLocation = TypeVar("AnyLocation", bound=Location)


def open_checkpoint(path: Location, salvage: bool = False) -> Checkpoint:
    """Read and check the index of a checkpoint. Tensor values stay where they are.

    With `salvage`, a file that is cut short opens with its whole tensors, where it would raise CutShort.
    """
    checkpoint = _open(path)
    mark_codes(checkpoint)
    if not salvage:
        require_whole(checkpoint)
    return checkpoint


def require_whole(checkpoint: Checkpoint, whole_weights: Callable[[Checkpoint], int] = lambda _: 0) -> None:
    if checkpoint.cut_short:
        from explorer.formats.salvage import refusal

        raise refusal(checkpoint, whole_weights(checkpoint))
    if checkpoint.folder and (broken := [one.reason for one in checkpoint.broken]):
        checkpoint.close()
        raise Unreadable(f"{' '.join(broken)} The rest of {checkpoint.folder.name} opens with --salvage.")


def _open(path: Location) -> Checkpoint:
    if is_folder(path):
        return with_other_files(_opener_of(path.absolute())(), path.absolute())
    if path.suffix == ".distcp":  # its bytes make sense only with the index
        return _open_distributed(path.absolute().parent)
    checkpoint = open_file(path, json_too=True)
    if checkpoint.format is JSON.identity:
        return shards.read_sharded(checkpoint, open_file)
    if _DISTRIBUTED_CLASS in checkpoint.names and checkpoint.format.name == "pickle":
        from explorer.formats.pytorch.distributed import read_distributed

        return read_distributed([checkpoint], path.parent if path.name == DISTRIBUTED_INDEX else path)
    if path.suffix == ".metadata" and any(
        name.startswith("paddle.distributed.") for name in checkpoint.names
    ):
        raise _paddle_distributed(path.absolute().parent)
    return checkpoint


def open_part(path: Location, salvage: bool = False) -> Checkpoint:
    return open_json(path) if path.name == _TRAINER_STATE else open_checkpoint(path, salvage)


def trainer_parts(folder: AnyLocation) -> list[AnyLocation]:
    present = [name for name in TRAINER_PARTS if is_file(folder / name)]
    names = [name for at, name in enumerate(present) if not at or name not in _TRAINER_WEIGHTS]
    for pattern in _FURTHER_PARTS if "optimizer.bin" in present else ():
        names += takewhile(lambda name: is_file(folder / name), map(pattern.format, count(1)))
    parts: list[Any] = [folder / name for name in names]
    return parts


def is_one_checkpoint(folder: Location) -> bool:
    """Whether a folder has the layout of a checkpoint in parts, whole or not."""
    try:
        _opener_of(folder)
    except Unreadable:
        return False
    return True


def _opener_of(folder: Location) -> Callable[[], Checkpoint]:
    listed = listing(folder)
    try:
        paths = trainer_parts(folder) or [one for one in listed if one.name.endswith(shards.INDEX_SUFFIX)]
        distributed = is_file(folder / DISTRIBUTED_INDEX)
    except OSError as error:
        raise Unreadable(f"Cannot read {folder}: {error.strerror}.") from None

    def ending(*suffixes: str) -> list[Location]:
        return [path for path in listed if path.suffix.lower() in suffixes]

    if distributed or ending(".distcp"):
        return partial(_open_distributed, folder)
    if not any(path.name in _TRAINER_WEIGHTS or path.name.endswith(shards.INDEX_SUFFIX) for path in paths):
        for shard in (path for path in ending(".safetensors", ".bin") if shards.SHARD_NAME.search(path.name)):
            if shard.name.startswith(safetensors.RANK_PREFIX):
                raise Unreadable(
                    f"{folder} holds each rank's pieces of the tensors, as HuggingFaceStorageWriter saves "
                    f"them with save_distributed=True. {safetensors.JOIN_PIECES}"
                )
            raise Unreadable(
                f"{folder} has shards such as {shard.name}, but not the {shards.INDEX_SUFFIX} that lists "
                "them. The save or the download did not finish. Each shard can still be opened alone."
            )
    pair = ending(".pdparams", ".pdopt")
    if paths and not (pair and [path.name for path in paths] == [_TRAINER_STATE]):
        is_one_file = len(paths) == 1 and paths[0].name != _TRAINER_STATE
        return partial(_open, paths[0]) if is_one_file else partial(_joined, folder, TRAINER, paths)
    if pair and len({path.suffix.lower() for path in pair}) == len(pair):
        return partial(_joined, folder, PADDLE_PAIR, pair[::-1])
    if any(_RANK_FILE.fullmatch(path.name) for path in listed):
        raise Unreadable(
            f"{folder} has a file for each rank, as DeepSpeed and FSDP save them, and those cannot be put "
            "together yet. Join them with the trainer's own script, such as zero_to_fp32.py."
        )
    if not pair and len(exported := ending(".pdiparams")) == 1:
        return partial(_open, exported[0])
    if any(path.name == "saved_model.pb" or ".data-00000-of-" in path.name for path in listed):
        from explorer.formats.lookalikes import TENSORFLOW

        raise Unreadable(f"{folder} {TENSORFLOW}")
    if not ending(".pdparams", ".pdiparams", ".pt", ".pth", ".ckpt", ".safetensors"):
        from explorer.formats.paddle import inference

        if inference.holds_tensor_files(listed):
            return partial(inference.read_folder, folder)
    unlisted = " A web server's folders cannot be listed." * (isinstance(folder, Url) and folder.is_http)
    raise Unreadable(
        f"{folder} is a folder, but not one checkpoint in parts.{unlisted} Open a file inside it."
    )


def _joined(folder: Location, format: Format, paths: list[Location]) -> Checkpoint:
    parts: dict[str, Checkpoint] = {}
    broken: list[Unread] = []
    for path in paths:
        try:
            parts[path.name] = open_part(path, salvage=True)
        except SourceChanged:
            raise
        except Unreadable as error:
            if len(broken) + 1 == len(paths):
                raise
            broken.append(Unread(path.name, str(error), needed=True, content=path))
    joined = Checkpoint.joining(folder, format, parts)
    return replace(joined, unread=(*joined.unread, *broken))


def _open_distributed(folder: Location) -> Checkpoint:
    if not is_file(folder / DISTRIBUTED_INDEX):
        indexes: list[Checkpoint] = []
        while is_file(own := folder / f"__{len(indexes)}{DISTRIBUTED_INDEX}"):  # use_collectives=False
            indexes.append(open_file(own))
            indexes[-1].files[0].release()
        if indexes:
            ranks = {re.split("[_.]", path.name[2:])[0] for path in glob(folder, "__[0-9]*")}
            if len(ranks) > len(indexes):
                raise Unreadable(f"{folder} lacks {own.name}. Gather every rank's files in one folder.")
            from explorer.formats.pytorch.distributed import read_distributed

            return read_distributed(indexes, folder)
        if any(glob(folder, "[0-9]*.distcp")):  # torch's start with __
            raise _paddle_distributed(folder)
        raise Unreadable(
            f"{folder} lacks {DISTRIBUTED_INDEX}, the index of a distributed checkpoint. It is written last, "
            "so the save may be still being written or have failed; and as a hidden file, a copy may skip it."
        )
    return _open(folder / DISTRIBUTED_INDEX)


def _paddle_distributed(folder: Location) -> Unreadable:
    return Unreadable(
        f"{folder} was saved by paddle.distributed.save_state_dict, whose layout cannot be read. Load it "
        "with paddle.distributed.load_state_dict, and save the result with paddle.save."
    )


def open_json(path: Location) -> Checkpoint:
    file = open_source(path)
    with parsing(file):
        return read_json(file)
