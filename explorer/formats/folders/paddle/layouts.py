"""The folder layouts of Paddle and of its trainers."""

from explorer.core.checkpoint import Checkpoint
from explorer.core.paths import Location
from explorer.formats.folders.folder import Folder, FolderLayout, Opener
from explorer.formats.folders.parts import open_parts
from explorer.formats.folders.specs import PADDLE_PAIR
from explorer.formats.paddle.specs import INFERENCE_SUFFIX, OPTIMIZER_SUFFIX, WEIGHTS_SUFFIX
from explorer.formats.pytorch.specs import TORCH


def _paddle_halves(folder: Folder) -> list[Location]:
    return folder.ending(WEIGHTS_SUFFIX, OPTIMIZER_SUFFIX)


def _is_paddle_pair(folder: Folder) -> bool:
    """Either half may be missing, but neither is there twice."""
    suffixes = [path.suffix.lower() for path in _paddle_halves(folder)]
    return bool(suffixes) and len(set(suffixes)) == len(suffixes)


def _open_paddle_pair(folder: Folder, open_path: Opener) -> Checkpoint:
    # By name, a .pdopt is listed before its .pdparams.
    return open_parts(folder.path, PADDLE_PAIR, _paddle_halves(folder)[::-1], open_path)


def _is_paddle_inference(folder: Folder) -> bool:
    return not _paddle_halves(folder) and len(folder.ending(INFERENCE_SUFFIX)) == 1


def _open_paddle_inference(folder: Folder, open_path: Opener) -> Checkpoint:
    return open_path(folder.ending(INFERENCE_SUFFIX)[0])


def _has_tensor_files(folder: Folder) -> bool:
    if folder.ending(WEIGHTS_SUFFIX, INFERENCE_SUFFIX, ".safetensors", *TORCH.sure_suffixes):
        return False
    from explorer.formats.paddle.tensor_files import holds_tensor_files

    return holds_tensor_files(folder.listed)


def _open_tensor_files(folder: Folder, open_path: Opener) -> Checkpoint:
    from explorer.formats.paddle.tensor_files import read_tensor_files

    return read_tensor_files(folder.path)


FOLDER_LAYOUTS = (
    FolderLayout(_is_paddle_pair, _open_paddle_pair),
    FolderLayout(_is_paddle_inference, _open_paddle_inference),
    FolderLayout(_has_tensor_files, _open_tensor_files),
)
