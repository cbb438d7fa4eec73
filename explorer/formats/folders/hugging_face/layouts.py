"""The folder layouts of Hugging Face's libraries."""

from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import sentences, tr
from explorer.core.paths import Location
from explorer.formats.folders.folder import Folder, FolderLayout, Opener, RefusedFolder
from explorer.formats.folders.parts import open_parts
from explorer.formats.folders.shards import SHARD_NAME
from explorer.formats.folders.specs import INDEX_SUFFIX, TRAINER_FOLDER
from explorer.formats.folders.trainer_files import TRAINER_STATE, WEIGHTS_FILES
from explorer.formats.paddle.specs import OPTIMIZER_SUFFIX, WEIGHTS_SUFFIX
from explorer.formats.safetensors.ranks import JOIN_PIECES, RANK_PREFIX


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
    return bool(folder.parts) and not (has_only_state and folder.ending(WEIGHTS_SUFFIX, OPTIMIZER_SUFFIX))


def _open_trainers(folder: Folder, open_path: Opener) -> Checkpoint:
    return open_parts(folder.path, TRAINER_FOLDER, folder.parts, open_path)


FOLDER_LAYOUTS = (
    RefusedFolder(_has_pieces_of_ranks, _join_the_pieces),
    RefusedFolder(_lacks_index_of_shards, _index_is_missing),
    FolderLayout(_is_one_model, _open_one_model),
    FolderLayout(_is_trainers, _open_trainers),
)
