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
from explorer.core.shapes import MAX_DIMENSIONS
from explorer.core.source import Chain
from explorer.core.tensor import Storage, StoredTensor, Tensor
from explorer.core.tree import clone
from explorer.formats.nesting.trailing import rest_after
from explorer.formats.paddle.specs import JOBLIB, NAME_TABLE, PADDLE, PICKLE, TORCH_PICKLE
from explorer.formats.pickles.arrays import as_array, is_scalar
from explorer.formats.pickles.names import named
from explorer.formats.pickles.reader import Builders, Loaded, load
from explorer.formats.pytorch.legacy import FROM_BYTES, NestedStorages
from explorer.formats.pytorch.rebuild import BUILDERS

_AS_PADDLES = Remedy("from_layout", "paddle")
_SPLIT_TABLE = "UnpackBigParamInfor@@"
_DENSE_TENSOR = "paddle.framework.io_utils._reconstruct_dense_tensor_data"
_PADDLE_CALLS = {"builtins.tuple", _DENSE_TENSOR}
_ARRAY_IN_OWN_FILE = "joblib.numpy_pickle.NDArrayWrapper"
_PADDLE_NAME = re.compile(r"\.pd[a-z]+(\.gz)?$", re.IGNORECASE)
# Loaders stop at the pickle's end, so what Paddle's format cannot express can follow it.
TRAILER = b"\ncheckpoint-explorer "
_MAX_TRAILER_BYTES = 64 << 20


def read_pickle(file: File) -> Checkpoint:
    loaded, has_torch_tensors = _load(file)
    noted = _trailer(file, loaded.end)
    metadata = {key: value for key, value in (noted or {}).items() if type(value) is str}
    may_be_paddle = not (has_torch_tensors or loaded.by_joblib)
    is_paddle = may_be_paddle and _has_marks_of_paddle(file, loaded, metadata)

    arrays = _ArraysAsTensors(is_paddle)
    # The index of a distributed checkpoint has millions of objects, and no array.
    has_arrays = any("numpy" in name for name in loaded.names)
    root = clone(loaded.root, arrays.replacement) if has_arrays else loaded.root
    notes: tuple[str, ...] = ()
    if arrays.uint16 and (is_paddle or noted is not None):
        all_are_bfloat16 = noted is not None and noted.get("bfloat16") is True
        for tensor in _loaded_as_tensors(arrays.uint16, root, arrays.has_wrappers, all_are_bfloat16):
            tensor.dtype = tensor.storage.dtype = DTYPES["bfloat16"]
    elif arrays.uint16 and may_be_paddle:
        notes = (_doubt_of_uint16(file.path.name),)
    if isinstance(root, dict) and _SPLIT_TABLE in root:
        _join_split_parameters(root)

    unread = rest_after(file, loaded.end) if noted is None else ()
    if any(name.endswith(_ARRAY_IN_OWN_FILE) for name in loaded.names):
        reason = tr(
            "joblib 0.9 and earlier keep each array in a .npy file beside the pickle. Open those files."
        )
        unread += (Unread(tr("its arrays"), reason),)
    format = _format(is_paddle, has_torch_tensors, loaded.by_joblib)
    return replace(Checkpoint.of(file, format, root, metadata, loaded.names), notes=notes, unread=unread)


def _load(file: File) -> tuple[Loaded, bool]:
    """The pickle, and whether it has torch tensors."""
    # For each call of eval: whether it is the one harmless form that Paddle itself writes.
    evaluations: list[bool] = []

    def note_evaluation(*args: Any) -> Any:
        call = Record(named("builtins", "eval"), args)
        evaluations.append(_unwrapped(call)[0] is not call)
        return NotImplemented

    storages = NestedStorages()
    builders: Builders = {**BUILDERS, FROM_BYTES: storages, "builtins.eval": note_evaluation}
    loaded = load(file, 0, builders)
    names = storages.names(loaded.names)
    if evaluations and all(evaluations):
        names = names - {"builtins.eval"} | {_DENSE_TENSOR}
    return loaded._replace(names=names), storages.used


def _trailer(file: File, end: int) -> dict[str, Any] | None:
    """What our writer noted after the pickle, or None if it wrote nothing there."""
    start = min(file.size, end + len(TRAILER))
    if file.read(end, start - end) != TRAILER:
        return None
    noted = json.loads(file.read(start, min(file.size - start, _MAX_TRAILER_BYTES)) or "{}")
    return dict(noted.items())


def _has_marks_of_paddle(file: File, loaded: Loaded, metadata: dict[str, str]) -> bool:
    return (
        (isinstance(loaded.root, dict) and NAME_TABLE in loaded.root)
        or bool(loaded.names & _PADDLE_CALLS)
        or metadata.get("format") == "paddle"
        # A dict of bare arrays carries no mark; then only its name says who will load it.
        or _PADDLE_NAME.search(file.path.name) is not None
    )


def _format(is_paddle: bool, has_torch_tensors: bool, by_joblib: bool) -> Format:
    if is_paddle:
        return PADDLE.identity
    plain = TORCH_PICKLE if has_torch_tensors else PICKLE
    return JOBLIB.identity._replace(framework=plain.framework) if by_joblib else plain.identity


class _ArraysAsTensors:
    """Gives the tensor for each array of a tree, and notes what tells whether uint16 means bfloat16."""

    def __init__(self, is_paddle: bool) -> None:
        self._is_paddle = is_paddle
        self.uint16: list[StoredTensor] = []
        self.has_wrappers = False

    def replacement(self, value: Any) -> Any:
        if nested_file(value):  # its own reader has dealt with its arrays
            return value
        is_call_of_object = type(value) is Record and type(value.maker) is Record
        if is_call_of_object and as_array(_unwrapped(value.maker)[0]) is not None:
            raise ValueError(tr("it calls an array as if that were a function"))
        if self._is_paddle and type(value) is tuple and len(value) == 2:
            # A wrapper becomes a plain pair when it is loaded and saved again.
            value = Record(named("builtins", "tuple"), (value,))
        array, name = _unwrapped(value)
        tensor = None if is_scalar(array) else as_array(array)
        if tensor is None:
            return None
        if tensor.dtype.name == "uint16":
            self.uint16.append(tensor)
        self.has_wrappers |= name is not None
        if array is not value:
            tensor.traits = tensor.traits._replace(origin=value, paddle_name=name)
        return tensor


def _loaded_as_tensors(
    arrays: list[StoredTensor], root: Any, has_wrappers: bool, all_are_bfloat16: bool
) -> list[StoredTensor]:
    """Those of the uint16 arrays that Paddle makes tensors of, which is what makes them bfloat16."""
    if isinstance(root, dict) and isinstance(table := root.get(NAME_TABLE), dict):
        # A slice of a split parameter goes by its parameter's name.
        listed = {id(value) for key, value in root.items() if str(key).partition("@@.")[0] in table}
        return [
            array for array in arrays if all_are_bfloat16 or id(array) in listed or array.traits.paddle_name
        ]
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
            raise ValueError(tr("the slices of {key} do not fill its shape", key=key))
        source = Chain([part.storage.source for part in parts])
        root[key] = StoredTensor.over(source, parts[0].dtype, shape).checked()
