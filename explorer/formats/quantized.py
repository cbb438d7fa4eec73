"""Finds quantized tensors that are saved as plain ones: codes under one key, their scales under others."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import prod
from typing import Any, NamedTuple

from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.objects import fields_of
from explorer.core.tensor import Encoded, Tensor
from explorer.core.tree import join

# What goes with the codes of a layer, by the last part of its name.
_SCALE = (
    r"_?((weight|input|output|act|quant|w|[kv])_)?(global_)?(scale|scales|scaler)(_inv|_2|_ub|_weight|_input)?"
    r"|(weight_|input_)?zero(s|_point)?|qzeros|g_idx|weight_g_idx|weight_shape|weight_format|SCB|biases"
    r"|(absmax|qmap)\d?|(new_)?max\d|_shift"
)
# Names that only codes go by. Under any other name, codes are known by their narrow type.
_CODES = r"qweight|quant_weight|weight_packed|W_q|_?weight_qdata|codes|state[12]"
_FOUR_BIT_MARK = ".quant_state.bitsandbytes__"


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
    leaf = key.rpartition(".")[2]
    is_integer = tensor.dtype.name.startswith(("int", "uint"))
    return (
        is_integer and tensor.dtype.size <= 4 and (leaf == "weight" or re.fullmatch(_CODES, leaf) is not None)
    )


def quantized_in(tensors: Mapping[str, Tensor]) -> list[Quantized]:
    narrow = [key for key, one in tensors.items() if one.dtype.size == 1 or one.dtype.kind != "float"]
    narrow = [key for key in narrow if _is_narrow(key, tensors[key])]
    if not narrow:
        return []
    modules: dict[str, list[str]] = defaultdict(list)
    for key in tensors:
        modules[key.partition(_FOUR_BIT_MARK)[0] if _FOUR_BIT_MARK in key else _module(key)].append(key)
    packed = [key.partition(_FOUR_BIT_MARK)[0] for key in narrow if _FOUR_BIT_MARK in key]
    found = [
        Quantized(key, "bitsandbytes 4-bit", tuple(modules[key]), 2 * tensors[key].nbytes)
        for key in packed
        if key in tensors
    ]
    taken = {key for one in found for key in (one.key, *one.scale_keys)}
    for key in narrow:
        if key not in taken and (scales := tuple(_scales_of(key, modules, tensors))):
            found.append(Quantized(key, _scheme(tensors[key]), scales, _count(key, scales, tensors)))
    scale_keys = {key for one in found for key in one.scale_keys}
    return [one for one in found if one.key not in scale_keys]


def _module(key: str) -> str:
    return key.rpartition(".")[0]


def _scales_of(key: str, modules: dict[str, list[str]], tensors: Mapping[str, Tensor]) -> Iterator[str]:
    leaf = key.rpartition(".")[2]
    is_layers_weight = leaf in ("weight", "_data") or re.fullmatch(_CODES, leaf) is not None
    stem = key.removesuffix("_blocks")
    for other in (*modules[_module(key)], *modules.get(key, ())):
        if other == key:
            continue
        # As weight_scale follows weight, or up_proj_scales follows up_proj_blocks.
        follows = other.startswith(stem) and re.fullmatch(_SCALE, other[len(stem) + 1 :])
        if follows or (is_layers_weight and re.fullmatch(_SCALE, other.rpartition(".")[2])):
            yield other


def _scheme(codes: Tensor) -> str:
    """Not translated: like the name of a dtype, it is a fixed word in JSON."""
    return f"scaled {codes.dtype.name}" if codes.dtype.size == 1 else f"packed in {codes.dtype.name}"


def _count(key: str, scales: tuple[str, ...], tensors: Mapping[str, Tensor]) -> int | None:
    codes, beside = tensors[key], {name.rpartition(".")[2]: tensors[name].shape for name in scales}
    if codes.dtype.name == "int8" or codes.dtype.name.startswith("float8"):
        return codes.numel
    if key.endswith("_blocks"):  # MXFP4
        return 2 * codes.numel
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
def quantized(checkpoint: Checkpoint) -> list[QuantizedCodes]:
    """Weights and optimizer state alike."""
    if all(tensor.dtype.size > 1 and tensor.dtype.kind == "float" for _, tensor in checkpoint.tensors):
        return []
    found = []
    for path, mapping in checkpoint.index.mappings:
        fields: dict[Any, Any] = fields_of(mapping) or {}
        tensors = {key: one for key, one in fields.items() if isinstance(one, Tensor) and type(key) is str}
        found += [
            QuantizedCodes(
                join(path, one.key),
                one.scheme,
                tensors[one.key],
                {join(path, key): tensors[key] for key in one.scale_keys},
            )
            for one in quantized_in(tensors)
        ]
    return found


def mark_codes(checkpoint: Checkpoint) -> None:
    """From here on the tensors themselves say that they are no numbers, wherever an edit takes them."""
    for one in quantized(checkpoint):
        one.codes.dtype = one.codes.dtype.as_codes()
