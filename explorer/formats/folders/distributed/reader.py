"""torch.distributed.checkpoint folders: an index, and a file from each rank with its pieces of tensors."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

from explorer.core import progress
from explorer.core.checkpoint import Checkpoint
from explorer.core.dtypes import DTYPES, DType
from explorer.core.errors import CutShort, PastLimit, Unreadable
from explorer.core.files import Embedded, File
from explorer.core.messages import sentences, tr, tr_count
from explorer.core.paths import Location
from explorer.core.shapes import Shape, is_shape
from explorer.core.source import Slice
from explorer.core.speed import paused_gc
from explorer.core.tensor import Tensor
from explorer.core.tree import MAX_NODES
from explorer.formats.failures import Unsupported, parsing, what_to_do
from explorer.formats.folders.distributed.copies import compared_copies
from explorer.formats.folders.distributed.flat_keys import put_at, restore
from explorer.formats.folders.distributed.flat_optimizer import UNSETTLED
from explorer.formats.folders.distributed.listed_files import listed_files
from explorer.formats.folders.distributed.saved_pieces import SavedPiece, read_piece
from explorer.formats.folders.distributed.writer import DistributedWriter
from explorer.formats.folders.pieces import MANY_PIECES, Deferred, assembled
from explorer.formats.folders.specs import DISTRIBUTED_INDEX, TORCH_DISTRIBUTED
from explorer.formats.pytorch.views import impossible_shape, lengths
from explorer.formats.registry import head_of
from explorer.formats.safetensors.reader import read_safetensors
from explorer.formats.zip import archive

_OWN_NAMES = ("torch.distributed.checkpoint.", "pathlib.")
_MAX_LENGTH = 1 << 48

_Fields = dict[str, Any]


def read_distributed(indexes: list[Checkpoint], path: Location) -> Checkpoint:
    """`indexes` are read as plain pickles: the .metadata file, or the one that each rank saved."""
    with parsing(indexes[0].files[0]), paused_gc():
        saved = _DistributedSave(indexes, path)
        root: dict[Any, Any] = {}
        list_items = 0
        for key in saved.entries:
            progress.check()
            value = saved.value_of(key)
            list_items += put_at(root, saved.paths.get(key, (key,)), value)
            if list_items > MAX_NODES:
                raise PastLimit(tr("its lists have more than {limit:,} items", limit=MAX_NODES))
        title = tr_count(
            "PyTorch distributed, {count:,} file", "PyTorch distributed, {count:,} files", len(saved.files)
        )
        checkpoint = replace(
            indexes[0],
            path=path,
            format=TORCH_DISTRIBUTED.identity._replace(title=title),
            root=root,
            files=(*(one.files[0] for one in indexes), *saved.files.values()),
            names=frozenset(saved.names),
        )
        flat = restore(checkpoint.index.mappings, saved.paths)
        disagreements, unread = compared_copies(saved.copies(), saved.paths)
        keys = {tuple(saved.paths.get(key, (key,))): key for key in saved.entries}
        is_whole_folder = path == indexes[0].path.parent or indexes[0].name == DISTRIBUTED_INDEX
        # Anew, because the restoring has made its index stale.
        return replace(
            checkpoint,
            unread=unread,
            disagreements=tuple(disagreements.values()),
            notes=() if all(flat.values()) else (UNSETTLED,),
            scatter=DistributedWriter(indexes, saved.files, root, keys, flat, disagreements)
            if is_whole_folder
            else None,
        )


class _DistributedSave:
    """What the indexes list, merged, and the ranks' files that hold it."""

    def __init__(self, indexes: list[Checkpoint], path: Location) -> None:
        self._index, self._path = indexes[0], path
        # By flat key: what each index says of the value, and where in the tree it belongs.
        self.entries: dict[str, list[Any]] = {}
        self.paths: dict[str, Any] = {}
        # By flat key, for each piece: the rank whose index lists it, its name, and where it lies.
        self._pieces: dict[str, list[tuple[int, _Fields, _Fields]]] = defaultdict(list)
        self._safetensors: dict[tuple[str, int], Checkpoint] = {}
        for rank, index in enumerate(indexes):
            self._merge(index.root.state, rank)
        places = [place.state for index in indexes for place in index.root.state["storage_data"].values()]
        self.files = listed_files(self._index, places)
        # Only the pieces show whether one rank's index is enough.
        self._defers = len(places) > MANY_PIECES and not self._index.name.startswith("__")
        self._has_copies = len(indexes) > 1
        self.names = {name for name in self._index.names if not name.startswith(_OWN_NAMES)}

    def _merge(self, metadata: dict[str, Any], rank: int) -> None:
        self.paths |= metadata.get("planner_data") or {}
        for key, entry in metadata["state_dict_metadata"].items():
            self.entries.setdefault(key, []).append(entry)
        for piece, place in metadata["storage_data"].items():
            self._pieces[piece.state["fqn"]].append((rank, piece.state, place.state))

    def _places(self, key: str) -> dict[Shape, dict[int, _Fields]]:
        """By corner: where each rank that saved that piece has it."""
        places: dict[Shape, dict[int, _Fields]] = {}
        for rank, piece, place in self._pieces.get(key, ()):
            places.setdefault(lengths(piece.get("offset") or ()), {}).setdefault(rank, place)
        return places

    def copies(self) -> Iterator[tuple[str, dict[int, File]]]:
        for key in self._pieces if self._has_copies else ():
            for places in self._places(key).values():
                if len(places) > 1:
                    yield key, {rank: self._file_at(place) for rank, place in places.items()}

    def value_of(self, key: str) -> Any:
        if self.entries[key][0].class_name.endswith(".BytesStorageMetadata"):
            saved = read_piece(self._file_at(_first(self._places(key)[()])))
            self.names |= saved.names
            return saved.root
        described = self.entries[key][0].state
        dtype, shape = _dtype(described["properties"].state), _shape(described["size"])
        if self._defers and len(described["chunks"]) > 1 and not dtype.name.startswith("q"):
            return Deferred(dtype, shape, partial(self._tensor_later, key, dtype, shape))
        return self._tensor(key, dtype, shape)

    def _tensor_later(self, key: str, dtype: DType, shape: Shape) -> Tensor:
        with parsing(self._index.files[0]):
            return self._tensor(key, dtype, shape)

    def _tensor(self, key: str, dtype: DType, shape: Shape) -> Tensor:
        places = self._places(key)
        boxes = dict.fromkeys(
            (_shape(chunk.state["offsets"]), _shape(chunk.state["sizes"]))
            for entry in self.entries[key]
            for chunk in entry.state["chunks"]
        )
        pieces = [
            (corner, self._piece(key, _first(places[corner]), dtype, size))
            for corner, size in boxes
            if prod(size)
        ]
        is_one_ranks_index = self._index.name.startswith("__")
        if is_one_ranks_index and sum(piece.numel for _, piece in pieces) < prod(shape):
            raise Unreadable(
                tr(
                    "{path} has only a part of {key}, as each rank saved an index of its own. Open the "
                    "folder, with every rank's files in it.",
                    path=self._path,
                    key=key,
                )
            )
        return assembled(key, dtype, shape, pieces)

    def _piece(self, key: str, place: _Fields, dtype: DType, shape: Shape) -> Tensor:
        if dtype.name.startswith("q"):  # its scales are in the piece, not in the index
            return _quantized(read_piece(self._file_at(place)), key, shape)
        # The zip of a constant, which holds one element, may have any length.
        if place["length"] != prod(shape) * dtype.size or self._is_zip(place):
            return SavedPiece(self._file_at(place), dtype, shape)
        # With no room for a zip around it, it is in the safetensors file that starts there.
        held = self._safetensors_at(place["relative_path"], place["offset"])
        tensor: Tensor = held.root[key]
        if (tensor.dtype, tensor.shape) != (dtype, shape):
            raise ValueError(tr("{file} does not hold the {key} that it lists", file=held.name, key=key))
        return tensor

    def _is_zip(self, place: _Fields) -> bool:
        if (place["relative_path"], place["offset"]) in self._safetensors:
            return False
        return head_of(self._file_at(place)).startswith(archive.SIGNATURE)

    def _file_at(self, place: _Fields) -> File:
        file = self.files[place["relative_path"]]
        return Embedded(Slice(file, place["offset"], place["length"]), file.path)

    def _safetensors_at(self, name: str, start: int) -> Checkpoint:
        if (name, start) not in self._safetensors:
            file = self.files[name]
            held = read_safetensors(Embedded(Slice(file, start, file.size - start), file.path))
            if held.cut_short:
                raise CutShort(sentences(tr("{name} is cut short.", name=held.name), what_to_do(file)))
            self._safetensors[name, start] = held
        return self._safetensors[name, start]


def _first(by_rank: dict[int, _Fields]) -> _Fields:
    return next(iter(by_rank.values()))


def _quantized(saved: Checkpoint, key: str, shape: Shape) -> Tensor:
    if not isinstance(saved.root, Tensor) or saved.root.shape != shape:
        raise Unsupported(
            tr(
                "{key} in {file} is quantized in a way that cannot be read here. Convert the folder with "
                "torch.distributed.checkpoint.format_utils.",
                key=key,
                file=saved.name,
            )
        )
    return saved.root


def _dtype(properties: Any) -> DType:
    return DTYPES[(properties["dtype"] if isinstance(properties, dict) else properties[0]).name]


def _shape(size: Any) -> Shape:
    shape = lengths(size)
    if not is_shape(shape) or max(shape, default=0) >= _MAX_LENGTH:
        raise impossible_shape()
    return shape
