"""Puts values in the place of a tree's codes, and takes them out again."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import replace
from functools import cache, partial
from typing import Any

from explorer.core import progress, tree
from explorer.core.checkpoint import Checkpoint, Scatter
from explorer.core.dequantized import Dequantized
from explorer.core.errors import Unreadable
from explorer.core.objects import Record, fields_of
from explorer.core.shapes import Shape
from explorer.core.urls import Url
from explorer.formats.json_files import fields_in_json
from explorer.formats.quantized import Quantized, codes_by_dict, quantized_among, split_key
from explorer.formats.quantized.blockwise import Misfit, of_bitsandbytes, of_torchao
from explorer.formats.quantized.float8 import of_float8
from explorer.storage.locations import has_file, is_folder

# What only a float8 model has, apart from its layers: ComfyUI's mark, and the scales of attention's cache.
_OF_FLOAT8_MODEL = re.compile(r"(^|\.)scaled_fp8$|(attn|attention)\.(q|k|v|kv|prob)_(scale|zero_point)$")
# The metadata in which ComfyUI lists its quantized layers.
_COMFY_KEY = "_quantization_metadata"
_REQUESTS_AT_ONCE = 16


def decoded(checkpoint: Checkpoint) -> Checkpoint:
    """With a Dequantized for all codes whose rule the files settle."""
    if checkpoint.parts:
        parts = {name: decoded(part) for name, part in checkpoint.parts.items()}
        root = checkpoint.root | {name: part.root for name, part in parts.items() if name in checkpoint.root}
        if all(parts[name] is part for name, part in checkpoint.parts.items()):
            return checkpoint
    else:
        parts, root = {}, _decoded_root(checkpoint)
        if root is None:
            return checkpoint
    scatter = partial(_scatter_codes, checkpoint.scatter) if checkpoint.scatter else None
    return replace(checkpoint, root=root, parts=parts, scatter=scatter)


def _decoded_root(checkpoint: Checkpoint) -> Any:
    if not codes_by_dict(checkpoint):
        return None
    root = tree.clone(checkpoint.root, _torchao_values)
    configured = cache(partial(_configured_tile, checkpoint))
    copies = dict(_dicts(tree.index(root)))
    for path, _, found in codes_by_dict(checkpoint):
        # torchao's records have given way to their values.
        if fields := copies.get(path):
            values = of_float8(found, fields, configured, _COMFY_KEY in checkpoint.metadata)
            rest = [one for one in found if one.key not in values]
            fields.update(values | _of_bitsandbytes(rest, fields, isinstance(checkpoint.path, Url)))
    return root


def _of_bitsandbytes(
    found: list[Quantized], fields: dict[Any, Any], is_remote: bool
) -> dict[str, Dequantized]:
    def values_of(one: Quantized) -> Dequantized | None:
        progress.check()
        with suppress(Misfit):
            return of_bitsandbytes(one, fields)
        return None

    if is_remote:
        # Each 4-bit weight has its shape in a few bytes of its own, far from the next one's.
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            asked = [pool.submit(copy_context().run, values_of, one) for one in found]
            try:
                made = [one.result() for one in asked]
            finally:
                pool.shutdown(cancel_futures=True)
    else:
        made = list(map(values_of, found))
    return {one.key: values for one, values in zip(found, made, strict=True) if values}


def _dicts(index: tree.Index) -> Iterator[tuple[str, dict[Any, Any]]]:
    return ((path, fields_of(mapping) or {}) for path, mapping in index.mappings)


def _torchao_values(value: Any) -> Dequantized | None:
    with suppress(Misfit):
        return of_torchao(value) if type(value) is Record else None
    return None


def _configured_tile(checkpoint: Checkpoint) -> Shape | None:
    path = (checkpoint.path if is_folder(checkpoint.path) else checkpoint.path.parent) / "config.json"
    try:
        settings = fields_in_json(path) if has_file(path) else {}
    except (Unreadable, OSError):
        return None
    match settings:
        case {"quantization_config": {"weight_block_size": [int(rows), int(columns)]}}:
            tiles = {(rows, columns)}
        case {"quantization_config": {"config_groups": dict(groups)}}:
            tiles = set(filter(None, map(_compressed_tensors_tile, groups.values())))
        case _:
            return None
    return tiles.pop() if len(tiles) == 1 and min(min(tiles)) > 0 else None


def _compressed_tensors_tile(group: Any) -> tuple[int, int] | None:
    match group:
        case {"weights": {"block_structure": [int(rows), int(columns)]}}:
            return rows, columns
        case {"weights": {"group_size": int(columns)}}:
            return 1, columns
    return None


def _scatter_codes(scatter: Scatter, root: Any) -> Any:
    """The reader compares the edited tree with the one that it made."""
    return scatter(tree.clone(root, lambda value: value.stored if isinstance(value, Dequantized) else None))


def misfits(checkpoint: Checkpoint) -> Iterator[tuple[str, str]]:
    """The path of all codes that their own library could not decode either, with the reason."""
    for path, fields in _dicts(checkpoint.index):
        coded = [one for one in quantized_among(fields) if not isinstance(fields[one.key], Dequantized)]
        rules = {one.key: partial(of_bitsandbytes, one, fields) for one in coded}
        rules |= {key: partial(of_torchao, value) for key, value in fields.items() if type(value) is Record}
        for key, rule in rules.items():
            try:
                rule()
            except Misfit as misfit:
                yield tree.join(path, key), str(misfit)


def as_unquantized(checkpoint: Checkpoint) -> Checkpoint:
    """Without all that only the quantized model or optimizer has, for the tensors that are decoded."""
    root = tree.clone(checkpoint.root)
    for fields, one in _decoded_entries(root):
        _remove(fields, [*one.scale_keys, f"{split_key(one.key)[0]}weight_format"])
    for _, fields in _dicts(tree.index(root)):
        if any(isinstance(one, Dequantized) and "float8" in one.form for one in fields.values()):
            _remove(fields, [key for key in fields if type(key) is str and _OF_FLOAT8_MODEL.search(key)])
    metadata = {key: value for key, value in checkpoint.metadata.items() if key != _COMFY_KEY}
    return replace(checkpoint.with_root(root), metadata=metadata)


def without_scales(checkpoint: Checkpoint) -> Checkpoint:
    """Without the tensors that its values account for. The scales of activations are not among those."""
    root = tree.clone(checkpoint.root)
    for fields, one in _decoded_entries(root):
        _remove(fields, [key for key in one.scale_keys if fields.get(key) in fields[one.key].scales])
    return checkpoint.with_root(root)


def _decoded_entries(root: Any) -> Iterator[tuple[dict[Any, Any], Quantized]]:
    for _, fields in _dicts(tree.index(root)):
        yield from (
            (fields, one) for one in quantized_among(fields) if isinstance(fields[one.key], Dequantized)
        )


def _remove(fields: dict[Any, Any], keys: list[str]) -> None:
    for key in keys:
        fields.pop(key, None)
