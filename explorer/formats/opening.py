"""Opens whatever the user names: a file, an index of other files, or a folder that is one checkpoint."""

from collections.abc import Callable
from pathlib import Path

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.messages import sentences, tr
from explorer.core.paths import Location
from explorer.core.remedies import Remedy
from explorer.core.speed import imported
from explorer.formats.detect import open_file
from explorer.formats.folders.specs import DISTRIBUTED_INDEX, DISTRIBUTED_INDEX_CLASS, DISTRIBUTED_SUFFIX
from explorer.formats.folders.trainer_files import (
    DEEPSPEED_LATEST,
    MODEL_INDEX_START,
    SPEECHBRAIN_META,
    TRAINER_STATE,
)
from explorer.formats.json_files import JSON, open_json
from explorer.formats.paddle.specs import PICKLE
from explorer.formats.quantized import with_values
from explorer.storage.locations import is_file, is_folder


def _may_be_prefix(path: Location) -> bool:
    """A server is asked only about a name that is unlike a file's."""
    return (isinstance(path, Path) or not path.suffix) and bool(path.name) and not is_file(path)


# Names that may stand for a checkpoint of several files, each with what opens that. The first opener to give
# a checkpoint decides. They lie in explorer.formats.folders, and are loaded only for such a name.
_STAND_INS: tuple[tuple[Callable[[Location], bool], str], ...] = (
    (lambda path: path.suffix in (DISTRIBUTED_INDEX, DISTRIBUTED_SUFFIX), "paddle.layouts:open_by_file"),
    (lambda path: path.suffix == DISTRIBUTED_SUFFIX, "distributed.index:open_by_file"),
    (_may_be_prefix, "paddle.layouts:open_by_prefix"),
    (lambda path: path.name == SPEECHBRAIN_META, "speechbrain.layouts:open_by_meta"),
    (lambda path: path.name == DEEPSPEED_LATEST, "deepspeed.layouts:open_by_latest"),
    (
        lambda path: path.name.startswith(MODEL_INDEX_START) and path.suffix == ".json",
        "hugging_face.diffusers:open_by_index",
    ),
)


def open_checkpoint(path: Location, salvage: bool = False) -> Checkpoint:
    """Read and check the index of a checkpoint. Tensor values stay where they are.

    With `salvage`, a file that is cut short opens with its whole tensors, where it would raise CutShort.
    """
    checkpoint = with_values(_open_path(path))
    if not salvage:
        require_whole(checkpoint)
    return checkpoint


def open_part(path: Location) -> Checkpoint:
    """One file of a trainer's folder."""
    if path.name == SPEECHBRAIN_META:
        from explorer.formats.folders.speechbrain.files import open_saved

        return open_saved(path, open_checkpoint)
    return open_json(path) if path.name == TRAINER_STATE else open_checkpoint(path)


def require_whole(checkpoint: Checkpoint, whole_weights: Callable[[Checkpoint], int] = lambda _: 0) -> None:
    if checkpoint.cut_short:
        from explorer.formats.salvage import refusal

        raise refusal(checkpoint, whole_weights(checkpoint))
    if checkpoint.folder and checkpoint.broken:
        checkpoint.close()
        advice = tr(
            "The rest of {folder} opens with {salvage}.",
            folder=checkpoint.folder.name,
            salvage=Remedy("salvage", True),
        )
        raise Unreadable(sentences(*(one.reason for one in checkpoint.broken), advice))


def _open_path(path: Location) -> Checkpoint:
    if is_folder(path):
        from explorer.formats.folders.folder_layouts import open_folder

        return open_folder(path.absolute(), _open_path)
    for matches, opener in _STAND_INS:
        if matches(path):
            found: Checkpoint | None = imported(f"explorer.formats.folders.{opener}")(path, _open_path)
            if found:
                return found
    # An index has several objects for each piece of each tensor, and is not the tree that is shown.
    opened = open_file(path, json_too=True, indexed=path.name != DISTRIBUTED_INDEX)
    return _with_what_it_lists(opened, path)


def _with_what_it_lists(opened: Checkpoint, path: Location) -> Checkpoint:
    """An index gives the checkpoint that it lists. Any other file stays as it is, but for its layout."""
    if DISTRIBUTED_INDEX_CLASS in opened.names and opened.format.name == PICKLE.name:
        from explorer.formats.folders.distributed.index import listed_by

        return listed_by(opened, path)
    if opened.format is JSON.identity:
        from explorer.formats.folders.shards import read_sharded

        opened = read_sharded(opened)
    # safetensors that PaddleNLP wrote do not say that they have Paddle's layout.
    if opened.metadata.get("format") == "np":
        from explorer.formats.folders.paddle.nlp_safetensors import as_its_folder_shows

        return as_its_folder_shows(opened)
    return opened
