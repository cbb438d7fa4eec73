"""Sparse, quantized and meta tensors. Each builder returns NotImplemented for what must stay a record."""

from __future__ import annotations

from math import prod
from typing import Any
from zlib import crc32

from explorer.core.dtypes import DTYPES, DType
from explorer.core.errors import Refused, Unreadable
from explorer.core.messages import tr
from explorer.core.objects import Global, Record
from explorer.core.recent import Recent
from explorer.core.shapes import Array, Box, Shape, is_shape
from explorer.core.tensor import MAX_UNSTORED_ELEMENTS, Encoded, Storage, StoredTensor, Tensor, Traits
from explorer.formats.pickles.names import named
from explorer.formats.pytorch.views import lengths, stored_tensor

# Reading a sparse tensor holds its entries in memory, and a scan goes through all its zeros.
MAX_SPARSE_ENTRIES = 1 << 22
MAX_SPARSE_ELEMENTS = 1 << 30
_COMPRESSED = ("csr", "csc", "bsr", "bsc")
_INTEGERS = {"qint8": "int8", "quint8": "uint8", "qint32": "int32"}


def _made(kind: Any, form: str, dtype: DType, shape: Shape, function: str, args: Any, *parts: Tensor) -> Any:
    if not is_shape(shape):
        raise ValueError(tr("a {form} tensor has an impossible shape", form=form))
    if not parts and prod(length or 1 for length in shape) > MAX_UNSTORED_ELEMENTS:
        return NotImplemented
    tensor = kind()
    tensor.form, tensor.dtype, tensor.shape, tensor._parts = form, dtype, shape, parts
    tensor.traits = Traits(origin=Record(named("torch._utils", function), args))
    return tensor


class MetaTensor(Encoded):
    """A shape without values. Its dtype has no arithmetic, so scans pass it by."""

    __slots__ = ()

    def read(self, box: Box) -> Array:
        import numpy as np

        return np.zeros([part.stop - part.start for part in box], self.dtype.numpy())

    def numpy(self) -> Array:
        raise Refused(tr("A meta tensor has a shape but no values."))


def meta(*args: Any) -> Any:
    if len(args) != 4 or type(args[0]) is not Global or args[0].name not in DTYPES:
        return NotImplemented
    dtype = DTYPES[args[0].name]._replace(kind="packed")
    return _made(MetaTensor, "meta", dtype, lengths(args[1]), "_rebuild_meta_tensor_no_storage", args)


class QuantizedTensor(Encoded):
    """Its dtype keeps torch's name, but reads as floats: (integer − zero point) × scale."""

    __slots__ = ("_axis", "_scale", "_zero")
    _axis: int | None
    _scale: Any
    _zero: Any

    @property
    def encoding(self) -> str:
        if self._axis is None:
            return tr("quantized, scale {scale}, zero point {zero}", scale=self._scale, zero=self._zero)
        listed = [
            one.numpy().tolist() if isinstance(one, Tensor) else one for one in (self._scale, self._zero)
        ]
        return tr(
            "quantized along axis {axis}, scales with CRC {crc:08x}",
            axis=self._axis,
            crc=crc32(repr(listed).encode()),
        )

    def read(self, box: Box) -> Array:
        import numpy as np

        def along_axis(given: Any) -> Array:
            values = np.asarray(given.numpy() if isinstance(given, Tensor) else given, self.dtype.numpy())
            if self._axis is None:
                return values
            return values.reshape(-1)[box[self._axis]].reshape(-1, *[1] * (len(box) - self._axis - 1))

        with np.errstate(all="ignore"):
            integers = self._parts[0].read(box).astype(self.dtype.numpy())
            return np.asarray((integers - along_axis(self._zero)) * along_axis(self._scale))


def quantized(*args: Any) -> Any:
    match args:
        case (
            Storage(dtype=DType(name=name)) as storage,
            offset,
            shape,
            strides,
            (_, scale, zero, *axis),
            *_,
        ):
            pass
        case _:
            return NotImplemented
    if name not in _INTEGERS:
        return NotImplemented
    stored = stored_tensor(storage, offset, shape, strides)
    stored.dtype = DTYPES[_INTEGERS[name]]
    if axis and (type(axis[0]) is not int or not 0 <= axis[0] < len(stored.shape)):
        raise ValueError(tr("a quantized tensor has no such axis as its scales follow"))
    channels = stored.shape[axis[0]] if axis else None
    if not (_fits(scale, channels) and _fits(zero, channels)):
        raise ValueError(tr("the scales of a quantized tensor do not fit its shape"))
    size = 8 if name == "qint32" else 4
    dtype = DType(name, DTYPES[name].short, size, "float", numpy_code=f"f{size}")
    parts = [one for one in (stored, scale, zero) if isinstance(one, Tensor)]
    tensor = _made(QuantizedTensor, "quantized", dtype, stored.shape, "_rebuild_qtensor", args, *parts)
    tensor._scale, tensor._zero, tensor._axis = scale, zero, axis[0] if axis else None
    return tensor


def _fits(given: Any, channels: int | None) -> bool:
    """Whether scales or zero points are one number for each channel, or one in all."""
    if isinstance(given, StoredTensor):
        return given.numel == channels and given.dtype.kind in ("float", "int")
    if channels is None:
        return _is_number(given)
    numbers = given if type(given) is list else [given]
    return len(numbers) == channels and all(map(_is_number, numbers))


def _is_number(value: Any) -> bool:
    return type(value) is float or (type(value) is int and value.bit_length() < 64)


class SparseTensor(Encoded):
    """Its parts are the indices, then the values."""

    __slots__ = ()

    def read(self, box: Box) -> Array:
        import numpy as np

        dense = np.zeros([part.stop - part.start for part in box], self.dtype.numpy())
        if not dense.size:
            return dense
        places, values = _recent_entries.get(self, lambda: _entries(self))
        corners = ([part.start for part in box], [part.stop - 1 for part in box])
        first, last = (np.ravel_multi_index(corner, self.shape) for corner in corners)
        span = slice(*np.searchsorted(places, [first, last + 1]))
        found = np.stack(np.unravel_index(places[span], self.shape), axis=1) - corners[0]
        inside = ((found >= 0) & (found < dense.shape)).all(axis=1)
        # An uncoalesced tensor lists a place more than once, and means the sum.
        with np.errstate(all="ignore"):
            np.add.at(dense, tuple(found[inside].T), values[span][inside])
        return dense


_recent_entries: Recent[SparseTensor, tuple[Array, Array]] = Recent(4)


def _entries(tensor: SparseTensor) -> tuple[Array, Array]:
    """Each stored number with its place in C order, sorted by place."""
    import numpy as np

    *indices, values = (part.numpy() for part in tensor.parts)
    try:
        axes = list(indices[0]) if len(indices) == 1 else _expanded(tensor.form[-3:], values.shape, *indices)
        sparse, dense = tensor.shape[: len(axes)], tensor.shape[len(axes) :]
        rows = np.ravel_multi_index(axes, sparse).reshape(-1, 1)
        places = (rows * prod(dense) + np.arange(prod(dense))).reshape(-1)
        if places.size != values.size:
            raise ValueError
    except (ValueError, IndexError, TypeError):
        raise Unreadable(
            tr("A sparse tensor is damaged: its indices do not fit its shape and values.")
        ) from None
    order = np.argsort(places, kind="stable")
    return places[order], values.reshape(-1)[order]


def _expanded(layout: str, values: Shape, compressed: Array, plain: Array) -> list[Array]:
    """The batch, row and column indices of a compressed layout."""
    import numpy as np

    counts = np.diff(compressed)
    if (counts > plain.shape[-1]).any() or (counts.sum(axis=-1) != plain.shape[-1]).any():
        raise ValueError
    lines = np.repeat(np.indices(counts.shape)[-1].reshape(-1), counts.reshape(-1)).reshape(plain.shape)
    rows, columns = (lines, plain) if layout.endswith("r") else (plain, lines)
    height, width = values[plain.ndim : plain.ndim + 2] if layout.startswith("b") else (1, 1)
    down, across = np.indices((height, width), sparse=True)
    axes: tuple[Array, ...] = np.indices(plain.shape, sparse=True)
    batches = [axis[..., None, None] for axis in axes[:-1]]
    rows, columns = (one.astype(np.int64)[..., None, None] for one in (rows, columns))
    return list(np.broadcast_arrays(*batches, rows * height + down, columns * width + across))


def sparse(*args: Any) -> Any:
    match args:
        case (Record(args=("torch.sparse_coo",)), (indices, values, size, *_)):
            layout, parts = "coo", [indices, values]
        case (Record(args=(str(name),)), (compressed, plain, values, size)) if name[-3:] in _COMPRESSED:
            layout, parts = name[-3:], [compressed, plain, values]
        case _:
            return NotImplemented
    if not all(isinstance(part, StoredTensor) and part.shape for part in parts):
        return NotImplemented
    tensor = _made(
        SparseTensor, f"sparse {layout}", values.dtype, lengths(size), "_rebuild_sparse_tensor", args, *parts
    )
    readable = values.dtype.kind != "packed" and values.dtype.name != "complex32" and bool(tensor.shape)
    small = (
        values.numel <= MAX_SPARSE_ENTRIES
        and all(part.numel <= 8 * MAX_SPARSE_ENTRIES for part in parts)
        and prod(length or 1 for length in tensor.shape) <= MAX_SPARSE_ELEMENTS
    )
    return tensor if readable and small and parts[0].shape[0] else NotImplemented
