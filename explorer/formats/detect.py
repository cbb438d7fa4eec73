"""Opens a file by what it contains, whatever it is called."""

import pickle
import re
import struct
from collections.abc import Callable
from pathlib import Path

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.source import FileSource
from explorer.core.tree import paused_gc
from explorer.formats import archive, numpy_files, paddle, safetensors
from explorer.formats.pytorch import reader as pytorch

_HEAD_BYTES = 512


def _read_zip(file: FileSource) -> Checkpoint:
    listing = archive.list_archive(file)
    if numpy_files.is_npz(listing):
        return numpy_files.read_npz(file, listing)
    return pytorch.read_zip(file, listing.members)


# safetensors goes before plain pickles: its header length can begin with the same two bytes.
_READERS: tuple[tuple[Callable[[bytes], bool], Callable[[FileSource], Checkpoint]], ...] = (
    (lambda head: head.startswith(archive.SIGNATURE), _read_zip),
    (numpy_files.is_npy, numpy_files.read_npy),
    (pytorch.is_legacy, pytorch.read_legacy),
    (safetensors.is_safetensors, safetensors.read_safetensors),
    (paddle.is_pickle, paddle.read_pickle),
)
_LOOKALIKES = (
    (rb"\Z", "is empty. If training is still writing it, try again in a moment."),
    (rb"version https://git-lfs", "is a Git LFS pointer, not the checkpoint. Fetch that with: git lfs pull"),
    (
        rb"(?i)\s*<(!doctype|html)",
        "is a saved web page, not the checkpoint. Download it from its direct link.",
    ),
    (rb"GGUF", "is a GGUF model, which Checkpoint Explorer does not read."),
    (rb"\x89HDF", "is an HDF5 file, which Checkpoint Explorer does not read."),
    (rb"\x1f\x8b", "is compressed with gzip. Unpack it first."),
    (rb"", "is not a PyTorch, Paddle, safetensors or NumPy checkpoint."),
)
# What a parser raises when the bytes are not what the format promises.
_MALFORMED = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    OverflowError,
    RecursionError,
    MemoryError,
    struct.error,
    pickle.UnpicklingError,
)


def open_file(path: Path) -> Checkpoint:
    file = FileSource(path)
    try:
        with paused_gc():
            return _read(file)
    except BaseException:
        file.close()
        raise


def _read(file: FileSource) -> Checkpoint:
    name = file.path.name
    head = bytes(file.read(0, min(file.size, _HEAD_BYTES)))
    read = next((read for matches, read in _READERS if matches(head)), None)
    if read is None:
        raise Unreadable(name + " " + next(cause for start, cause in _LOOKALIKES if re.match(start, head)))
    try:
        checkpoint = read(file)
        checkpoint.index  # noqa: B018 - a tree past the limits is refused now, not on first use
    except EOFError:
        raise Unreadable(
            f"{name} is cut short after {file.size:,} bytes. If it is still being written or copied, "
            "try again when that is done; otherwise fetch it again."
        ) from None
    except _MALFORMED as error:
        cause = str(error) if type(error) is ValueError else f"its index is garbled ({error})"
        raise Unreadable(f"{name} is damaged: {cause}.") from error
    return checkpoint
