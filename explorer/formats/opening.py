"""Opens whatever the user names: a file, an index of other files, or a folder that is one checkpoint."""

from collections.abc import Callable

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.messages import sentences, tr
from explorer.core.paths import Location
from explorer.core.remedies import Remedy
from explorer.formats.detect import open_file
from explorer.formats.folders.deepspeed.specs import LATEST
from explorer.formats.folders.distributed.index import listed_by, open_distributed
from explorer.formats.folders.folder import DISTRIBUTED_SUFFIX
from explorer.formats.folders.hugging_face.specs import MODEL_INDEX_START
from explorer.formats.folders.paddle import named_files as paddle
from explorer.formats.folders.shards import read_sharded
from explorer.formats.folders.speechbrain.specs import META
from explorer.formats.folders.trainer_files import TRAINER_STATE
from explorer.formats.json_files import JSON, open_json
from explorer.formats.quantized import with_values
from explorer.storage.locations import is_folder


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
    if path.name == META:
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
    if of_paddle := paddle.named_by(path, _open_path):
        return of_paddle
    if path.suffix == DISTRIBUTED_SUFFIX:  # its bytes make sense only with the index
        return open_distributed(path.absolute().parent, _open_path)
    if path.name == META:
        return _open_path(path.absolute().parent)
    if path.name == LATEST:
        from explorer.formats.folders.deepspeed.layouts import holds_run

        if holds_run(path.absolute().parent):
            return _open_path(path.absolute().parent)
    if path.name.startswith(MODEL_INDEX_START) and path.suffix == ".json":
        from explorer.formats.folders.hugging_face.diffusers import open_by_index

        return open_by_index(path, _open_path)
    checkpoint = open_file(path, json_too=True)
    if checkpoint.format is JSON.identity:
        return paddle.with_layout(read_sharded(checkpoint))
    return listed_by(checkpoint, path) or paddle.with_layout(checkpoint)
