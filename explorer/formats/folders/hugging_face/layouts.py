"""The folder layouts of Hugging Face's libraries."""

from dataclasses import replace

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import sentences, tr
from explorer.core.paths import Location
from explorer.formats.failures import Damaged, Unsupported
from explorer.formats.folders.folder import Folder, FolderLayout, Opener, RefusedFolder
from explorer.formats.folders.hugging_face.diffusers import models_in_subfolders, open_pipeline
from explorer.formats.folders.hugging_face.specs import MODEL_INDEX
from explorer.formats.folders.hugging_face.variants import (
    chosen_of,
    passed_over,
    variants_among,
    which_variant,
)
from explorer.formats.folders.parts import open_parts
from explorer.formats.folders.specs import INDEX_SUFFIX, SHARD_NAME, TRAINER_FOLDER
from explorer.formats.folders.trainer_files import ACCELERATE_FILES, TRAINER_STATE, WEIGHTS_FILES
from explorer.formats.paddle.specs import OPTIMIZER_SUFFIX, WEIGHTS_SUFFIX
from explorer.formats.safetensors.ranks import JOIN_PIECES, RANK_PREFIX
from explorer.storage.locations import has_file


def _is_pipeline(folder: Folder) -> bool:
    """The earliest pipelines have their one model at the top, and open as that."""
    has_own_weights = any(path.name in WEIGHTS_FILES for path in folder.parts)
    return not has_own_weights and has_file(folder.path / MODEL_INDEX)


def _open_pipeline(folder: Folder, open_path: Opener) -> Checkpoint:
    return open_pipeline(folder.path, open_path)


def _has_models_in_subfolders(folder: Folder) -> bool:
    return any(path.name in ACCELERATE_FILES for path in folder.listed) and bool(models_in_subfolders(folder))


def _open_with_subfolders(folder: Folder, open_path: Opener) -> Checkpoint:
    paths = models_in_subfolders(folder) | {path.name: path for path in folder.parts}
    return open_parts(folder.path, TRAINER_FOLDER, paths, open_path)


def _is_in_variants(folder: Folder) -> bool:
    """Whether it is one model, with weights that are not the plain ones."""
    is_one_model = all(
        path.name in WEIGHTS_FILES or path.name.endswith(INDEX_SUFFIX) for path in folder.parts
    )
    return is_one_model and any(variants_among(folder.listed))


def _open_variant(folder: Folder, open_path: Opener) -> Checkpoint:
    variants = variants_among(folder.listed)
    chosen = chosen_of(variants)
    if chosen is None:
        names = text.listed(path.name for path in variants.values())
        advice = tr("Open the one that you mean: {names}.", names=names)
        raise Unsupported(sentences(which_variant(folder.path, variants), advice))
    model = open_path(chosen)
    return replace(model, unread=(*model.unread, *passed_over(variants, chosen)))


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
    FolderLayout(_is_pipeline, _open_pipeline),
    FolderLayout(_has_models_in_subfolders, _open_with_subfolders),
    FolderLayout(_is_in_variants, _open_variant),
    RefusedFolder(_has_pieces_of_ranks, _join_the_pieces),
    RefusedFolder(_lacks_index_of_shards, _index_is_missing, Damaged),
    FolderLayout(_is_one_model, _open_one_model),
    FolderLayout(_is_trainers, _open_trainers),
)
