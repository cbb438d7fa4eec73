"""Files that `paddle.save` wrote, and other plain pickles of NumPy arrays or torch tensors."""

import json
import re
from dataclasses import replace
from math import prod
from typing import Any

from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.dtypes import DTYPES
from explorer.core.files import File
from explorer.core.messages import Message, remedies_in, tr
from explorer.core.objects import NO_STATE, Record, nested_file
from explorer.core.remedies import Remedy
from explorer.core.source import Chain
from explorer.core.tensor import MAX_DIMENSIONS, Storage, StoredTensor, Tensor
from explorer.core.tree import clone
from explorer.formats.containers.trailing import rest_after
from explorer.formats.pickles.arrays import as_array, is_scalar
from explorer.formats.pickles.reader import Builders, load
from explorer.formats.pickles.writer import named
from explorer.formats.pytorch.reader import FROM_BYTES, NestedStorages
from explorer.formats.pytorch.rebuild import BUILDERS

PADDLE = Format("paddle", "Paddle", "paddle")
PICKLE = Format("pickle", "Pickle", None)
TORCH_PICKLE = Format("pickle", "Pickle of torch tensors", "torch")

NAME_TABLE = "StructuredToParameterName@@"
MAYBE_BFLOAT16 = "export it with --from-layout paddle."  # MOVED: call bfloat16_doubts
_AS_PADDLES = Remedy("from_layout", "paddle")
_SPLIT_TABLE = "UnpackBigParamInfor@@"
_DENSE_TENSOR = "paddle.framework.io_utils._reconstruct_dense_tensor_data"
_PADDLE_CALLS = {"builtins.tuple", _DENSE_TENSOR}
_ARRAY_IN_OWN_FILE = "joblib.numpy_pickle.NDArrayWrapper"
_PADDLE_NAME = re.compile(r"\.pd[a-z]+(\.gz)?$", re.IGNORECASE)
# Loaders stop at the pickle's end, so what Paddle's layout cannot express can follow it.
TRAILER = b"\ncheckpoint-explorer "
_MAX_TRAILER_BYTES = 64 << 20
# Protocols 0 and 1 have no header: they start with a container or a class, which is memoized or called.
_START = re.compile(rb"\x80[\x02-\x05]|\(*(?:[dl]p\d+\n|[}\]]q[\0\1]|c[\w.]+\n[\w.]+\n(?:p\d+\n|q[\0\1]|\())")


def is_pickle(head: bytes) -> bool:
    return _START.match(head) is not None


def read_pickle(file: File) -> Checkpoint:
    # For each call of eval: whether it is the one harmless form that Paddle itself writes.
    evaluations: list[bool] = []

    def note_evaluation(*args: Any) -> Any:
        call = Record(named("builtins", "eval"), args)
        evaluations.append(_unwrapped(call)[0] is not call)
        return NotImplemented

    storages = NestedStorages()
    builders: Builders = {**BUILDERS, FROM_BYTES: storages, "builtins.eval": note_evaluation}
    root, end, names, by_joblib = load(file, 0, builders)
    names = storages.names(names)
    if evaluations and all(evaluations):
        names = names - {"builtins.eval"} | {_DENSE_TENSOR}
    start = min(file.size, end + len(TRAILER))
    has_trailer = file.read(end, start - end) == TRAILER
    trailer = file.read(start, min(file.size - start, _MAX_TRAILER_BYTES)) if has_trailer else b""
    noted = json.loads(trailer or "{}")
    metadata = {key: value for key, value in noted.items() if type(value) is str}
    # A dict of bare arrays carries no mark of Paddle's; then only its name says who will load it.
    is_paddle = not (storages.used or by_joblib) and (
        (isinstance(root, dict) and NAME_TABLE in root)
        or bool(names & _PADDLE_CALLS)
        or metadata.get("format") == "paddle"
        or _PADDLE_NAME.search(file.path.name) is not None
    )
    unsigned: list[StoredTensor] = []
    has_wrappers = False

    def as_tensor(value: Any) -> Any:
        nonlocal has_wrappers
        if nested_file(value):  # its own reader has dealt with its arrays
            return value
        is_call_of_object = type(value) is Record and type(value.maker) is Record
        if is_call_of_object and as_array(_unwrapped(value.maker)[0]) is not None:
            raise ValueError("it calls an array as if that were a function")
        if (
            is_paddle and type(value) is tuple and len(value) == 2
        ):  # a wrapper that was loaded and saved again
            value = Record(named("builtins", "tuple"), (value,))
        array, name = _unwrapped(value)
        tensor = None if is_scalar(array) else as_array(array)
        if tensor is None:
            return None
        if tensor.dtype.name == "uint16":
            unsigned.append(tensor)
        has_wrappers |= name is not None
        if array is not value:
            tensor.traits = tensor.traits._replace(origin=value, paddle_name=name)
        return tensor

    root = clone(root, as_tensor)
    notes: tuple[str, ...] = ()
    if unsigned and (is_paddle or has_trailer):
        for tensor in _loaded_as_tensors(unsigned, root, has_wrappers, noted.get("bfloat16") is True):
            tensor.dtype = tensor.storage.dtype = DTYPES["bfloat16"]
    elif unsigned and not (storages.used or by_joblib):
        notes = (_doubt_of_uint16(file.path.name),)
    if isinstance(root, dict) and _SPLIT_TABLE in root:
        _join_split_parameters(root)
    format = PADDLE if is_paddle else TORCH_PICKLE if storages.used else PICKLE
    if by_joblib:
        format = Format("joblib", "joblib", format.framework)
    unread = () if has_trailer else rest_after(file, end)
    if any(name.endswith(_ARRAY_IN_OWN_FILE) for name in names):
        reason = "joblib 0.9 and earlier keep each array in a .npy file beside the pickle. Open those files."
        unread += (Unread("its arrays", reason),)
    return replace(Checkpoint.of(file, format, root, metadata, names), notes=notes, unread=unread)


def _loaded_as_tensors(
    arrays: list[StoredTensor], root: Any, has_wrappers: bool, noted: bool
) -> list[StoredTensor]:
    """Those of the uint16 arrays that Paddle makes tensors of, which is what makes them bfloat16."""
    if isinstance(root, dict) and isinstance(table := root.get(NAME_TABLE), dict):
        # A slice of a split parameter goes by its parameter's name.
        listed = {id(value) for key, value in root.items() if str(key).partition("@@.")[0] in table}
        return [array for array in arrays if noted or id(array) in listed or array.traits.paddle_name]
    return [array for array in arrays if array.traits.paddle_name is not None or not has_wrappers]


def with_bfloat16(unmarked: Checkpoint) -> Checkpoint:
    """A plain pickle, once the user has said that Paddle saved it."""

    def relabelled(value: Any) -> Tensor | None:
        if not isinstance(value, StoredTensor) or value.dtype.name != "uint16" or value.traits.origin is None:
            return None
        dtype = DTYPES["bfloat16"]
        storage = Storage(value.storage.source, value.storage.nbytes, dtype)
        return StoredTensor(storage, dtype, value.shape, value.strides, value.offset, value.traits)

    # The files that it holds keep their own doubts.
    settled = [note for note in bfloat16_doubts(unmarked) if note.fields["file"] == unmarked.name]
    notes = tuple(note for note in unmarked.notes if note not in settled)
    return replace(unmarked, root=clone(unmarked.root, relabelled), notes=notes)


def _doubt_of_uint16(file: str) -> str:
    return tr(
        "{file} has uint16 arrays. If Paddle saved the file, those are bfloat16: export it with {remedy}.",
        file=file,
        remedy=_AS_PADDLES,
    )


def bfloat16_doubts(checkpoint: Checkpoint) -> list[Message]:
    """The notes on its files whose uint16 arrays may be Paddle's bfloat16."""
    return [
        note for note in checkpoint.notes if isinstance(note, Message) and _AS_PADDLES in remedies_in(note)
    ]


def _unwrapped(value: Any) -> tuple[Any, str | None]:
    """The array inside one of Paddle's wrappers, and its internal name. The `eval` is matched, never run."""
    if type(value) is Record and value.state is NO_STATE:
        match value.class_name, value.args:
            case "builtins.tuple", ((str(name), array),):
                return array, name
            case "builtins.eval", ("data", {"data": array}):
                return array, None
            case maker, (array,) if maker == _DENSE_TENSOR:
                return array, None
    return value, None


def _join_split_parameters(root: dict[Any, Any]) -> None:
    """Protocols 2 and 3 hold a parameter over 1 GiB as flat slices."""
    for key, split in root.pop(_SPLIT_TABLE).items():
        parts = [root.pop(name) for name in split["slices"]]
        shape = tuple(split["OriginShape"])
        if (
            len(shape) > MAX_DIMENSIONS
            or prod(shape) != sum(part.numel for part in parts)
            or len({part.dtype for part in parts}) != 1
        ):
            raise ValueError(f"the slices of {key} do not fill its shape")
        source = Chain([part.storage.source for part in parts])
        root[key] = StoredTensor.over(source, parts[0].dtype, shape).checked()
