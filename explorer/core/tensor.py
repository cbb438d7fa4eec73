"""Lazy tensors. Listing and copying them needs no numpy, so it is imported only when values are read."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from explorer.core.dtypes import DType
from explorer.core.errors import PastLimit, Unreadable
from explorer.core.messages import tr
from explorer.core.objects import Record
from explorer.core.shapes import MAX_DIMENSIONS, Array, Box, Shape, boxes, c_strides, is_in_c_order
from explorer.core.source import Buffer, ByteSource, RepeatedElement, Slice

# The elements that are read at a time. Reading across the rows of a file pays only in large blocks.
BLOCK, _BLOCK_ACROSS_ROWS = 1 << 20, 3 << 20
# A stride of 0 or a sparse layout lets a few bytes stand for any number of elements, and a scan reads all.
MAX_UNSTORED_ELEMENTS = 1 << 32
# NumPy counts an array's bytes in 63 bits, even if it is empty.
_MAX_LENGTH = (1 << 59) - 1
_IMPOSSIBLE = tr("a tensor has an impossible shape, stride or offset")


class Sealed:
    """Stops a pickle's BUILD instruction from setting attributes after they were checked."""

    __slots__ = ()

    def __setstate__(self, state: object) -> None:
        raise ValueError(tr("it tries to alter a tensor after building it"))

    def __reduce__(self) -> tuple[Any, ...]:
        """For a scan in another process, which needs the values but not the objects that came with them."""
        names = [name for kind in type(self).__mro__ for name in vars(kind).get("__slots__", ())]
        held = {name: getattr(self, name) for name in names if name != "__weakref__"}
        if "traits" in held:
            held["traits"] = held["traits"]._replace(subclass=None, attributes=None, origin=None)
        return _unpickled, (type(self), held)


def _unpickled(kind: type, held: dict[str, Any]) -> object:
    made: object = object.__new__(kind)
    for name, value in held.items():
        setattr(made, name, value)
    return made


class Traits(NamedTuple):
    """What a framework stores about a tensor besides its values."""

    requires_grad: bool = False
    parameter: bool = False
    subclass: object = None
    attributes: object = None
    conjugate: bool = False
    negative: bool = False
    # Devices without storages of their own (XLA) save a CPU copy and name the device apart.
    rebuilt_on: str | None = None
    paddle_name: str | None = None
    # The pickled object that an array or Encoded was read from, to be written back as it came.
    origin: Record | None = None

    def for_new_values(self) -> Traits:
        """Without those that say how the old values were stored."""
        return self._replace(origin=None, conjugate=False, negative=False, rebuilt_on=None)


PLAIN = Traits()


class Tensor(Sealed):
    """A dtype, a shape, and a way to read any block of the values. No ABC: that slows isinstance."""

    __slots__ = ("__weakref__", "dtype", "shape", "traits")
    dtype: DType
    shape: Shape
    traits: Traits

    @abstractmethod
    def read(self, box: Box) -> Array:
        """The values inside `box`, in new memory. A box has a slice per axis, with bounds and no step.

        Several threads may read at once.
        """

    @property
    def device(self) -> str:
        return "cpu"

    @property
    def identity(self) -> Hashable:
        """Equal for tied tensors: those that are the same view of the same bytes."""
        return id(self)

    @property
    def numel(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.size

    @property
    def reads_across_rows(self) -> bool:
        """Whether values that follow each other in it lie far apart in a file."""
        return any(part.reads_across_rows for part in self.parts)

    @property
    def block_elements(self) -> int:
        """Writing and hashing must agree on it, as how BLAS rounds a product depends on its shape."""
        return _BLOCK_ACROSS_ROWS if self.reads_across_rows else BLOCK

    def numpy(self) -> Array:
        """All values, as a new array in C order."""
        import numpy as np

        values = np.empty(self.shape, self.dtype.numpy())
        for box in boxes(self.shape, self.block_elements):
            values[box] = self.read(box)
        return values

    def blocks(self, elements: int) -> Iterator[Array]:
        """All values in C order, as flat arrays of at most `elements`."""
        from explorer.core.strided import in_c_order

        for box in boxes(self.shape, elements):
            yield in_c_order(self.read(box)).ravel()

    def chunks(self) -> Iterator[Buffer]:
        """All values as little-endian bytes in C order. A chunk may be overwritten by the next."""
        for run in self.runs():
            if run is self:
                yield from (block.view("u1").data for block in self.blocks(self.block_elements))
            else:
                yield from run.chunks()

    def runs(self) -> Iterable[Tensor]:
        """Tensors whose bytes follow each other to make this one's. Those that are stored are only copied."""
        return (self,)

    def unordered(self) -> Tensor:
        """The same elements in whatever order reads fastest."""
        return self

    @property
    def parts(self) -> tuple[Tensor, ...]:
        """The tensors that hold the values, where this one has no storage of its own."""
        return ()

    def verify(self) -> None:
        """Raise if the bytes behind the values fail a stored checksum."""
        for part in self.parts:
            part.verify()

    def __repr__(self) -> str:
        return f"<Tensor {self.dtype.name} {list(self.shape)} on {self.device}>"


class Encoded(Tensor):
    """A sparse, quantized or meta tensor. It reads as the plain values that it stands for.

    Only torch files can hold one, and it is written as the call that it was read from, `traits.origin`.
    """

    __slots__ = ("_parts", "form")
    form: str
    _parts: tuple[Tensor, ...]

    @property
    def parts(self) -> tuple[Tensor, ...]:
        return self._parts

    @property
    def reads_across_rows(self) -> bool:
        return True

    @property
    def device(self) -> str:
        return self._parts[0].device if self._parts else "meta"

    @property
    def identity(self) -> Hashable:
        return id(self.traits.origin or self)

    @property
    def encoding(self) -> str:
        """How the values are stored. It can differ between tensors that read alike."""
        return self.form

    def with_traits(self, traits: Traits) -> Encoded:
        rebuild, arguments = self.__reduce__()
        changed: Encoded = rebuild(*arguments)
        changed.traits = traits._replace(origin=self.traits.origin)
        return changed


class Storage(Sealed):
    """Bytes that one or more tensors view. `dtype` is None for torch's untyped storages."""

    __slots__ = ("device", "dtype", "nbytes", "source", "within")

    def __init__(self, source: ByteSource, nbytes: int, dtype: DType | None, device: str = "cpu") -> None:
        self.source = source
        self.nbytes = nbytes
        self.dtype = dtype
        self.device = device
        # Legacy torch files can hold a storage that is part of another: (that storage, byte offset).
        self.within: tuple[Storage, int] | None = None

    def __repr__(self) -> str:
        return f"<Storage of {self.nbytes} bytes on {self.device}>"


class StoredTensor(Tensor):
    """A strided view of a storage. Offset and strides count elements."""

    __slots__ = ("offset", "storage", "strides")

    def __init__(
        self,
        storage: Storage,
        dtype: DType,
        shape: Shape,
        strides: Shape,
        offset: int = 0,
        traits: Traits = PLAIN,
    ) -> None:
        self.storage = storage
        self.dtype = dtype
        self.shape = shape
        self.strides = strides
        self.offset = offset
        self.traits = traits

    @classmethod
    def over(cls, source: ByteSource, dtype: DType, shape: Shape, traits: Traits = PLAIN) -> StoredTensor:
        """A tensor that fills `source` in C order."""
        return cls(Storage(source, source.size, dtype), dtype, shape, c_strides(shape), 0, traits)

    @classmethod
    def holding(cls, value: float, dtype: DType, shape: Shape) -> StoredTensor:
        """A tensor with `value` in every element."""
        import numpy as np

        return cls.over(
            RepeatedElement(np.asarray(value, dtype.numpy()).tobytes(), prod(shape)), dtype, shape
        )

    def with_traits(self, traits: Traits) -> StoredTensor:
        return StoredTensor(self.storage, self.dtype, self.shape, self.strides, self.offset, traits)

    def checked(self) -> StoredTensor:
        """This tensor, if its layout is well formed and stays inside its storage."""
        if not MAX_DIMENSIONS >= len(self.shape) == len(self.strides):
            raise ValueError(_IMPOSSIBLE)
        for number in (self.offset, *self.shape, *self.strides):
            if type(number) is not int or number < 0:
                raise ValueError(_IMPOSSIBLE)
        self.shape, self.strides, span = _layout(self.shape, self.strides)
        if span and (self.offset + span) * self.dtype.size > self.storage.nbytes:
            raise ValueError(
                tr(
                    "a tensor of shape {shape} reaches past its storage of {size} bytes",
                    shape=list(self.shape),
                    size=self.storage.nbytes,
                )
            )
        return self

    @property
    def end(self) -> int:
        """How many bytes its storage must have."""
        *_, span = _layout(self.shape, self.strides)
        return span and (self.offset + span) * self.dtype.size

    def verify(self) -> None:
        self.storage.source.verify()

    @property
    def device(self) -> str:
        return self.traits.rebuilt_on or self.storage.device

    @property
    def identity(self) -> Hashable:
        if not self.storage.nbytes:
            return id(self)
        conjugate, negative = self.traits.conjugate, self.traits.negative
        return self.storage, self.offset, self.shape, self.strides, self.dtype.name, conjugate, negative

    @property
    def reads_across_rows(self) -> bool:
        return not self.contiguous

    @property
    def contiguous(self) -> bool:
        """Whether the values lie in the storage as they read, back to back in C order."""
        return is_in_c_order(self.shape, self.strides) and not (self.traits.conjugate or self.traits.negative)

    def read(self, box: Box) -> Array:
        from explorer.core.strided import conjugated, gather

        start = self.offset + sum(part.start * stride for part, stride in zip(box, self.strides, strict=True))
        shape = tuple(part.stop - part.start for part in box)
        try:
            values = gather(self.storage.source, self.dtype.numpy(), start, shape, self.strides)
        except MemoryError:
            raise Unreadable(
                tr("A block of shape {shape} does not fit in memory.", shape=list(shape))
            ) from None
        if self.traits.conjugate:
            values = conjugated(values)
        return -values if self.traits.negative else values

    def chunks(self) -> Iterator[Buffer]:
        if not self.contiguous:
            return super().chunks()
        source, nbytes = self.storage.source, self.nbytes
        if nbytes != source.size:
            source = Slice(source, self.offset * self.dtype.size, nbytes)
        return source.chunks()

    def unordered(self) -> Tensor:
        if self.contiguous:
            return self
        axes = sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])
        shape, strides = (tuple(numbers[axis] for axis in axes) for numbers in (self.shape, self.strides))
        return StoredTensor(self.storage, self.dtype, shape, strides, self.offset, self.traits)


@lru_cache(maxsize=4096)
def _layout(shape: Shape, strides: Shape) -> tuple[Shape, Shape, int]:
    """With the span. The tuples are those of the first tensor like this, so that all can share them."""
    return shape, strides, _span(shape, strides)


def _span(shape: Shape, strides: Shape) -> int:
    """How many elements lie from a view's first to its last."""
    numbers = (0, *shape, *strides)
    if min(numbers) < 0 or max(numbers) > _MAX_LENGTH or (count := prod(filter(None, shape))) > _MAX_LENGTH:
        raise ValueError(_IMPOSSIBLE)
    if 0 in shape:
        return 0
    span = 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    if count > max(span, MAX_UNSTORED_ELEMENTS):
        raise PastLimit(
            tr("a tensor repeats its values to more than {limit:,} elements", limit=MAX_UNSTORED_ELEMENTS)
        )
    return span
