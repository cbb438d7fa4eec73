"""How bitsandbytes and torchao store codes. A rule gives None where the file is not of its kind."""

import json
from collections.abc import Mapping
from math import prod
from typing import Any

from explorer.core.dequantized import Dequantized
from explorer.core.dtypes import DTYPES
from explorer.core.errors import SourceChanged, Unreadable
from explorer.core.messages import tr
from explorer.core.objects import Global, Record
from explorer.core.shapes import Shape, is_shape
from explorer.core.tensor import Encoded, StoredTensor, Tensor
from explorer.formats.quantized import FOUR_BIT_MARK, Quantized, split_key
from explorer.formats.quantized.decoding import FLOAT32, Blockwise, Tiled
from explorer.formats.values import number

_MAX_SETTINGS_BYTES = 1 << 16
_FOUR_BIT_TYPES = ("nf4", "fp4")
_VALUE_DTYPES = ("float32", "float16", "bfloat16")
# bitsandbytes multiplies by this, which rounds otherwise than dividing by 127.
_INT8_FACTOR = 7.874015718698502e-3
# The file does not say which; the second is from before bitsandbytes 0.44.
_STATE_BLOCKS = (256, 2048)
# Not translated: fixed words, for JSON. Each with how many codes its table has.
_TORCHAO = {
    "OptimState8bit": ("torchao 8-bit", 256),
    "OptimState4bit": ("torchao 4-bit", 16),
    "OptimStateFp8": ("torchao float8", None),
}
_Fields = Mapping[Any, Any]


class Misfit(Exception):
    """The codes are of a known kind, but what goes with them is missing or does not fit."""


def of_bitsandbytes(one: Quantized, fields: _Fields) -> Dequantized | None:
    if settings := [key for key in one.scale_keys if FOUR_BIT_MARK in key]:
        return _four_bit(one.key, settings[0], fields)
    module, leaf = split_key(one.key)
    if leaf == "weight" and f"{module}SCB" in one.scale_keys:
        return _int8(module, fields)
    return _state(module, leaf, fields) if leaf in ("state1", "state2") else None


def _part(fields: _Fields, key: str, count: int, dtype: str | None = None) -> Tensor:
    """A vector of `count` floats, or elements of `dtype`."""
    found = fields.get(key)
    if not isinstance(found, Tensor) or isinstance(found, Encoded):
        raise Misfit(tr("{key} is missing.", key=key))
    is_of_type = found.dtype.name == dtype if dtype else found.dtype.kind == "float"
    if found.shape != (count,) or not is_of_type:
        raise Misfit(
            tr(
                "{key} is {found}, but should be {wanted}.",
                key=key,
                found=f"{found.dtype.name} {list(found.shape)}",
                wanted=f"{dtype or FLOAT32.name} {[count]}",
            )
        )
    return found


def _blocks(elements: int, block: int) -> int:
    return -(-elements // block)


def _in_blocks(block: int) -> str:
    return tr("blocks of {block:,}", block=block)


def _four_bit(key: str, settings_key: str, fields: _Fields) -> Dequantized | None:
    if settings_key.partition(FOUR_BIT_MARK)[2] not in _FOUR_BIT_TYPES:
        return None
    codes, settings = fields[key], _settings(settings_key, fields[settings_key])
    shape, block = tuple(settings["shape"]), settings["blocksize"]
    if codes.nbytes != _blocks(prod(shape), 2) or not codes.shape:
        raise Misfit(
            tr("Its {size:,} bytes do not fit the shape {shape}.", size=codes.nbytes, shape=list(shape))
        )
    table, count = _part(fields, f"{key}.quant_map", 16), _blocks(prod(shape), block)
    if "nested_offset" in settings or f"{key}.nested_absmax" in fields:
        scales: Tensor = _nested_scales(key, count, settings, fields)
        stored, details = scales.parts, tr("blocks of {block:,}, double quantization", block=block)
    else:
        scales = _part(fields, f"{key}.absmax", count)
        stored, details = (scales,), _in_blocks(block)
    form, dtype = f"bitsandbytes {settings['quant_type']}", DTYPES[settings["dtype"]]
    made = Blockwise(form, details, dtype, shape, codes, *stored, table, fields[settings_key])
    return made.with_rule(table, scales, block)


def _settings(key: str, tensor: Tensor) -> dict[str, Any]:
    """They are JSON, saved as a tensor of bytes."""
    try:
        is_short = tensor.nbytes <= _MAX_SETTINGS_BYTES
        settings: Any = json.loads(b"".join(map(bytes, tensor.chunks()))) if is_short else None
    except SourceChanged:
        raise
    except (ValueError, RecursionError, Unreadable):
        settings = None
    match settings:
        case {"shape": list(shape), "blocksize": block, "dtype": dtype, "quant_type": kind} if (
            _is_filled_shape(shape)
            and _is_count(block)
            and dtype in _VALUE_DTYPES
            and kind in _FOUR_BIT_TYPES
        ):
            return dict(settings)
    raise Misfit(tr("The settings in {key} are damaged.", key=key))


def _is_count(value: object) -> bool:
    return type(value) is int and value > 0


def _is_filled_shape(shape: Shape | list[Any]) -> bool:
    return is_shape(shape) and 0 not in shape


def _nested_scales(key: str, count: int, settings: _Fields, fields: _Fields) -> Dequantized:
    block, offset = settings.get("nested_blocksize", 0), number(settings.get("nested_offset"))
    if not _is_count(block) or offset is None or settings.get("nested_dtype") != FLOAT32.name:
        raise Misfit(tr("The settings of its double quantization are damaged."))
    codes = _part(fields, f"{key}.absmax", count, "uint8")
    scales = _part(fields, f"{key}.nested_absmax", _blocks(count, block))
    table = _part(fields, f"{key}.nested_quant_map", 256)
    return Blockwise("", "", FLOAT32, (count,), codes, scales, table).with_rule(table, scales, block, offset)


def _int8(module: str, fields: _Fields) -> Dequantized | None:
    codes, order = fields[f"{module}weight"], fields.get(f"{module}weight_format", 0)
    # Old versions saved the codes in an order that suited the GPU.
    if codes.dtype.name != "int8" or len(codes.shape) != 2 or (order != "row" and number(order) != 0):
        return None
    parts = [_part(fields, f"{module}SCB", codes.shape[0]), *([order] if isinstance(order, Tensor) else [])]
    made = Tiled("bitsandbytes int8", tr("a scale for each row"), FLOAT32, codes.shape, codes, *parts)
    return made.with_rule((1, codes.shape[1]), _INT8_FACTOR)


def _state(module: str, leaf: str, fields: _Fields) -> Dequantized | None:
    codes, scales_key = fields[module + leaf], f"{module}absmax{leaf[-1]}"
    scales = fields.get(scales_key)
    # The kernels go by the order in memory, and AdEMAMix stacks two moments with their scales.
    is_reordered = isinstance(codes, StoredTensor) and not codes.contiguous
    is_stacked = isinstance(scales, Tensor) and len(scales.shape) == 2
    if codes.dtype.name != "uint8" or is_reordered or is_stacked or f"{module}max{leaf[-1]}" in fields:
        return None
    count = scales.numel if isinstance(scales, Tensor) else None
    block = next((size for size in _STATE_BLOCKS if _blocks(codes.numel, size) == count), _STATE_BLOCKS[0])
    scales = _part(fields, scales_key, _blocks(codes.numel, block))
    table = _part(fields, f"{module}qmap{leaf[-1]}", 256)
    made = Blockwise("bitsandbytes 8-bit", _in_blocks(block), FLOAT32, codes.shape, codes, scales, table)
    made.is_state = True
    return made.with_rule(table, scales, block)


def of_torchao(record: Record) -> Dequantized | None:
    """A moment is a subclass of Tensor, with its codes and scales as attributes."""
    match record.args:
        case (_, Global(module=module, name=name), (_, _, tuple(shape), *_), dict(fields)) if (
            module.startswith("torchao.") and name in _TORCHAO and _is_filled_shape(shape)
        ):
            pass
        case _:
            return None
    (form, entries), elements = _TORCHAO[name], prod(shape)
    codes, scales = fields.get("codes"), fields.get("scale")
    if not isinstance(codes, StoredTensor) or not isinstance(scales, StoredTensor) or not codes.shape:
        return None
    is_of_type = codes.dtype.name == "uint8" if entries else codes.dtype.name.startswith("float8")
    fits = (
        codes.numel * (2 if entries == 16 else 1) == elements and scales.numel and not elements % scales.numel
    )
    if not is_of_type or not fits:
        raise Misfit(tr("Its codes and scales do not fit the shape {shape}.", shape=list(shape)))
    table, block = _part(fields, "qmap", entries) if entries else None, elements // scales.numel
    parts = [codes, _part(fields, "scale", scales.numel), *filter(None, [table])]
    made = Blockwise(form, _in_blocks(block), FLOAT32, shape, *parts)
    made.is_state, made.record = True, record
    return made.with_rule(table, scales, block)
