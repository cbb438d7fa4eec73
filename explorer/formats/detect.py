"""Opens a file by what it contains, whatever it is called. Rare formats are imported when they are met."""

import pickle
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CutShort, PastLimit, SourceChanged
from explorer.core.files import File
from explorer.core.paths import Location
from explorer.core.speed import paused_gc
from explorer.formats.containers import opening
from explorer.formats.containers.trailing import REST
from explorer.formats.failures import Damaged, NotACheckpoint, Unsupported
from explorer.formats.json_files import is_json, read_json
from explorer.formats.numpy import reader as numpy_files
from explorer.formats.paddle import pickled
from explorer.formats.pytorch import reader as pytorch
from explorer.formats.safetensors.reader import read_safetensors
from explorer.formats.safetensors.specs import _sniff
from explorer.formats.zip import archive
from explorer.formats.zip.inflate import GZIP_SIGNATURE
from explorer.storage.locations import open_source

HEAD_BYTES = 512
_COMPRESSED = (GZIP_SIGNATURE, b"x\x01", b"x\x5e", b"x\x9c", b"x\xda")

Reader = Callable[[File], Checkpoint]


def _read_zip(file: File) -> Checkpoint:
    try:
        listing = archive.list_archive(file)
    except EOFError:
        return _lazily("pytorch.truncated", "read_remains")(file)
    if numpy_files.is_npz(listing):
        return numpy_files.read_npz(file, listing)
    if (found := pytorch.read_zip(file, listing.members)) is not None:
        return found
    from explorer.formats.containers.bundles import read_bundle

    return read_bundle(file, "zip", listing.members)


def _lazily(module: str, function: str) -> Reader:
    return lambda file: getattr(import_module(f"explorer.formats.{module}"), function)(file)


read_compressed = _lazily("containers.compressed", "read_compressed")


def is_paddle_tensor(head: bytes) -> bool:
    """A version, a count of LoD levels, and after those another version and a protobuf."""
    return re.match(rb"(?s)\0{16}[^\0].\0\0\x08|\0{4}[\x01-\x08]\0{7}[^\0]..\0{13}", head) is not None


# safetensors goes before plain pickles: its header length can begin with the same two bytes.
_READERS: tuple[tuple[Callable[[bytes], bool], Reader], ...] = (
    (lambda head: head.startswith(archive.SIGNATURE), _read_zip),
    (numpy_files.is_npy, numpy_files.read_npy),
    (pytorch.is_legacy, pytorch.read_legacy),
    (_sniff, read_safetensors),
    (pickled.is_pickle, pickled.read_pickle),
    (is_paddle_tensor, _lazily("paddle.inference", "read_parameters")),
    (lambda head: head[257:262] == b"ustar", _lazily("containers.bundles", "read_tar")),
    (lambda head: head.startswith(_COMPRESSED), read_compressed),
)
# What a parser raises when the bytes are not what the format promises.
_MALFORMED = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RecursionError,
    struct.error,
    pickle.UnpicklingError,
)


def head_of(file: File) -> bytes:
    return bytes(file.read(0, min(file.size, HEAD_BYTES)))


def reader_for(head: bytes) -> Reader | None:
    return next((read for matches, read in _READERS if matches(head)), None)


def open_file(path: Location, json_too: bool = False) -> Checkpoint:
    """A torch or safetensors file that ends early gives what survives of it, marked `cut_short`."""
    file = open_source(path)
    try:
        with paused_gc():
            return read_file(file, json_too)
    except SourceChanged:
        file.close()
        raise SourceChanged(
            f"{path.name} is still being written: it changed while it was read. Try again when that is done."
        ) from None
    except BaseException:
        file.close()
        raise


def read_file(file: File, json_too: bool = False, read: Reader | None = None) -> Checkpoint:
    """With `read`, only what that one reader reads, whatever the file is and whatever follows."""
    reader = read or _chosen_reader(file, json_too)
    with parsing(file), opening.begun(file) as opened:
        checkpoint = reader(file)
        if checkpoint.cut_short:
            from explorer.formats.salvage import survivors

            checkpoint = survivors(checkpoint)
        elif read is None and any(one.name == REST for one in checkpoint.unread):
            from explorer.formats.containers.sequences import with_rest_read

            checkpoint = with_rest_read(file, checkpoint)
        if opened.nested or opened.has_too_many_nested:
            from explorer.formats.containers.nested import with_account_of_nested

            checkpoint = with_account_of_nested(checkpoint, opened)
        checkpoint.index  # noqa: B018 - a tree past the limits is refused now, not on first use
    return checkpoint


def _chosen_reader(file: File, json_too: bool) -> Reader:
    head = head_of(file)
    if read := reader_for(head):
        return read
    if json_too and is_json(head):
        return read_json
    from explorer.formats.lookalikes import UNKNOWN, diagnosis

    if error := diagnosis(file, head):
        raise error
    if json_too and file.path.suffix.lower() == ".json":
        return read_json  # which says where it stops being JSON
    raise NotACheckpoint(f"{file.path.name} {UNKNOWN}")


@contextmanager
def parsing(file: File) -> Iterator[None]:
    """Turns whatever a parser raises into an error that names the file and the cause."""
    name = file.path.name
    try:
        yield
    except EOFError:
        raise cut_short(file) from None
    except PastLimit as error:
        raise Unsupported(f"{name} is past a limit: {error}.") from None
    except MemoryError:
        raise Unsupported(f"The index of {name} does not fit in memory. The file may be damaged.") from None
    except _MALFORMED as error:
        cause = str(error) if type(error) is ValueError else f"its index is garbled ({error})"
        raise Damaged(f"{name} is damaged: {cause[:300]}. Copy or download it again.") from error


def cut_short(file: File) -> CutShort:
    return CutShort(f"{file.path.name} is cut short after {file.size:,} bytes. {what_to_do(file)}")


def what_to_do(unfinished: File) -> str:
    if unfinished.just_written:
        return "It was modified moments ago, so it may be still being written: try again when that is done."
    return "The save or the copy was interrupted: fetch it again, or go back to an earlier checkpoint."
