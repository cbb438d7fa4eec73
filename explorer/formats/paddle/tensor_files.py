"""Opens a Paddle folder with a file for each tensor, whose name is the tensor's."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from explorer.core import progress, text
from explorer.core.account import SideData
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.files import File
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.core.tensor import Tensor, Traits
from explorer.formats.failures import parsing
from explorer.formats.paddle.programs import from_json, from_protobuf
from explorer.formats.paddle.specs import PADDLE_TENSOR_FILES, starts_tensor
from explorer.formats.paddle.streams import tensors_in
from explorer.formats.registry import head_of
from explorer.storage.locations import has_file, is_folder, listing, open_source

_FILES_SAMPLED = 20
_MAX_FOLDER_DEPTH = 8
# A tensor starts with this many zeros, and is known as one only after this many bytes.
_ZERO_BYTES, _TELLING_BYTES = 16, 21


def holds_tensor_files(listed: list[Location]) -> bool:
    files = (path for path in listed if not path.name.startswith((".", "__")) and has_file(path))
    try:
        return any(starts_tensor(head_of(open_source(path))) for path in islice(files, _FILES_SAMPLED))
    except (Unreadable, OSError):
        return False


def read_tensor_files(folder: Location) -> Checkpoint:
    root: dict[str, Tensor] = {}
    files: list[File] = []
    others: dict[str, SideData] = {}
    for name, path in _files_in(folder, "", _MAX_FOLDER_DEPTH):
        file = open_source(path)
        file.release()
        head = head_of(file)
        if (
            len(head) < _TELLING_BYTES
            and not any(head[:_ZERO_BYTES])
            and not path.name.startswith(("_", "."))
        ):
            raise Unreadable(
                tr(
                    "{name} in {folder} is empty or cut short. Copy the folder again.",
                    name=name,
                    folder=folder.name,
                )
            )
        if not starts_tensor(head):
            others[name] = SideData(name, file)
            continue
        with parsing(file):
            first, *more = islice(tensors_in(file), 2)
        if more:
            raise Unreadable(
                tr(
                    "{name} in {folder} holds many tensors. Open that file itself.",
                    name=name,
                    folder=folder.name,
                )
            )
        root[name] = first.with_traits(Traits(paddle_name=name))
        files.append(file)
    for program_name, read in (("__model__", from_protobuf), ("__model__.json", from_json)):
        if program_name not in others:
            continue
        program = open_source(folder / program_name)
        with parsing(program):
            missing = [name for name in read(program).shapes if name not in root]
        if missing:
            raise Unreadable(
                tr(
                    "{folder} lacks tensors that its program needs: {names}.",
                    folder=folder,
                    names=text.some(missing),
                )
            )
    return Checkpoint(
        folder, PADDLE_TENSOR_FILES.identity, root, tuple(files), side_data=tuple(others.values())
    )


def _files_in(folder: Location, prefix: str, depth: int) -> Iterator[tuple[str, Location]]:
    """A slash in a tensor's name makes a subfolder."""
    for path in listing(folder):
        progress.check()
        if not is_folder(path):
            yield prefix + path.name, path
        elif depth and not path.name.startswith(".") and not (isinstance(path, Path) and path.is_symlink()):
            yield from _files_in(path, f"{prefix}{path.name}/", depth - 1)
