"""PaddleNLP's safetensors files, which it writes through NumPy: tagged "np", and with bfloat16 as uint16."""

from dataclasses import replace
from typing import Any

from explorer.core.checkpoint import Checkpoint, Scatter
from explorer.core.derived import Derived
from explorer.core.dtypes import DTYPES
from explorer.core.errors import Unreadable
from explorer.core.paths import Location
from explorer.core.shapes import Array, Box
from explorer.core.source import ByteSource
from explorer.core.tensor import StoredTensor, Tensor
from explorer.formats.folders.paddle import nlp_files
from explorer.formats.folders.trainer_files import MODEL_CONFIG
from explorer.formats.json_files import fields_in_json
from explorer.storage.locations import has_file

_BITS, _BFLOAT16 = DTYPES["uint16"], DTYPES["bfloat16"]
_OWN_FILES = (nlp_files.SCHEDULER, nlp_files.UNIFIED_OPTIMIZER, nlp_files.UNIFIED_ADAPTER)
VERSION_KEYS = {"paddlenlp_version", "paddleformers_version"}


def as_its_folder_shows(tagged: Checkpoint) -> Checkpoint:
    """MindSpore's libraries use the same tag for torch's layout, so the files beside it must settle that."""
    return as_paddles(tagged) if _is_paddlenlps(tagged.path.parent) else tagged


def _is_paddlenlps(folder: Location) -> bool:
    try:
        if any(has_file(folder / name) for name in _OWN_FILES):
            return True
        if has_file(folder / nlp_files.ARGUMENTS):
            return nlp_files.is_pickled_by_paddle(folder / nlp_files.ARGUMENTS)
        return not VERSION_KEYS.isdisjoint(fields_in_json(folder / MODEL_CONFIG))
    except (OSError, Unreadable):
        return False


def as_paddles(tagged: Checkpoint) -> Checkpoint:
    """For a file, or an index of files, that was just opened."""
    if tagged.format.framework:
        return tagged
    has_real_bfloat16 = any(tensor.dtype is _BFLOAT16 for _, tensor in tagged.tensors)
    for _, tensor in tagged.tensors:
        if isinstance(tensor, StoredTensor) and tensor.dtype is _BITS:
            tensor.dtype = tensor.storage.dtype = _BFLOAT16
    scatter = tagged.scatter
    if scatter and not has_real_bfloat16:
        scatter = writing_bits(scatter)
    return replace(tagged, format=tagged.format._replace(framework="paddle"), scatter=scatter)


def writing_bits(scatter: Scatter) -> Scatter:
    def with_bits(root: Any) -> dict[Location, Checkpoint | ByteSource]:
        return {
            path: replace(file, root=as_bits(file.root)) if isinstance(file, Checkpoint) else file
            for path, file in scatter(root).items()
        }

    return with_bits


def as_bits(weights: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _Bits(value) if isinstance(value, Tensor) and value.dtype is _BFLOAT16 else value
        for key, value in weights.items()
    }


class _Bits(Derived):
    __slots__ = ()

    def __init__(self, tensor: Tensor) -> None:
        super().__init__("", [tensor], dtype=_BITS)

    def read(self, box: Box) -> Array:
        return self.inputs[0].read(box).view("u2")
