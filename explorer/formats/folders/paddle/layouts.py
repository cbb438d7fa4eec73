"""The folder layouts of Paddle and of its trainers."""

import re

from explorer.core.checkpoint import Checkpoint
from explorer.core.paths import Location
from explorer.formats.folders.folder import Folder, FolderLayout, Opener
from explorer.formats.folders.other_files import with_other_files
from explorer.formats.folders.paddle import nlp_files
from explorer.formats.folders.paddle.specs import INDEX_NAME, RANK_NAME
from explorer.formats.folders.parts import open_parts
from explorer.formats.folders.specs import PADDLE_PAIR, PADDLE_SET
from explorer.formats.folders.trainer_files import TRAINER_STATE
from explorer.formats.paddle.sets import files_of_set, in_set_order, prefix_of, set_suffix
from explorer.formats.paddle.specs import INFERENCE_SUFFIX, OPTIMIZER_SUFFIX, WEIGHTS_SUFFIX
from explorer.formats.pytorch.specs import TORCH
from explorer.storage.locations import has_file, is_file, is_unlisted


def _is_distributed(folder: Folder) -> bool:
    """Whole or not. Only an index makes files such as 0_0.safetensors Paddle's."""
    names = (path.name for path in folder.listed if path.suffix != ".safetensors")
    return any(re.fullmatch(INDEX_NAME, name) or re.fullmatch(RANK_NAME, name) for name in names)


def _open_distributed(folder: Folder, open_path: Opener) -> Checkpoint:
    from explorer.formats.folders.paddle.distributed import read_distributed

    return read_distributed(folder.path)


def open_by_file(path: Location, open_path: Opener) -> Checkpoint | None:
    """The save that an index or a rank's file belongs to, if it is one of Paddle's."""
    from explorer.formats.folders.paddle.distributed import read_distributed, save_number

    number, folder = save_number(path), path.absolute().parent
    if number is None or not is_file(path):
        return None
    return with_other_files(read_distributed(folder, number), folder)


def open_by_prefix(prefix: Location, open_path: Opener) -> Checkpoint | None:
    """A trainer is told to resume from output/latest, and adds the suffixes itself."""
    try:
        paths = files_of_set(prefix)
    except OSError:
        return None
    return open_parts(prefix, PADDLE_SET, paths, open_path) if paths else None


def _names_in(folder: Folder) -> set[str]:
    """A web server lists nothing, so there the usual names are asked for, once the folder looks the part."""
    path = folder.path
    if is_unlisted(path) and has_file(path / nlp_files.SCHEDULER):
        return {name for name in nlp_files.KNOWN_NAMES if has_file(path / name)}
    return {path.name for path in folder.listed}


def _is_paddlenlps(folder: Folder) -> bool:
    names = _names_in(folder)
    return nlp_files.is_paddlenlps(names) or (
        # A unified checkpoint without its optimizer has only the names that Hugging Face uses too.
        {TRAINER_STATE, nlp_files.ARGUMENTS} <= names
        and "optimizer.pt" not in names
        and nlp_files.is_pickled_by_paddle(folder.path / nlp_files.ARGUMENTS)
    )


def _open_paddlenlps(folder: Folder, open_path: Opener) -> Checkpoint:
    from explorer.formats.folders.paddle.nlp import open_paddlenlp

    return open_paddlenlp(folder.path, _names_in(folder), open_path)


def _paddle_halves(folder: Folder) -> list[Location]:
    return [path for path in folder.listed if set_suffix(path) in (WEIGHTS_SUFFIX, OPTIMIZER_SUFFIX)]


def _is_paddle_pair(folder: Folder) -> bool:
    """Either half may be missing, but neither is there twice."""
    suffixes = [path.suffix.lower() for path in _paddle_halves(folder)]
    return bool(suffixes) and len(set(suffixes)) == len(suffixes)


def _open_paddle_pair(folder: Folder, open_path: Opener) -> Checkpoint:
    """The rest of their set comes with the halves."""
    prefixes = set(map(prefix_of, _paddle_halves(folder)))
    paths = in_set_order(path for path in folder.listed if prefix_of(path) in prefixes)
    return open_parts(folder.path, PADDLE_PAIR, paths, open_path)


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


# These have files of the same names as torch's and Hugging Face's folders, so they are asked before those.
EARLY_LAYOUTS = (
    FolderLayout(_is_paddlenlps, _open_paddlenlps),
    FolderLayout(_is_distributed, _open_distributed),
)
FOLDER_LAYOUTS = (
    FolderLayout(_is_paddle_pair, _open_paddle_pair),
    FolderLayout(_is_paddle_inference, _open_paddle_inference),
    FolderLayout(_has_tensor_files, _open_tensor_files),
)
