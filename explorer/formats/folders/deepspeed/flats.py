"""ZeRO flattens a run of parameters, and gives each rank a piece. This cuts and joins those pieces."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import NamedTuple

from explorer.core.shapes import Shape
from explorer.core.source import ByteSource, Chain, RepeatedElement, Slice
from explorer.core.tensor import StoredTensor


class Parameter(NamedTuple):
    name: str
    shape: Shape
    # Where it starts among the flattened elements.
    start: int

    @property
    def numel(self) -> int:
        return prod(self.shape)


def bytes_of(tensor: StoredTensor) -> ByteSource:
    """For a contiguous tensor."""
    return Slice(tensor.storage.source, tensor.offset * tensor.dtype.size, tensor.nbytes)


def share_of(numel: int, ranks: int) -> int:
    return -(-numel // ranks)


def _filled(spans: Sequence[tuple[int, ByteSource]], size: int) -> ByteSource:
    """Each source at its offset, with zeros between and after them."""
    parts: list[ByteSource] = []
    reached = 0
    for offset, source in spans:
        parts += RepeatedElement(b"\0", offset - reached), source
        reached = offset + source.size
    return Chain([*parts, RepeatedElement(b"\0", max(0, size - reached))])


class Flat(ABC):
    """What the optimizer inside ZeRO takes for one parameter."""

    def __init__(self, shapes: Mapping[str, Shape], ranks: int, gaps: Sequence[int] = ()) -> None:
        """`gaps` has the elements that are skipped after each parameter, if any are."""
        self.ranks = ranks
        self.parameters: list[Parameter] = []
        self.length = 0
        for (name, shape), gap in zip(shapes.items(), gaps or [0] * len(shapes), strict=True):
            self.parameters.append(Parameter(name, shape, self.length))
            self.length += self._room_for(prod(shape)) + gap

    def misfit(self, pieces: Sequence[object]) -> int | None:
        """The first rank whose piece is not a share of these parameters."""
        first = pieces[0]
        if not isinstance(first, StoredTensor):
            return 0
        for rank, piece in enumerate(pieces):
            is_alike = isinstance(piece, StoredTensor) and piece.dtype is first.dtype and piece.contiguous
            if not is_alike or not self._has_room(rank, piece.numel, first.numel):  # type: ignore[attr-defined]
                return rank
        return None

    def gather(self, pieces: Sequence[StoredTensor]) -> dict[str, StoredTensor]:
        dtype = pieces[0].dtype
        sources = self._gather([bytes_of(piece) for piece in pieces], dtype.size)
        return {
            parameter.name: StoredTensor.over(source, dtype, parameter.shape)
            for parameter, source in zip(self.parameters, sources, strict=True)
        }

    def scatter(self, whole: Sequence[StoredTensor], like: Sequence[StoredTensor]) -> list[StoredTensor]:
        """Each rank's piece of these tensors, with the length and the device of its piece in `like`."""
        dtype = whole[0].dtype
        sources = self._scatter([bytes_of(one) for one in whole], [one.numel for one in like], dtype.size)
        pieces = [
            StoredTensor.over(source, dtype, old.shape) for source, old in zip(sources, like, strict=True)
        ]
        for piece, old in zip(pieces, like, strict=True):
            piece.storage.device = old.device
        return pieces

    @abstractmethod
    def _room_for(self, numel: int) -> int: ...

    @abstractmethod
    def _has_room(self, rank: int, length: int, first_length: int) -> bool: ...

    @abstractmethod
    def _gather(self, pieces: list[ByteSource], size: int) -> Iterator[ByteSource]:
        """`size` is that of an element."""

    @abstractmethod
    def _scatter(self, whole: list[ByteSource], lengths: list[int], size: int) -> Iterator[ByteSource]: ...


class SplitAsOne(Flat):
    """Stages 1 and 2 join the parameters and cut the result, so one parameter can straddle ranks."""

    def _room_for(self, numel: int) -> int:
        return numel

    def _has_room(self, rank: int, length: int, first_length: int) -> bool:
        # The whole is padded to an even length on every rank. Some pieces are saved without that padding.
        share = share_of(self.length, self.ranks)
        needed = min(first_length, self.length - rank * first_length)
        return share <= first_length <= share + 1 and needed <= length <= first_length

    def _gather(self, pieces: list[ByteSource], size: int) -> Iterator[ByteSource]:
        width = pieces[0].size
        for parameter in self.parameters:
            start, stop = parameter.start * size, (parameter.start + parameter.numel) * size
            parts = []
            while start < stop:
                rank, offset = divmod(start, width)
                parts.append(Slice(pieces[rank], offset, min(stop - start, width - offset)))
                start += parts[-1].size
            yield Chain(parts)

    def _scatter(self, whole: list[ByteSource], lengths: list[int], size: int) -> Iterator[ByteSource]:
        spans = [(one.start * size, source) for one, source in zip(self.parameters, whole, strict=True)]
        width = lengths[0] * size
        joined = _filled(spans, width * self.ranks)
        return (Slice(joined, rank * width, length * size) for rank, length in enumerate(lengths))


class SplitEach(Flat):
    """Stage 3 cuts every parameter by itself, and each rank joins its shares."""

    def _room_for(self, numel: int) -> int:
        return share_of(numel, self.ranks)

    def _has_room(self, rank: int, length: int, first_length: int) -> bool:
        return length == self.length

    def _gather(self, pieces: list[ByteSource], size: int) -> Iterator[ByteSource]:
        joined = Chain(pieces)
        for one in self.parameters:
            share = self._room_for(one.numel) * size
            yield _Stripes(joined, one.start * size, share, self.length * size, one.numel * size)

    def _scatter(self, whole: list[ByteSource], lengths: list[int], size: int) -> Iterator[ByteSource]:
        for rank in range(self.ranks):
            spans = []
            for one, source in zip(self.parameters, whole, strict=True):
                share = self._room_for(one.numel) * size
                if (length := min(share, source.size - rank * share)) > 0:
                    spans.append((one.start * size, Slice(source, rank * share, length)))
            yield _filled(spans, self.length * size)


class _Stripes(ByteSource):
    """`width` bytes out of every `period`, from `start` on. It costs the same for any number of ranks."""

    __slots__ = ("_period", "_source", "_start", "_width")

    def __init__(self, source: ByteSource, start: int, width: int, period: int, size: int) -> None:
        self._source, self._start, self._width, self._period, self.size = source, start, width, period, size

    @property
    def is_remote(self) -> bool:
        return self._source.is_remote

    def _spans(self, offset: int, size: int) -> Iterator[tuple[int, int]]:
        stop = offset + size
        while offset < stop:
            stripe, within = divmod(offset, self._width)
            count = min(self._width - within, stop - offset)
            yield self._start + stripe * self._period + within, count
            offset += count

    def read_into(self, offset: int, target: memoryview) -> None:
        for start, count in self._spans(offset, len(target)):
            self._source.read_into(start, target[:count])
            target = target[count:]

    def records(self, offset: int, size: int) -> Iterator[tuple[ByteSource, int]]:
        for start, count in self._spans(offset, size):
            yield from self._source.records(start, count)

    def verify(self) -> None:
        self._source.verify()
