"""The table of the ways in which a folder holds one checkpoint, and of the folders that are refused."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.messages import sentences, tr
from explorer.core.paths import Location
from explorer.core.urls import Url
from explorer.formats.folders.distributed_index import open_distributed
from explorer.formats.folders.folder import DISTRIBUTED_INDEX, DISTRIBUTED_SUFFIX, Folder, Opener
from explorer.formats.folders.other_files import UNLISTED, with_other_files
from explorer.formats.folders.parts import open_parts
from explorer.formats.folders.shards import SHARD_NAME
from explorer.formats.folders.specs import INDEX_SUFFIX, PADDLE_PAIR, TRAINER_FOLDER
from explorer.formats.folders.trainer_files import TRAINER_STATE, WEIGHTS_FILES, trainer_parts
from explorer.formats.paddle.specs import INFERENCE_SUFFIX, OPTIMIZER_SUFFIX, WEIGHTS_SUFFIX
from explorer.formats.pytorch.specs import TORCH
from explorer.formats.safetensors.ranks import JOIN_PIECES, RANK_PREFIX

_RANK_FILE = r"(bf16_)?zero_pp_rank_\d+_.*|mp_rank_\d+.*|.*_world_size_\d+_rank_\d+.pt|global_step\d+"


class FolderLayout(NamedTuple):
    matches: Callable[[Folder], bool]
    open: Callable[[Folder, Opener], Checkpoint]


class RefusedFolder(NamedTuple):
    matches: Callable[[Folder], bool]
    reason: Callable[[Folder], str]


def _is_distributed(folder: Folder) -> bool:
    return folder.has_distributed_index or bool(folder.ending(DISTRIBUTED_SUFFIX))


def _open_distributed(folder: Folder, open_path: Opener) -> Checkpoint:
    return open_distributed(folder.path, open_path)


def _shards_without_index(folder: Folder) -> list[Location]:
    if any(path.name in WEIGHTS_FILES or path.name.endswith(INDEX_SUFFIX) for path in folder.parts):
        return []
    return [path for path in folder.ending(".safetensors", ".bin") if SHARD_NAME.search(path.name)]


def _has_pieces_of_ranks(folder: Folder) -> bool:
    shards = _shards_without_index(folder)
    return bool(shards) and shards[0].name.startswith(RANK_PREFIX)


def _join_the_pieces(folder: Folder) -> str:
    problem = tr(
        "{folder} holds each rank's pieces of the tensors, as HuggingFaceStorageWriter saves them with "
        "save_distributed=True.",
        folder=folder.path,
    )
    return sentences(problem, JOIN_PIECES)


def _lacks_index_of_shards(folder: Folder) -> bool:
    return bool(_shards_without_index(folder))


def _index_is_missing(folder: Folder) -> str:
    return tr(
        "{folder} has shards such as {shard}, but not the {index} that lists them. The save or the download "
        "did not finish. Each shard can still be opened alone.",
        folder=folder.path,
        shard=_shards_without_index(folder)[0].name,
        index=INDEX_SUFFIX,
    )


def _is_one_model(folder: Folder) -> bool:
    return len(folder.parts) == 1 and folder.parts[0].name != TRAINER_STATE


def _open_one_model(folder: Folder, open_path: Opener) -> Checkpoint:
    return open_path(folder.parts[0])


def _is_trainers(folder: Folder) -> bool:
    """PaddleNLP saves a trainer_state.json too, beside its halves."""
    has_only_state = [path.name for path in folder.parts] == [TRAINER_STATE]
    return bool(folder.parts) and not (has_only_state and _paddle_halves(folder))


def _open_trainers(folder: Folder, open_path: Opener) -> Checkpoint:
    return open_parts(folder.path, TRAINER_FOLDER, folder.parts, open_path)


def _paddle_halves(folder: Folder) -> list[Location]:
    return folder.ending(WEIGHTS_SUFFIX, OPTIMIZER_SUFFIX)


def _is_paddle_pair(folder: Folder) -> bool:
    """Either half may be missing, but neither is there twice."""
    suffixes = [path.suffix.lower() for path in _paddle_halves(folder)]
    return bool(suffixes) and len(set(suffixes)) == len(suffixes)


def _open_paddle_pair(folder: Folder, open_path: Opener) -> Checkpoint:
    # By name, a .pdopt is listed before its .pdparams.
    return open_parts(folder.path, PADDLE_PAIR, _paddle_halves(folder)[::-1], open_path)


def _has_files_of_ranks(folder: Folder) -> bool:
    return any(re.fullmatch(_RANK_FILE, path.name) for path in folder.listed)


def _join_the_ranks(folder: Folder) -> str:
    return tr(
        "{folder} has a file for each rank, as DeepSpeed and FSDP save them, and those cannot be put "
        "together yet. Join them with the trainer's own script, such as zero_to_fp32.py.",
        folder=folder.path,
    )


def _is_paddle_inference(folder: Folder) -> bool:
    return not _paddle_halves(folder) and len(folder.ending(INFERENCE_SUFFIX)) == 1


def _open_paddle_inference(folder: Folder, open_path: Opener) -> Checkpoint:
    return open_path(folder.ending(INFERENCE_SUFFIX)[0])


def _is_tensorflow(folder: Folder) -> bool:
    return any(path.name == "saved_model.pb" or ".data-00000-of-" in path.name for path in folder.listed)


def _tensorflow_is_not_read(folder: Folder) -> str:
    from explorer.formats.lookalikes import tensorflow

    return tensorflow(str(folder.path))


def _has_tensor_files(folder: Folder) -> bool:
    if folder.ending(WEIGHTS_SUFFIX, INFERENCE_SUFFIX, ".safetensors", *TORCH.sure_suffixes):
        return False
    from explorer.formats.paddle.tensor_files import holds_tensor_files

    return holds_tensor_files(folder.listed)


def _open_tensor_files(folder: Folder, open_path: Opener) -> Checkpoint:
    from explorer.formats.paddle.tensor_files import read_tensor_files

    return read_tensor_files(folder.path)


def _is_not_one_checkpoint(folder: Folder) -> str:
    return sentences(
        tr("{folder} is a folder, but not one checkpoint in parts.", folder=folder.path),
        UNLISTED if isinstance(folder.path, Url) and folder.path.is_http else None,
        tr("Open a file inside it."),
    )


# The first row that matches decides.
FOLDER_LAYOUTS: tuple[FolderLayout | RefusedFolder, ...] = (
    FolderLayout(_is_distributed, _open_distributed),
    RefusedFolder(_has_pieces_of_ranks, _join_the_pieces),
    RefusedFolder(_lacks_index_of_shards, _index_is_missing),
    FolderLayout(_is_one_model, _open_one_model),
    FolderLayout(_is_trainers, _open_trainers),
    FolderLayout(_is_paddle_pair, _open_paddle_pair),
    RefusedFolder(_has_files_of_ranks, _join_the_ranks),
    FolderLayout(_is_paddle_inference, _open_paddle_inference),
    RefusedFolder(_is_tensorflow, _tensorflow_is_not_read),
    FolderLayout(_has_tensor_files, _open_tensor_files),
    RefusedFolder(lambda folder: True, _is_not_one_checkpoint),
)


def _row_for(folder: Folder) -> FolderLayout | RefusedFolder:
    return next(row for row in FOLDER_LAYOUTS if row.matches(folder))


def open_folder(path: Location, open_path: Opener) -> Checkpoint:
    folder = Folder(path)
    row = _row_for(folder)
    if isinstance(row, RefusedFolder):
        raise Unreadable(row.reason(folder))
    return with_other_files(row.open(folder, open_path), path)


def is_one_checkpoint(path: Location) -> bool:
    """Whether a folder has the folder layout of a checkpoint in parts, whole or not."""
    try:
        return isinstance(_row_for(Folder(path)), FolderLayout)
    except Unreadable:
        return False


def files_of_one_checkpoint(folder: Path) -> list[Path]:
    """Those of a torch.distributed or a Hugging Face checkpoint. It opens none of them."""
    if (folder / DISTRIBUTED_INDEX).is_file():
        return [folder / DISTRIBUTED_INDEX, *sorted(folder.glob(f"*{DISTRIBUTED_SUFFIX}"))]
    return trainer_parts(folder)


def are_files_of_one(paths: list[Path]) -> bool:
    """Whether these are the files of one Paddle save, such as model.pdparams and model.pdopt."""
    return len({path.with_suffix("") for path in paths}) == 1 and paths[0].suffix.lower().startswith(".pd")
