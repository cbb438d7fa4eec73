"""torch.distributed.checkpoint folders: an index, and a file from each rank with its pieces of tensors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from math import prod
from typing import Any

from explorer.core import progress, text
from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.dtypes import DTYPES, DType
from explorer.core.errors import CutShort, PastLimit, Unreadable
from explorer.core.files import Embedded, File
from explorer.core.objects import Record
from explorer.core.paths import Location, inside
from explorer.core.shapes import Array, Box, Shape
from explorer.core.source import Buffer, Slice
from explorer.core.speed import paused_gc
from explorer.core.tensor import PLAIN, Tensor, is_shape
from explorer.core.tree import MAX_DEPTH, MAX_NODES
from explorer.formats import detect
from explorer.formats.pickles.writer import named
from explorer.formats.pytorch.rebuild import lengths
from explorer.formats.safetensors.reader import read_safetensors
from explorer.formats.zip import archive
from explorer.storage.local import MANY_FILES
from explorer.storage.locations import is_file, open_source

_OWN_NAMES = ("torch.distributed.checkpoint.", "pathlib.")


class _Piece(Tensor):
    """What one rank saved of a tensor. It is a torch file of its own, which is opened on first use."""

    __slots__ = ("_file", "_opened")

    def __init__(self, file: File, dtype: DType, shape: Shape) -> None:
        self._file, self.dtype, self.shape, self.traits = file, dtype, shape, PLAIN
        self._opened: Tensor | None = None

    @property
    def parts(self) -> tuple[Tensor]:
        if self._opened is None:
            held = _saved(self._file).root
            if not isinstance(held, Tensor) or (held.dtype, held.shape) != (self.dtype, self.shape):
                raise Unreadable(
                    f"{self._file.path.name} does not hold what .metadata says: it is from another save."
                )
            self._opened = held
        return (self._opened,)

    def read(self, box: Box) -> Array:
        return self.parts[0].read(box)

    def chunks(self) -> Iterator[Buffer]:
        return self.parts[0].chunks()


class _Assembled(Tensor):
    __slots__ = ("_pieces",)

    def __init__(self, dtype: DType, shape: Shape, pieces: list[tuple[Shape, Tensor]]) -> None:
        self.dtype, self.shape, self.traits, self._pieces = dtype, shape, PLAIN, pieces

    @property
    def parts(self) -> tuple[Tensor, ...]:
        return tuple(piece for _, piece in self._pieces)

    def read(self, box: Box) -> Array:
        import numpy as np

        values = np.empty([part.stop - part.start for part in box], self.dtype.numpy())
        for corner, piece in self._pieces:
            spans = [
                (max(part.start, start), min(part.stop, start + length))
                for part, start, length in zip(box, corner, piece.shape, strict=True)
            ]
            if all(low < high for low, high in spans):
                values[_relative(spans, [part.start for part in box])] = piece.read(_relative(spans, corner))
        return values


def _relative(spans: list[tuple[int, int]], corner: Any) -> Box:
    return tuple(slice(low - start, high - start) for (low, high), start in zip(spans, corner, strict=True))


def _saved(file: File) -> Checkpoint:
    found = detect.read_file(file) if detect.head_of(file).startswith(archive.SIGNATURE) else None
    if found is None or found.cut_short:
        raise Unreadable(f"{file.path.name} is damaged, or is from another save than .metadata.")
    return found


def read_distributed(indexes: list[Checkpoint], path: Location) -> Checkpoint:
    """`indexes` are read as plain pickles: the .metadata file, or the one that each rank saved."""
    index = indexes[0]
    with detect.parsing(index.files[0]), paused_gc():
        places: dict[tuple[str, Shape], dict[str, Any]] = {}
        entries: dict[str, list[Any]] = {}
        paths: dict[str, Any] = {}
        repeated: dict[str, None] = {}
        for metadata in (one.root.state for one in indexes):
            paths |= metadata.get("planner_data") or {}
            for key, entry in metadata["state_dict_metadata"].items():
                entries.setdefault(key, []).append(entry)
            for key, place in metadata["storage_data"].items():
                at = key.state["fqn"], lengths(key.state.get("offset") or ())
                if places.setdefault(at, place.state) is not place.state:
                    repeated[at[0]] = None
        ranks = _rank_files(index, list(places.values()))

        def saved_at(key: str, corner: Shape) -> File:
            place = places[key, corner]
            file = ranks[place["relative_path"]]
            return Embedded(Slice(file, place["offset"], place["length"]), file.path)

        @cache
        def safetensors_at(name: str, start: int) -> Any:
            file = ranks[name]
            return read_safetensors(Embedded(Slice(file, start, file.size - start), file.path))

        def piece(key: str, corner: Shape, dtype: DType, shape: Shape) -> Tensor:
            place = places[key, corner]
            if dtype.name.startswith("q"):  # its scales are in the piece, not in the index
                return _quantized(_saved(saved_at(key, corner)), key, shape)
            if place["length"] != prod(shape) * dtype.size:
                return _Piece(saved_at(key, corner), dtype, shape)
            # With no room for a zip around it, it is in the safetensors file that starts there.
            held = safetensors_at(place["relative_path"], place["offset"])
            if held.cut_short:
                raise CutShort(
                    f"{held.name} is cut short. {detect.what_to_do(ranks[place['relative_path']])}"
                )
            tensor: Tensor = held.root[key]
            if (tensor.dtype, tensor.shape) != (dtype, shape):
                raise ValueError(f"{held.name} does not hold the {key} that it lists")
            return tensor

        root: dict[Any, Any] = {}
        names = {name for name in index.names if not name.startswith(_OWN_NAMES)}
        listed = 0
        for key, (entry, *others) in entries.items():
            progress.check()
            if entry.class_name.endswith(".BytesStorageMetadata"):
                saved = _saved(saved_at(key, ()))
                value, names = saved.root, names | saved.names
            else:
                dtype, shape = _dtype(entry.state["properties"].state), _shape(entry.state["size"])
                boxes = dict.fromkeys(
                    (_shape(one.state["offsets"]), _shape(one.state["sizes"]))
                    for listing in (entry, *others)
                    for one in listing.state["chunks"]
                )
                pieces: list[tuple[Shape, Tensor]] = [
                    (corner, piece(key, corner, dtype, size)) for corner, size in boxes if prod(size)
                ]
                if index.name.startswith("__") and sum(one.numel for _, one in pieces) < prod(shape):
                    raise Unreadable(
                        f"{path} has only a part of {key}, as each rank saved an index of its own. Open the "
                        "folder, with every rank's files in it."
                    )
                _require_tiling(key, shape, pieces)
                value = pieces[0][1] if len(pieces) == 1 else _Assembled(dtype, shape, pieces)
            if (listed := listed + _place(root, paths.get(key, (key,)), value)) > MAX_NODES:
                raise PastLimit(f"its lists have more than {MAX_NODES:,} items")
        title = f"PyTorch distributed, {text.counted(len(ranks), 'file')}"
        checkpoint = replace(
            index,
            path=path,
            format=Format("torch-distributed", title, "torch"),
            root=root,
            files=(*(one.files[0] for one in indexes), *ranks.values()),
            names=frozenset(names),
            unread=(_other_copies(list(repeated)),) if repeated else (),
        )
        for _, mapping in checkpoint.index.mappings:
            _restore_numbers(mapping)
            _restore_milestones(mapping)
        # Anew, because the restoring has made its index stale.
        return checkpoint.with_root(root)


def _other_copies(keys: list[str]) -> Unread:
    return Unread(
        f"the other ranks' copies of {text.some(keys)}",
        "The first rank's copy is read. For another's, open its own index, such as __1.metadata.",
    )


def _quantized(saved: Checkpoint, key: str, shape: Shape) -> Tensor:
    if not isinstance(saved.root, Tensor) or saved.root.shape != shape:
        raise Unreadable(
            f"{key} in {saved.name} is quantized in a way that cannot be read here. Convert the folder with "
            "torch.distributed.checkpoint.format_utils."
        )
    return saved.root


def _dtype(properties: Any) -> DType:
    return DTYPES[(properties["dtype"] if isinstance(properties, dict) else properties[0]).name]


def _shape(size: Any) -> Shape:
    shape = lengths(size)
    if not is_shape(shape) or max(shape, default=0) >= 1 << 48:
        raise ValueError("a tensor has an impossible shape")
    return shape


def _rank_files(index: Checkpoint, places: list[dict[str, Any]]) -> dict[str, File]:
    ends: dict[str, int] = {}
    for place in places:
        name, start, length = place["relative_path"], place["offset"], place["length"]
        if (type(name), type(start), type(length)) != (str, int, int) or min(start, length) < 0:
            raise ValueError("a piece has an impossible place")
        if transforms := place.get("transform_descriptors"):
            raise Unreadable(
                f"{index.path.parent} was saved through {text.some(transforms)}, which cannot be read. "
                "Convert it with torch.distributed.checkpoint.format_utils."
            )
        ends[name] = max(ends.get(name, 0), start + length)
    paths: dict[str, Location] = {name: inside(index.path.parent, name, index.name) for name in sorted(ends)}
    if missing := [name for name, path in paths.items() if not is_file(path)]:
        raise Unreadable(
            f"{index.path.parent} lacks {text.counted(len(missing), 'file')} that {index.name} lists: "
            f"{text.some(missing, 20)}. Gather every rank's files in one folder."
        )
    files = {}
    for name, path in paths.items():
        file = files[name] = open_source(path)
        if len(paths) > MANY_FILES:
            file.release()
        if file.size < ends[name]:
            raise CutShort(
                f"{name} is cut short after {file.size:,} of {ends[name]:,} bytes. {detect.what_to_do(file)}"
            )
    return files


def _require_tiling(key: str, shape: Shape, pieces: list[tuple[Shape, Tensor]]) -> None:
    """Every element must be in exactly one piece."""
    spans = [
        [(start, start + length) for start, length in zip(corner, piece.shape, strict=True)]
        for corner, piece in pieces
    ]
    within = all(high <= length for span in spans for (_, high), length in zip(span, shape, strict=True))
    if not within or sum(piece.numel for _, piece in pieces) != prod(shape):
        raise ValueError(f"the pieces of {key} do not fill its shape")
    if len(spans) < 2:
        return
    axis = max(range(len(shape)), key=lambda axis: len({span[axis] for span in spans}))
    reaching: list[list[tuple[int, int]]] = []
    for span in sorted(spans, key=lambda span: span[axis]):
        reaching = [other for other in reaching if other[axis][1] > span[axis][0]]
        for other in reaching:
            if all(a < d and c < b for (a, b), (c, d) in zip(span, other, strict=True)):
                raise ValueError(f"two pieces of {key} overlap")
        reaching.append(span)


def _place(root: dict[Any, Any], path: Any, value: Any) -> int:
    """In a path, text is a dict's key and a number is a list's index. Gives how much the lists grew."""
    if not all(type(step) is str or (type(step) is int and step >= 0) for step in path):
        raise ValueError("a path in it is garbled")
    if len(path) > MAX_DEPTH:
        raise PastLimit(f"it is nested more than {MAX_DEPTH:,} levels deep")
    container: Any = root
    grown = 0
    for step, following in zip(path, [*path[1:], None], strict=True):
        if type(container) is list:
            grown += (missing := max(0, step + 1 - len(container)))
            if grown > MAX_NODES:
                break
            container += [None] * missing
        elif step not in container:
            container[step] = None
        if following is None:
            container[step] = value
        elif container[step] is None:
            container[step] = {} if type(following) is str else []
        container = container[step]
    return grown


def _restore_numbers(optimizer: Any) -> None:
    """Saving turns every key into text and drops empty dicts; `load_state_dict` needs both back."""
    groups = optimizer.get("param_groups") if type(optimizer) is dict else None
    if type(groups) is list and all(type(one) is dict and type(one.get("params")) is list for one in groups):
        state = optimizer.setdefault("state", {})
        numbers = {str(key): key for one in groups for key in one["params"] if type(key) is int}
        optimizer["state"] = {numbers.get(key, key): value for key, value in state.items()}


def _restore_milestones(scheduler: Any) -> None:
    """MultiStepLR looks its epoch up in a Counter, and would never find it among keys that are text."""
    counts = scheduler.get("milestones") if type(scheduler) is dict and "last_epoch" in scheduler else None
    if type(counts) is dict and all(
        type(key) is str and key.replace(".", "", 1).isdecimal() for key in counts
    ):
        epochs = {float(key) if "." in key else int(key): count for key, count in counts.items()}
        scheduler["milestones"] = Record(named("collections", "Counter"), (epochs,))
