"""Paddle's own tensor streams: .pdiparams files, and folders with a file for each tensor.

They hold no names. Those come from the program or the .info file beside them, or from the files' own.
"""

import json
import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import islice
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from explorer.core import progress, text
from explorer.core.account import SideData, Unread
from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.dtypes import DTYPES
from explorer.core.errors import CutShort, PastLimit, Unreadable
from explorer.core.files import Embedded, File
from explorer.core.paths import Location
from explorer.core.shapes import Shape
from explorer.core.source import Slice
from explorer.core.tensor import StoredTensor, Tensor, Traits
from explorer.core.tree import MAX_NODES
from explorer.formats import detect
from explorer.formats.failures import Damaged, Unsupported
from explorer.formats.json_files import MAX_JSON_BYTES
from explorer.formats.pickles.reader import load
from explorer.storage.locations import is_file, is_folder, listing, open_source

INFERENCE = Format("paddle-inference", "Paddle inference", "paddle")
TENSOR_FILES = Format("paddle-folder", "Paddle, a file per tensor", "paddle")

_DTYPES = {
    **dict(enumerate(("bool", "int16", "int32", "int64", "float16", "float32", "float64"))),
    **dict(enumerate(("uint8", "int8", "bfloat16", "complex64", "complex128"), 20)),
    32: "float8_e4m3fn",
    33: "float8_e5m2",
    **dict(enumerate(("uint16", "uint32", "uint64"), 36)),
}
_DENSE_TENSOR = 7
_MAX_DESCRIPTION_BYTES = 1024
_FILES_SAMPLED = 20
_MAX_FOLDER_DEPTH = 8

# Each internal name, with its shape where the companion has that.
Listed = dict[str, Shape | None]


class _Description(NamedTuple):
    """What a companion file says of the tensors."""

    listed: Listed
    # The model's own name for each internal one.
    model_names: Mapping[str, str] = {}
    # The classes and functions that its pickle names.
    names: frozenset[str] = frozenset()


def read_parameters(file: File) -> Checkpoint:
    tensors = list(_tensors(file))
    found = Checkpoint.of(file, INFERENCE, None)
    model_names: dict[str, str] = {}
    misfits: list[str] = []
    for companion, role, read in () if isinstance(file, Embedded) else _companions(file.path):
        try:
            listed, own_names, names = _described_by(companion, read)
        except (Damaged, CutShort, Unsupported) as error:
            needed = read is not _from_info and not isinstance(error, Unsupported)
            found = replace(found, unread=(*found.unread, Unread(role, str(error), needed, companion)))
            misfits += [companion.name] if found.root is None else []
            continue
        found = replace(
            found, side_data=(*found.side_data, SideData(role, companion)), names=found.names | names
        )
        model_names |= own_names
        # They are saved in the order of their names as text.
        ordered = sorted(listed)
        fits = all(listed[name] in (None, one.shape) for name, one in zip(ordered, tensors, strict=False))
        if fits and len(ordered) > len(tensors) and None not in listed.values():
            raise EOFError
        if fits and len(ordered) == len(tensors) and found.root is None and not misfits:
            root = {
                name: one.with_traits(Traits(paddle_name=name))
                for name, one in zip(ordered, tensors, strict=True)
            }
            found = replace(found, root=root)
        elif found.root is None:
            misfits.append(companion.name)
    if found.root is not None:
        return replace(found, model_names=model_names)
    if len(tensors) == 1 and file.path.suffix.lower() != ".pdiparams":
        return replace(found, root={file.path.name: tensors[0]})
    cause = "they are in its .json, .pdmodel or .pdiparams.info file, and none lies beside it"
    if misfits:
        cause = f"{text.some(misfits)} does not describe it"
    elif isinstance(file, Embedded):
        cause = "unpack it beside its .json, .pdmodel or .pdiparams.info file to get them"
    return replace(
        found,
        root={str(number): one for number, one in enumerate(tensors)},
        notes=(f"The tensors are numbered, as {file.path.name} holds no names: {cause}.",),
    )


def _tensors(file: File) -> Iterator[StoredTensor]:
    position = 0

    def take(size: int) -> int:
        nonlocal position
        position += size
        if position > file.size:
            raise EOFError
        return position - size

    def number(code: str) -> int:
        size = struct.calcsize(code)
        return int(struct.unpack(code, file.read(take(size), size))[0])

    for _ in range(MAX_NODES):
        if position == file.size:
            return
        progress.check()
        if number("<I") or (levels := number("<Q")) > 8:
            raise ValueError(f"no tensor starts at byte {position:,}")
        for _ in range(levels):
            take(number("<Q"))
        if number("<I") or (length := number("<I")) > _MAX_DESCRIPTION_BYTES:
            raise ValueError(f"the tensor at byte {position:,} has no description")
        code, shape = _description(file.read(take(length), length))
        if code not in _DTYPES:
            raise ValueError(f"a tensor has the unknown dtype {code}")
        dtype = DTYPES[_DTYPES[code]]
        size = prod(shape) * dtype.size
        yield StoredTensor.over(Slice(file, take(size), size), dtype, shape).checked()
    raise PastLimit(f"it has more than {MAX_NODES:,} tensors")


def _fields(message: Any) -> dict[int, list[Any]]:
    """A protobuf message's values by field number: integers, and the bytes of anything longer."""
    view, at = memoryview(message), 0
    fields: dict[int, list[Any]] = {}

    def varint() -> int:
        nonlocal at
        value = 0
        for shift in range(0, 70, 7):
            value, at = value | (view[at] & 0x7F) << shift, at + 1
            if view[at - 1] < 0x80:
                return value
        raise ValueError("a number in it is garbled")

    while at < len(view):
        field, wire = divmod(varint(), 8)
        if wire:
            size = varint() if wire == 2 else {1: 8, 5: 4}[wire]
            at += size
        fields.setdefault(field, []).append(view[at - size : at] if wire else varint())
    return fields


def _description(message: Any) -> tuple[int, Shape]:
    fields = _fields(message)
    if not all(type(length) is int for length in fields.get(2, ())):
        raise ValueError("a tensor's shape is garbled")
    return fields[1][0], tuple(fields.get(2, ()))


def _companions(path: Location) -> Iterator[tuple[Location, str, Callable[[File], _Description]]]:
    """Each file that names the tensors, with what it is called in a comparison. Programs go first."""
    readers: list[tuple[str, str, Callable[[File], _Description]]] = [
        (f"{path.stem}.json", "the .json program", _from_json),
        (f"{path.stem}.pdmodel", "the .pdmodel program", _from_program),
    ]
    if path.name in ("__params__", "params"):
        readers.append(("__model__", "the __model__ program", _from_program))
    readers.append((f"{path.name}.info", "the .info file", _from_info))
    return ((path.parent / name, role, read) for name, role, read in readers if is_file(path.parent / name))


def _described_by(companion: Location, read: Callable[[File], _Description]) -> _Description:
    with closing(open_source(companion)) as file, detect.parsing(file):
        if file.size > MAX_JSON_BYTES:
            raise PastLimit("it is a program of more than 256 MiB")
        return read(file)


def _from_json(file: File) -> _Description:
    operations = json.loads(file.read(0, file.size))["program"]["regions"][0]["blocks"][0]["ops"]
    # The first of "OA" says whether a parameter is saved. An RNN's dropout state is not.
    saved = (one for one in operations if one["#"] == "p" and one.get("OA", [])[:1] != [0])
    return _Description({str(one["A"][3]): tuple(one["O"]["TT"]["D"][1]) for one in saved})


def _from_program(file: File) -> _Description:
    listed: Listed = {}
    for block in _fields(file.read(0, file.size))[1]:
        for variable in map(_fields, _fields(block).get(3, ())):
            kind = _fields(variable[2][0])
            if variable.get(3) == [1] and kind[1] == [_DENSE_TENSOR]:  # persistable
                listed[bytes(variable[1][0]).decode()] = _description(_fields(kind[3][0])[1][0])[1]
    return _Description(listed)


def _from_info(file: File) -> _Description:
    loaded = load(file)
    table = {name: entry for name, entry in loaded.root.items() if type(name) is str}
    names = {name: entry.get("structured_name") for name, entry in table.items()}
    own_names = {name: own for name, own in names.items() if type(own) is str}
    return _Description(dict.fromkeys(table), own_names, frozenset(loaded.names))


def holds_tensor_files(listed: list[Location]) -> bool:
    files = (path for path in listed if not path.name.startswith((".", "__")) and is_file(path))
    try:
        return any(
            detect.is_paddle_tensor(detect.head_of(open_source(path)))
            for path in islice(files, _FILES_SAMPLED)
        )
    except (Unreadable, OSError):
        return False


def read_folder(folder: Location) -> Checkpoint:
    root: dict[str, Tensor] = {}
    files: list[File] = []
    others: dict[str, SideData] = {}
    for name, path in _files_in(folder, "", _MAX_FOLDER_DEPTH):
        file = open_source(path)
        file.release()
        head = detect.head_of(file)
        if len(head) < 21 and not any(head[:16]) and not path.name.startswith(("_", ".")):
            raise Unreadable(f"{name} in {folder.name} is empty or cut short. Copy the folder again.")
        if not detect.is_paddle_tensor(head):
            others[name] = SideData(name, file)
            continue
        with detect.parsing(file):
            first, *more = islice(_tensors(file), 2)
        if more:
            raise Unreadable(f"{name} in {folder.name} holds many tensors. Open that file itself.")
        root[name] = first.with_traits(Traits(paddle_name=name))
        files.append(file)
    for program_name, read in (("__model__", _from_program), ("__model__.json", _from_json)):
        if program_name not in others:
            continue
        program = open_source(folder / program_name)
        with detect.parsing(program):
            missing = [name for name in read(program).listed if name not in root]
        if missing:
            raise Unreadable(f"{folder} lacks tensors that its program needs: {text.some(missing)}.")
    return Checkpoint(folder, TENSOR_FILES, root, tuple(files), side_data=tuple(others.values()))


def _files_in(folder: Location, prefix: str, depth: int) -> Iterator[tuple[str, Location]]:
    """A slash in a tensor's name makes a subfolder."""
    for path in listing(folder):
        progress.check()
        if not is_folder(path):
            yield prefix + path.name, path
        elif depth and not path.name.startswith(".") and not (isinstance(path, Path) and path.is_symlink()):
            yield from _files_in(path, f"{prefix}{path.name}/", depth - 1)
