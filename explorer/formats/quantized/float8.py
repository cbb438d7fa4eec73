"""Scaled float8 weights: one scale in all, one for each row, or one for each tile."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from explorer.core import text
from explorer.core.dequantized import Dequantized
from explorer.core.messages import tr
from explorer.core.shapes import Shape
from explorer.core.tensor import Encoded, Tensor
from explorer.formats.quantized import Quantized, split_key
from explorer.formats.quantized.decoding import FLOAT32, Tiled

# These are for a layer's activations, and its weight's values do not depend on them.
_OF_ACTIVATIONS = re.compile(
    r"(input|output|act|activation|[kv])_(scale|zero_point)(_inv|_ub)?$|scale_input$"
)
_EXPONENTS = ("float8_e8m0fnu", "uint8")
# The side of a tile where a config names none.
_USUAL_SIDE = 128


def of_float8(
    found: list[Quantized], fields: Mapping[Any, Any], configured: Callable[[], Shape | None], is_comfy: bool
) -> dict[str, Dequantized]:
    """Those of one model whose rule is settled. `configured` gives the tile that its config names."""
    pairs = {one.key: pair for one in found if (pair := _codes_and_scales(one, fields))}
    cuts = {key: (codes.shape, _grid(codes, scales)) for key, (codes, scales) in pairs.items()}
    sides = {cut: _possible_sides(*cut) for cut in set(cuts.values())}
    # A model has one size of tile, so a weight that leaves no doubt speaks for the others.
    seen = {side for own in sides.values() for axis in own if axis and len(axis) == 1 for side in axis}
    tiled = {cut for cut, own in sides.items() if any(axis is not None for axis in own)}
    named = configured() if tiled else None
    tiles = {cut: tile for cut, own in sides.items() if (tile := _tile(*cut, own, named, seen))}
    details = {cut: _in_words(*cut, tile) for cut, tile in tiles.items()}
    decoded: dict[str, Dequantized] = {}
    for key, cut in cuts.items():
        # ComfyUI reorders the scales of tiles, and keeps their shape.
        is_reordered = cut in tiled and (is_comfy or f"{split_key(key)[0]}comfy_quant" in fields)
        if cut in tiles and not is_reordered:
            codes, scales = pairs[key]
            made = Tiled(f"scaled {codes.dtype.name}", details[cut], FLOAT32, codes.shape, codes, scales)
            decoded[key] = made.with_rule(tiles[cut])
    return decoded


def _codes_and_scales(one: Quantized, fields: Mapping[Any, Any]) -> tuple[Tensor, Tensor] | None:
    """None if there is more to the rule, such as a zero point or a second scale."""
    codes, (module, leaf) = fields[one.key], split_key(one.key)
    keys = [
        key for key in one.scale_keys if not _OF_ACTIVATIONS.search(key) and key != f"{module}comfy_quant"
    ]
    if not codes.dtype.name.startswith(("float8_e4", "float8_e5")) or len(keys) != 1 or not codes.numel:
        return None
    scales = fields[keys[0]]
    are_exponents = scales.dtype.name in _EXPONENTS
    names = [f"{one.key}_scale", f"{one.key}_scale_inv", f"{module}scale_{leaf}"]
    # Elsewhere a bare "scale" may be what the values were multiplied by.
    if keys[0] not in names and not (are_exponents and keys[0] == f"{module}scale"):
        return None
    if isinstance(scales, Encoded) or not scales.numel or not (are_exponents or scales.dtype.kind == "float"):
        return None
    rank = len(scales.shape)
    if scales.numel == 1 or rank == len(codes.shape) or scales.shape == codes.shape[:rank]:
        return codes, scales
    return None


def _grid(codes: Tensor, scales: Tensor) -> Shape:
    """How many scales there are along each axis."""
    leading = scales.shape if scales.numel > 1 else ()
    return leading + (1,) * (len(codes.shape) - len(leading))


def _possible_sides(shape: Shape, grid: Shape) -> list[set[int] | None]:
    """For each axis that is cut into tiles: the side that divides it evenly, and the power of two."""
    sides: list[set[int] | None] = []
    for length, count in zip(shape, grid, strict=True):
        least = -(-length // count)
        tried = {1 << (least - 1).bit_length(), length if length % count else least}
        sides.append(None if count in (1, length) else {one for one in tried if -(-length // one) == count})
    return sides


def _tile(
    shape: Shape, grid: Shape, sides: list[set[int] | None], configured: Shape | None, seen: set[int]
) -> Shape | None:
    named = (None,) * len(shape) + (configured or ())
    tile = []
    for length, count, possible, side in zip(shape, grid, sides, named[-len(shape) :], strict=True):
        if possible is None:
            possible = {length // count}
        elif side:
            possible = {side} if -(-length // side) == count else set()
        elif len(possible) > 1:
            possible = possible & seen or possible & {_USUAL_SIDE}
        if len(possible) != 1:
            return None
        tile.append(min(possible))
    return tuple(tile)


def _in_words(shape: Shape, grid: Shape, tile: Shape) -> str:
    if tile == shape:
        return tr("one scale")
    if grid == (*shape[:-1], 1):
        return tr("a scale for each row")
    return tr("a scale for each tile of {shape}", shape=text.shape(tile))
