"""The pieces in the files of a distributed checkpoint. Each is a torch file of its own."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from explorer.core.checkpoint import Checkpoint
from explorer.core.dtypes import DType
from explorer.core.errors import CutShort, Unreadable
from explorer.core.files import Embedded, File
from explorer.core.messages import tr
from explorer.core.shapes import Array, Box, Shape
from explorer.core.source import MemorySource
from explorer.core.tensor import PLAIN, Storage, StoredTensor, Tensor
from explorer.formats.detect import read_file
from explorer.formats.failures import Damaged, Unsupported, parsing
from explorer.formats.nesting import context
from explorer.formats.pickles.reader import load
from explorer.formats.pytorch.rebuild import BUILDERS, Storages
from explorer.formats.pytorch.records import Records
from explorer.formats.registry import head_of
from explorer.formats.zip import archive

# What torch.save calls the archive's folder when it writes to a stream.
_FOLDER = "archive/"
_MAX_PICKLE_BYTES = 1024


class SavedPiece(Tensor):
    """What one rank saved of a tensor. It is opened on first use."""

    __slots__ = ("_file", "_opened")

    def __init__(self, file: File, dtype: DType, shape: Shape) -> None:
        self._file, self.dtype, self.shape, self.traits = file, dtype, shape, PLAIN
        self._opened: Tensor | None = None

    @property
    def file_name(self) -> str:
        return self._file.path.name

    @property
    def parts(self) -> tuple[Tensor]:
        if self._opened is None:
            held = _lone_tensor(self._file) or read_piece(self._file).root
            if not isinstance(held, Tensor) or (held.dtype, held.shape) != (self.dtype, self.shape):
                raise Unreadable(
                    tr(
                        "{file} does not hold what .metadata says: it is from another save.",
                        file=self._file.path.name,
                    )
                )
            self._opened = held
        return (self._opened,)

    def read(self, box: Box) -> Array:
        return self.parts[0].read(box)

    def runs(self) -> Iterable[Tensor]:
        return self.parts[0].runs()


def read_piece(file: File) -> Checkpoint:
    found = read_file(file) if head_of(file).startswith(archive.SIGNATURE) else None
    if found is None or found.cut_short:
        raise Unreadable(
            tr("{file} is damaged, or is from another save than .metadata.", file=file.path.name)
        )
    return found


def _lone_tensor(file: File) -> StoredTensor | None:
    """The quick way, as there are thousands. None if anything is amiss: `read_piece` then says what."""
    try:
        with parsing(file):
            records = Records(file, archive.list_archive(file).members, _FOLDER)
            pickled, data = records.get("data.pkl"), records.get("data/0")
            if not pickled or not data or pickled.size > _MAX_PICKLE_BYTES or records.is_big_endian:
                return None
            view = _view_in(b"".join(map(bytes, pickled.chunks())))
    except (Damaged, Unsupported, CutShort):
        return None
    if view is None or view.storage.nbytes != data.size:
        return None
    storage = Storage(data, data.size, view.storage.dtype, view.storage.device)
    return StoredTensor(storage, view.dtype, view.shape, view.strides, view.offset, view.traits)


@lru_cache(maxsize=256)
def _view_in(pickled: bytes) -> StoredTensor | None:
    """Pieces of one shape have the same pickle. The storage that it gives has no bytes."""
    source, storages = Embedded(MemorySource(pickled), Path("data.pkl")), Storages()
    with context.begun(source, read_file):
        view = load(source, 0, BUILDERS, storages.resolve).root
    return view if type(view) is StoredTensor and storages.by_key == {"0": view.storage} else None
