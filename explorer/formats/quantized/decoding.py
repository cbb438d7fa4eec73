"""Turns codes into values. Each step is in float32 and in the libraries' own order, so the bits agree."""

from __future__ import annotations

from functools import cache
from math import prod

from explorer.core.dequantized import Dequantized
from explorer.core.dtypes import DTYPES, DType
from explorer.core.shapes import Array, Box, Shape, boxes, c_strides
from explorer.core.tensor import StoredTensor, Tensor

FLOAT32 = DTYPES["float32"]
# Values are looked up, scaled and rounded this many at a time, while they are in the processor's cache.
_PIECE = 1 << 16
# A block that is scattered over the tensor is picked from about this many codes at a time.
_SPAN = 1 << 22
_LARGEST_FLOAT16 = 65504


class Blockwise(Dequantized):
    """The elements in C order are cut into blocks, and a value is table[code] × its block's scale.

    A table of 16 means two codes to a byte, the high half first. Without a table, the codes are float8.
    """

    __slots__ = ("block", "block_scales", "offset", "table")
    block: int
    block_scales: Tensor
    table: Tensor | None
    # Added to every value. Scales that are quantized themselves have one.
    offset: float | None

    def with_rule(
        self, table: Tensor | None, block_scales: Tensor, block: int, offset: float | None = None
    ) -> Blockwise:
        self.table, self.block_scales, self.offset = table, block_scales, offset
        self.block = min(block, max(self.numel, 1))
        return self

    def read(self, box: Box) -> Array:
        import numpy as np

        values = np.empty([part.stop - part.start for part in box], self.dtype.numpy())
        if not values.size:
            return values
        table = _float32(self.table.numpy()).ravel() if self.table else _every_value(self.codes.dtype)
        strides = c_strides(self.shape)
        first = sum(part.start * stride for part, stride in zip(box, strides, strict=True))
        last = sum((part.stop - 1) * stride for part, stride in zip(box, strides, strict=True))
        with np.errstate(all="ignore"):
            if last - first + 1 == values.size:
                self._fill(values.reshape(-1), *self._run(first, last + 1), table, first)
            elif len(box) == 2 and self.shape[1] % self.block == self.block % 2 == 0:
                self._fill_columns(values, box, table)
            else:
                for piece in boxes(values.shape, max(1, min(_PIECE, _SPAN * values.size // (last - first)))):
                    steps = (np.arange(at.start, at.stop) * by for at, by in zip(piece, strides, strict=True))
                    values[piece] = self._picked(sum(np.ix_(*steps), np.asarray(first)), table)
        return values

    @property
    def _per_byte(self) -> int:
        return 2 if self.table and self.table.numel == 16 else 1

    def _run(self, start: int, stop: int) -> tuple[Array, Array]:
        """The codes and the scales of the elements between these places in C order."""
        codes = _bytes(self.codes, start // self._per_byte, -(-stop // self._per_byte))
        return codes, _float32(self.block_scales.read((slice(start // self.block, -(-stop // self.block)),)))

    def _fill(self, values: Array, codes: Array, scales: Array, table: Array, start: int = 0) -> None:
        """With elements that follow each other from `start` on."""
        import numpy as np

        per_byte, block, stop = self._per_byte, self.block, start + len(values)
        if per_byte == 2:
            # One look-up gives both values of a byte.
            table = np.stack([table.repeat(16), np.tile(table, 16)], axis=1).view(np.uint64).ravel()
        for at in range(start, stop, _PIECE):
            count, skipped = min(_PIECE, stop - at), at % per_byte
            own = codes[at // per_byte - start // per_byte :][: -(-(skipped + count) // per_byte)]
            piece = table.take(own, mode="wrap").view(np.float32)[skipped : skipped + count]
            _scale_blocks(piece, scales[at // block - start // block :], block, at % block)
            if self.offset is not None:
                piece += np.float32(self.offset)
            _round_into(values[at - start : at - start + count], piece)

    def _fill_columns(self, values: Array, box: Box, table: Array) -> None:
        """For a matrix whose rows are whole blocks, as a transpose reads it."""
        import numpy as np

        (rows, columns), width, block = box, self.shape[1], self.block
        blocks, height = slice(columns.start // block, -(-columns.stop // block)), max(1, _SPAN // width)
        for top in range(0, len(values), height):
            band, start = values[top : top + height], (rows.start + top) * width
            of_rows = self._run(start, start + len(band) * width)
            codes, scales = (one.reshape(len(band), width // block, -1)[:, blocks].ravel() for one in of_rows)
            whole = np.empty((len(band), (blocks.stop - blocks.start) * block), values.dtype)
            self._fill(whole.reshape(-1), codes, scales, table)
            band[:] = whole[:, columns.start % block :][:, : band.shape[1]]

    def _picked(self, places: Array, table: Array) -> Array:
        """The elements at these places in C order."""
        first = int(places.flat[0])
        codes, scales = self._run(first, int(places.flat[-1]) + 1)
        codes = codes.take(places // self._per_byte - first // self._per_byte)
        if self._per_byte == 2:
            codes = codes >> 4 * (~places & 1) & 15
        values: Array = table.take(codes) * scales.take(places // self.block - first // self.block)
        return values


class Tiled(Dequantized):
    """The codes have the values' shape, and a value is code × its tile's scale, perhaps times a constant.

    A tile may be a row or the whole tensor. Those at the far edges may be smaller.
    """

    __slots__ = ("factor", "tile")
    tile: Shape
    factor: float | None

    def with_rule(self, tile: Shape, factor: float | None = None) -> Tiled:
        self.tile, self.factor = tile, factor
        return self

    def read(self, box: Box) -> Array:
        import numpy as np

        codes = self.codes.read(box)
        values = np.empty(codes.shape, np.float32)
        if not values.size:
            return values
        # For each axis, the tile that each of the box's elements is in.
        tiles = [np.arange(part.start, part.stop) // size for part, size in zip(box, self.tile, strict=True)]
        scales = self._scales_in(tuple(slice(int(own[0]), int(own[-1]) + 1) for own in tiles))
        with np.errstate(all="ignore"):
            for piece in boxes(values.shape, _PIECE):
                within = [own[part] - own[0] for own, part in zip(tiles, piece, strict=True)]
                np.multiply(_float32(codes[piece]), _spread(scales, within), out=values[piece])
                if self.factor is not None:
                    values[piece] *= np.float32(self.factor)
        return values

    def _scales_in(self, box: Box) -> Array:
        """The scales may lack axes along which there is one tile."""
        scales = self.scales[0]
        own = scales.read(box[: len(scales.shape)]) if scales.numel > 1 else scales.numpy()
        if scales.dtype.name == "uint8":  # exponents, from before torch had a dtype for them
            own = own.view(DTYPES["float8_e8m0fnu"].numpy())
        return _float32(own).reshape([part.stop - part.start for part in box])


def _spread(scales: Array, tiles: list[Array]) -> Array:
    """A scale for each element, but only one along an axis that stays in one tile."""
    scales = scales[tuple(slice(own[0], own[-1] + 1) for own in tiles)]
    # The last axis goes first, so that the others copy whole rows.
    for axis, own in reversed(list(enumerate(tiles))):
        if 1 < scales.shape[axis] < len(own):
            scales = scales.take(own - own[0], axis)
    return scales


def _scale_blocks(values: Array, scales: Array, block: int, into_block: int) -> None:
    """The first value lies `into_block` elements into the first scale's block."""
    if into_block:
        values[: block - into_block] *= scales[0]
        values, scales = values[block - into_block :], scales[1:]
    whole, rest = divmod(len(values), block)
    rows = values[: whole * block].reshape(whole, block)
    rows *= scales[:whole, None]
    if rest:
        values[-rest:] *= scales[whole]


def _round_into(target: Array, values: Array) -> None:
    if target.dtype == "float16" and abs(values).max() < _LARGEST_FLOAT16:
        from explorer.core import kernels

        kernels.convert(values, "float16", target)
    else:
        target[:] = values


def _bytes(tensor: Tensor, start: int, stop: int) -> Array:
    """Some of a tensor's bytes, in C order."""
    size = tensor.dtype.size
    if isinstance(tensor, StoredTensor) and tensor.contiguous:
        flat = StoredTensor(tensor.storage, DTYPES["uint8"], (tensor.nbytes,), (1,), tensor.offset * size)
        return flat.read((slice(start, stop),))
    row = prod(tensor.shape[1:]) * size
    rows = tensor.read((slice(start // row, -(-stop // row)), *(slice(0, one) for one in tensor.shape[1:])))
    return rows.ravel().view("u1")[start % row :][: stop - start]


def _float32(values: Array) -> Array:
    import numpy as np

    if values.dtype.name.startswith("float8"):
        return np.asarray(_every_value(DTYPES[values.dtype.name]).take(values.view("u1"), mode="wrap"))
    return values.astype(np.float32, copy=False)


@cache
def _every_value(dtype: DType) -> Array:
    """Looking float8 up is several times quicker than converting it."""
    import numpy as np

    with np.errstate(invalid="ignore"):
        return np.arange(256, dtype=np.uint8).view(dtype.numpy()).astype(np.float32)
