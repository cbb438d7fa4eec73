"""Finds quantized tensors that are saved as plain ones: codes under one key, their scales under others."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.dequantized import Dequantized
from explorer.core.objects import fields_of
from explorer.core.speed import paused_gc
from explorer.core.tensor import Encoded, Tensor
from explorer.core.tree import clone, join

# What goes with the codes of a layer, by the last part of its name.
_SCALE = (
    r"_?((weight|input|output|act|activation|quant|w|[kv])_)?(global_)?"
    r"(scale|scales|scaler)(_inv|_2|_ub|_weight|_input)?"
    r"|(weight_|input_)?zero(s|_point)?|qzeros|g_idx|weight_g_idx|weight_shape|weight_format|SCB|biases"
    r"|(absmax|qmap)\d?|(new_)?max\d|_shift|comfy_quant"
)
# Names that only codes go by. Under any other name, codes are known by their narrow type.
_CODES = r"qweight|quant_weight|weight_packed|W_q|_?weight_qdata|codes|state[12]"
FOUR_BIT_MARK = ".quant_state.bitsandbytes__"


class Quantized(NamedTuple):
    key: str
    scheme: str
    scale_keys: tuple[str, ...]
    # How many values the codes stand for, where the file shows that.
    values: int | None


def _is_narrow(key: str, tensor: Tensor) -> bool:
    if isinstance(tensor, Encoded) or tensor.dtype.name == "bool" or not tensor.shape:
        return False
    if tensor.dtype.size == 1:
        return True
    leaf = split_key(key)[1]
    is_integer = tensor.dtype.name.startswith(("int", "uint"))
    return (
        is_integer and tensor.dtype.size <= 4 and (leaf == "weight" or re.fullmatch(_CODES, leaf) is not None)
    )


def quantized_in(tensors: Mapping[str, Tensor]) -> list[Quantized]:
    """Whether they are still codes or have been decoded."""
    decoded = {key: one for key, one in tensors.items() if isinstance(one, Dequantized)}
    if not decoded:
        return _codes_in(tensors)
    found = _codes_in({**tensors, **{key: one.codes for key, one in decoded.items()}})
    return [
        one._replace(scheme=values.form, values=values.numel) if (values := decoded.get(one.key)) else one
        for one in found
    ]


def quantized_among(fields: Mapping[Any, Any]) -> list[Quantized]:
    """For a dict of anything."""
    return quantized_in(
        {key: one for key, one in fields.items() if isinstance(one, Tensor) and type(key) is str}
    )


def _codes_in(tensors: Mapping[str, Tensor]) -> list[Quantized]:
    narrow = [key for key, one in tensors.items() if one.dtype.size == 1 or one.dtype.kind != "float"]
    narrow = [key for key in narrow if _is_narrow(key, tensors[key])]
    if not narrow:
        return []
    modules: dict[str, list[str]] = defaultdict(list)
    for key in tensors:
        owner, mark, _ = key.partition(FOUR_BIT_MARK)
        modules[f"{owner}." if mark else split_key(key)[0]].append(key)
    packed = dict.fromkeys(key.partition(FOUR_BIT_MARK)[0] for key in tensors if FOUR_BIT_MARK in key)
    found = [
        Quantized(key, "bitsandbytes 4-bit", tuple(modules[f"{key}."]), 2 * tensors[key].nbytes)
        for key in packed
        if key in tensors
    ]
    taken = {key for one in found for key in (one.key, *one.scale_keys)}
    for key in narrow:
        if key not in taken and (scales := tuple(_scales_of(key, modules, tensors))):
            found.append(Quantized(key, _scheme(tensors[key]), scales, _count(key, scales, tensors)))
    scale_keys = {key for one in found for key in one.scale_keys}
    return [one for one in found if one.key not in scale_keys]


def split_key(key: str) -> tuple[str, str]:
    """What it shares with its layer's other keys, and its last part. A flat file has paths for keys."""
    start = max(key.rfind("."), key.rfind("/")) + 1
    return key[:start], key[start:]


def _scales_of(key: str, modules: dict[str, list[str]], tensors: Mapping[str, Tensor]) -> Iterator[str]:
    module, leaf = split_key(key)
    is_layers_weight = leaf in ("weight", "_data") or re.fullmatch(_CODES, leaf) is not None
    stem = key.removesuffix("_blocks")
    for other in (*modules[module], *modules.get(f"{key}.", ())):
        # An optimizer's two moments share a dict, and are numbered like their scales.
        if other == key or (leaf in ("state1", "state2") and other[-1] != leaf[-1]):
            continue
        # As weight_scale follows weight, or up_proj_scales follows up_proj_blocks.
        follows = other.startswith(stem) and _is_scale(other[len(stem) + 1 :])
        if follows or (is_layers_weight and _is_scale(split_key(other)[1])):
            yield other


@lru_cache(maxsize=256)
def _is_scale(name: str) -> bool:
    """A model of many experts has a few such names a hundred thousand times."""
    return re.fullmatch(_SCALE, name) is not None


def _scheme(codes: Tensor) -> str:
    """Not translated: like the name of a dtype, it is a fixed word in JSON."""
    return f"scaled {codes.dtype.name}" if codes.dtype.size == 1 else f"packed in {codes.dtype.name}"


def _count(key: str, scales: tuple[str, ...], tensors: Mapping[str, Tensor]) -> int | None:
    codes = tensors[key]
    if codes.dtype.name == "int8" or codes.dtype.name.startswith("float8"):
        return codes.numel
    if key.endswith("_blocks"):  # MXFP4
        return 2 * codes.numel
    beside = {split_key(name)[1]: tensors[name].shape for name in scales}
    if "qzeros" in beside and len(beside.get("scales", ())) == 2:
        # GPTQ packs along the inputs, and AWQ along the outputs.
        outputs = beside["scales"][1]
        if "g_idx" in beside:
            return prod(beside["g_idx"]) * outputs
        return codes.shape[0] * outputs if codes.shape[-1] != outputs else None
    return None


class QuantizedCodes(NamedTuple):
    path: str
    scheme: str
    codes: Tensor
    # By path.
    scales: dict[str, Tensor]


@per_checkpoint
def codes_by_dict(checkpoint: Checkpoint) -> list[tuple[str, dict[Any, Any], list[Quantized]]]:
    """Each dict that has codes which are not decoded: its path, its fields, and those codes."""
    # Most files have only floats, and decoded codes read as such.
    if all(tensor.dtype.size > 1 and tensor.dtype.kind == "float" for _, tensor in checkpoint.tensors):
        return []
    found = []
    for path, mapping in checkpoint.index.mappings:
        fields = fields_of(mapping) or {}
        if coded := [one for one in quantized_among(fields) if not isinstance(fields[one.key], Dequantized)]:
            found.append((path, fields, coded))
    return found


@per_checkpoint
def quantized(checkpoint: Checkpoint) -> list[QuantizedCodes]:
    """The weights and optimizer state that are in the tree as codes, and not as a Dequantized."""
    return [
        QuantizedCodes(
            join(path, one.key),
            one.scheme,
            fields[one.key],
            {join(path, key): fields[key] for key in one.scale_keys},
        )
        for path, fields, coded in codes_by_dict(checkpoint)
        for one in coded
    ]


def mark_codes(checkpoint: Checkpoint) -> None:
    """From here on the tensors themselves say that they are no numbers, wherever an edit takes them."""
    for _, fields, coded in codes_by_dict(checkpoint):
        for one in coded:
            fields[one.key].dtype = fields[one.key].dtype.as_codes()


def with_values(checkpoint: Checkpoint) -> Checkpoint:
    """What a file opens as: its codes are decoded where the rule is settled, and marked as codes anyway."""
    if not codes_by_dict(checkpoint):
        return checkpoint
    from explorer.formats.quantized.trees import decoded

    mark_codes(checkpoint)
    with paused_gc():
        return decoded(checkpoint)


@per_checkpoint
def dequantized(checkpoint: Checkpoint) -> dict[str, Dequantized]:
    """By path."""
    return {path: tensor for path, tensor in checkpoint.tensors if isinstance(tensor, Dequantized)}


def as_stored(checkpoint: Checkpoint, but: Callable[[Dequantized], bool] = lambda _: False) -> Checkpoint:
    """With the codes back in the place of their values, as a writer needs it."""

    def stored(value: Any) -> Any:
        return value.stored if isinstance(value, Dequantized) and not but(value) else None

    return checkpoint.with_root(clone(checkpoint.root, stored)) if dequantized(checkpoint) else checkpoint


@per_checkpoint
def stored_root(checkpoint: Checkpoint) -> Any:
    """The same object each time, so that a planned file can be traced to its checkpoint."""
    return as_stored(checkpoint).root
