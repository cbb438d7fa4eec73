"""Writes edits back into a torch.distributed.checkpoint folder.

The new values go into one small file of their own, and the index is pointed at them. So the ranks' files,
which hold nearly all the bytes, stay as they are.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from explorer.core import progress, tree
from explorer.core.account import Disagreement
from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import differs
from explorer.core.errors import Refused
from explorer.core.files import File
from explorer.core.messages import tr
from explorer.core.objects import Record, fields_of
from explorer.core.paths import Location
from explorer.core.shapes import Shape
from explorer.core.source import ByteSource, MemorySource, RepeatedElement, Slice
from explorer.core.tensor import Storage, StoredTensor, Tensor
from explorer.formats.failures import parsing
from explorer.formats.folders.distributed.agreement import require_one_rate
from explorer.formats.folders.distributed.flat_optimizer import flattened, require_alike_changed_alike
from explorer.formats.folders.distributed.loading_by_name import loadable_by_name
from explorer.formats.folders.pieces import block_of
from explorer.formats.folders.specs import DISTRIBUTED_INDEX, DISTRIBUTED_SUFFIX
from explorer.formats.pickles.names import named
from explorer.formats.pytorch.views import lengths
from explorer.formats.pytorch.writer import write_torch

_METADATA = "torch.distributed.checkpoint.metadata"
# New values are held in memory. Those of a larger tensor are a conversion, which is an export's job.
_MAX_NEW_BYTES = 1 << 20

# The keys and list positions that lead to a value, as the index has them.
KeyPath = tuple[str | int, ...]


@dataclass(frozen=True, eq=False)
class DistributedWriter:
    """A distributed checkpoint's `scatter`."""

    indexes: list[Checkpoint]
    files: Mapping[str, File]
    root: dict[Any, Any]
    # The flat key of each saved value.
    keys: Mapping[KeyPath, str]
    # By path in the tree: each flattened optimizer, and whether its groups are settled.
    flat_optimizers: Mapping[str, bool]
    # By flat key.
    disagreements: Mapping[str, Disagreement]

    def __call__(self, edited: Any) -> dict[Location, Checkpoint | ByteSource]:
        if not isinstance(edited, dict):
            raise Refused(tr("A distributed checkpoint holds values by name. Export this instead."))
        root = loadable_by_name(self.root, edited, only_own_keys=True)
        for path in (path for path, is_settled in self.flat_optimizers.items() if not is_settled):
            groups = [tree.locate(one, tree.join(path, "param_groups")) for one in (self.root, root)]
            if groups[0] and groups[1]:
                require_alike_changed_alike(groups[0].value, groups[1].value)
        old, new = dict(self._saved_values(self.root)), dict(self._saved_values(root))
        changed = {
            key: one for key, one in new.items() if key not in old or differs(old[key].value, one.value)
        }
        require_one_rate(one for key, one in self.disagreements.items() if key in new and key not in changed)
        files: dict[Location, Checkpoint | ByteSource] = {}
        for index in self.indexes if changed or old.keys() - new.keys() else ():
            progress.check()
            with parsing(index.files[0]):
                rewritten = _NewIndex(index, self.files, old)
                for key, saved in changed.items():
                    rewritten.put(key, saved)
                files |= rewritten.files(without=old.keys() - new.keys())
        return files

    def _saved_values(self, root: dict[Any, Any]) -> Iterator[tuple[str, "_Saved"]]:
        """By flat key, as torch would save them."""
        holders = {path[:length] for path in self.keys for length in range(len(path))}
        pending: list[tuple[KeyPath, Any]] = [((), root)]
        while pending:
            path, value = pending.pop()
            is_holder = path in holders or (path not in self.keys and isinstance(value, dict))
            if is_holder and (fields := fields_of(value)) is not None:
                if "/".join(map(str, path)) in self.flat_optimizers:
                    fields = flattened(fields)
                pending += [((*path, str(key)), one) for key, one in reversed(fields.items())]
            elif is_holder and type(value) is list:
                pending += [((*path, at), one) for at, one in reversed(list(enumerate(value)))]
            else:
                yield self.keys.get(path) or ".".join(map(str, path)), _Saved(path, value)


class _Saved(NamedTuple):
    path: KeyPath
    value: Any


class _Piece(NamedTuple):
    root: Any
    metadata: dict[str, str]
    keep_devices: bool = False


class _NewIndex:
    """One index with the edits, and the file for its new values. That keeps those of earlier edits too."""

    def __init__(self, index: Checkpoint, files: Mapping[str, File], old: Mapping[str, _Saved]) -> None:
        self._index, self._files, self._old = index, files, old
        self._keys_of_tensors = {
            id(one.value): key for key, one in old.items() if isinstance(one.value, Tensor)
        }
        self._saved: dict[str, Any] = index.root.state
        # By flat key: each piece's name, and the place that holds it.
        self._saved_pieces: dict[str, dict[Record, Any]] = {}
        for piece, place in self._saved["storage_data"].items():
            self._saved_pieces.setdefault(piece.state["fqn"], {})[piece] = place
        self._entries = dict(self._saved["state_dict_metadata"])
        self._paths = dict(self._saved.get("planner_data") or {})
        self._pieces = dict(self._saved_pieces)
        self._name = f"{index.name.removesuffix(DISTRIBUTED_INDEX) or '__0'}_edits{DISTRIBUTED_SUFFIX}"
        self._content = bytearray()
        self._places: dict[bytes, Record] = {}

    def put(self, key: str, saved: _Saved) -> None:
        entries, value = self._saved["state_dict_metadata"], saved.value
        source = self._keys_of_tensors.get(id(value), key)
        if source in self._old and source not in entries and len(entries) < len(self._old):
            return  # another rank's
        if not isinstance(value, Tensor):
            self._entries[key] = _record(_METADATA, "BytesStorageMetadata")
            self._pieces[key] = {_record(_METADATA, "MetadataIndex", fqn=key, index=None): _as_file(value)}
        elif source != key:
            self._entries[key] = entries[source]
            self._pieces[key] = {
                _renamed(piece, key): place for piece, place in self._saved_pieces[source].items()
            }
        else:
            self._pieces[key] = self._cut_as_before(key, value)
        self._paths[key] = saved.path

    def _cut_as_before(self, key: str, tensor: Tensor) -> dict[Record, Any]:
        like = self._old[key].value if key in self._old else None
        is_constant = isinstance(tensor, StoredTensor) and isinstance(tensor.storage.source, RepeatedElement)
        fits = isinstance(like, Tensor) and (like.dtype, like.shape) == (tensor.dtype, tensor.shape)
        if not fits or not (is_constant or tensor.nbytes <= _MAX_NEW_BYTES):
            raise Refused(
                tr(
                    "{key} is a new or converted tensor, but a distributed checkpoint is loaded into the "
                    "script's own tensors. Export the checkpoint instead.",
                    key=key,
                )
            )
        chunks = (chunk.state for chunk in self._entries[key].state["chunks"])
        shapes = {lengths(chunk["offsets"]): lengths(chunk["sizes"]) for chunk in chunks}
        corners = {piece: lengths(piece.state.get("offset") or ()) for piece in self._saved_pieces[key]}
        return {piece: _as_file(_block(tensor, corner, shapes[corner])) for piece, corner in corners.items()}

    def files(self, without: set[str]) -> dict[Location, Checkpoint | ByteSource]:
        def kept(by_key: dict[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in by_key.items() if key not in without}

        places = {
            piece: self._placed(place) for one in kept(self._pieces).values() for piece, place in one.items()
        }
        state = self._saved | {"state_dict_metadata": kept(self._entries), "storage_data": places}
        if self._saved.get("planner_data"):
            state["planner_data"] = kept(self._paths)
        old = self._index.root
        files: dict[Location, Checkpoint | ByteSource] = {
            self._index.path: self._index.with_root(Record(old.maker, old.args, state, old.by_new))
        }
        if self._content:
            files[self._index.path.parent / self._name] = MemorySource(self._content)
        return files

    def _placed(self, place: Record | bytes) -> Record:
        if isinstance(place, Record):
            if place.state["relative_path"] != self._name:
                return place
            place = bytes(self._files[self._name].read(place.state["offset"], place.state["length"]))
        # A flattened optimizer has the same rate under the name of every parameter.
        if place not in self._places:
            self._places[place] = _record(
                "torch.distributed.checkpoint.filesystem",
                "_StorageInfo",
                relative_path=self._name,
                offset=len(self._content),
                length=len(place),
            )
            self._content += place
        return self._places[place]


def _block(tensor: Tensor, corner: Shape, shape: Shape) -> Tensor:
    """A constant is saved as one element, which torch expands to any size."""
    if isinstance(tensor, StoredTensor) and isinstance(source := tensor.storage.source, RepeatedElement):
        size = tensor.dtype.size
        return StoredTensor(
            Storage(Slice(source, 0, size), size, tensor.dtype), tensor.dtype, shape, (0,) * len(shape)
        )
    return block_of(tensor, corner, shape)


def _as_file(value: Any) -> bytes:
    content = bytearray()
    write_torch(_Piece(value, {}), content.extend)
    return bytes(content)


def _record(module: str, name: str, /, **state: Any) -> Record:
    return Record(named(module, name), (), state, by_new=True)


def _renamed(piece: Record, key: str) -> Record:
    return Record(piece.maker, piece.args, piece.state | {"fqn": key}, piece.by_new)
