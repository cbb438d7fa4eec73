"""Paddle's checkpoints as users name them: by an index, by one rank's file, or by the prefix of a set.

Every listing loads this module, so the readers are imported where they are used.
"""

from pathlib import Path

from explorer.core.checkpoint import Checkpoint
from explorer.core.paths import Location
from explorer.formats.folders.folder import DISTRIBUTED_INDEX, DISTRIBUTED_SUFFIX, Opener
from explorer.formats.folders.paddle.specs import PADDLE_SET
from explorer.formats.paddle.sets import files_of_set
from explorer.storage.locations import is_file


def named_by(path: Location, open_path: Opener) -> Checkpoint | None:
    """The checkpoint that `path` stands for, unless that is just the file at `path`."""
    if path.suffix in (DISTRIBUTED_INDEX, DISTRIBUTED_SUFFIX):
        return _open_save(path)
    # A server is asked only about a name that is unlike a file's.
    if (isinstance(path, Path) or not path.suffix) and path.name and not is_file(path):
        return _open_set(path, open_path)
    return None


def _open_save(path: Location) -> Checkpoint | None:
    from explorer.formats.folders.other_files import with_other_files
    from explorer.formats.folders.paddle.distributed import read_distributed, save_number

    number, folder = save_number(path), path.absolute().parent
    if number is None or not is_file(path):
        return None
    return with_other_files(read_distributed(folder, number), folder)


def _open_set(prefix: Location, open_path: Opener) -> Checkpoint | None:
    """A trainer is told to resume from output/latest, and adds the suffixes itself."""
    from explorer.formats.folders.parts import open_parts

    try:
        paths = files_of_set(prefix)
    except OSError:
        return None
    return open_parts(prefix, PADDLE_SET, paths, open_path) if paths else None


def with_layout(opened: Checkpoint) -> Checkpoint:
    """safetensors that PaddleNLP wrote do not say that they have Paddle's layout."""
    if opened.metadata.get("format") != "np":
        return opened
    from explorer.formats.folders.paddle.nlp_safetensors import as_its_folder_shows

    return as_its_folder_shows(opened)
