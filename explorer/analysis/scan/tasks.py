"""Cuts large tensors into parts and joins small ones end to end, so that each task is worth starting."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, tee
from math import ceil
from typing import Any, NamedTuple, TypeGuard, TypeVar

from explorer.analysis.scan import executor
from explorer.analysis.scan.scratch import TASK_ELEMENTS, room
from explorer.core import kernels
from explorer.core.dtypes import DType
from explorer.core.progress import Progress
from explorer.core.shapes import Box, boxes
from explorer.core.tensor import StoredTensor, Tensor

T = TypeVar("T")
# Tensors of one shape that are read together: one for statistics, two for a diff, more for a run.
# Where there are none, nothing is read and the list of results is empty.
Operands = tuple[Tensor, ...]

# Parts are summed in rows of this many. numpy lets other threads in only during a call with over 500 rows.
ROW_ELEMENTS = 512
# Up to here, calling numpy costs more than what it computes.
SMALL_ELEMENTS = 1 << 12
# Small tensors are joined only within a batch of neighbours. A batch ends at any of these limits, so that
# results keep coming and float64 copies stay in the cache.
_BATCH_LENGTH = 256
_BATCH_ELEMENTS = 1 << 24
_BATCH_SMALL_ELEMENTS = 1 << 15


class Flat(NamedTuple):
    """Elements back to back. The memory may be overwritten, but not kept."""

    raw: memoryview
    dtype: DType
    # Its place among the operands.
    operand: int

    @property
    def is_half(self) -> bool:
        return self.dtype.name in ("float16", "bfloat16")

    def widened(self) -> "memoryview[Any]":
        """Floats of 16 or 32 bits as float32, without numpy. That memory lasts as long as `raw`."""
        if not self.is_half:
            return self.raw.cast("f")
        elements = len(self.raw) // self.dtype.size
        wide = room("widened", self.operand, elements, 4).cast("f")
        kernels.convert(kernels.typed(self.raw, self.dtype.name, elements), "float32", wide)
        return wide


# Takes the elements of each operand, and where each part starts among them. Gives a result for each part.
# An operand is read when it is asked for, and only the first and the latest two stay valid.
Measure = Callable[[Iterator[Flat], list[int]], list[T]]
# Operands, each with its number of elements.
_Batch = list[tuple[Operands, int]]


def has_numbers(tensor: Tensor) -> bool:
    return tensor.dtype.kind not in ("packed", "codes")


def scan(all_operands: Iterable[Operands], measure: Measure[T], progress: Progress) -> Iterator[list[T]]:
    """For each tuple of operands in order, the results of its parts."""
    # The executor takes tasks some way ahead of the results that it gives.
    ahead, behind = tee((len(batch), list(_tasks(batch, measure))) for batch in _batches(all_operands))
    results = executor.run((task for _, tasks in ahead for _, task in tasks), progress)
    for length, tasks in behind:
        found: list[list[T]] = [[] for _ in range(length)]
        for places, _ in tasks:
            for place, result in zip(places, next(results), strict=True):
                found[place].append(result)
        yield from found
    # The executor reports its last bundle only when it is asked for more.
    next(results, None)


def scan_each(tensors: Iterable[Tensor], measure: Measure[T], progress: Progress) -> Iterator[list[T]]:
    """For a measure of one tensor that does not mind the order of the elements."""
    return scan(
        ((tensor.unordered(),) if has_numbers(tensor) else () for tensor in tensors), measure, progress
    )


def part_slices(starts: list[int]) -> Iterator[slice]:
    return map(slice, starts, [*starts[1:], None])


def _batches(all_operands: Iterable[Operands]) -> Iterator[_Batch]:
    batch, total, small = [], 0, 0
    for operands in all_operands:
        elements = operands[0].numel if operands else 0
        batch.append((operands, elements))
        total += elements
        if elements <= SMALL_ELEMENTS:
            small += elements
        if len(batch) == _BATCH_LENGTH or total > _BATCH_ELEMENTS or small > _BATCH_SMALL_ELEMENTS:
            yield batch
            batch, total, small = [], 0, 0
    yield batch


def _tasks(batch: _Batch, measure: Measure[T]) -> Iterator[tuple[list[int], executor.Task[list[T]]]]:
    """Each task, after the places in the batch that its results belong to."""
    small: dict[tuple[DType, ...], list[int]] = {}
    for place, (operands, elements) in enumerate(batch):
        if elements > SMALL_ELEMENTS:
            yield from (([place], task) for task in _cut(operands, elements, measure))
        elif elements:
            small.setdefault(tuple([tensor.dtype for tensor in operands]), []).append(place)
    for places in small.values():
        members, sizes = zip(*(batch[place] for place in places), strict=True)
        bounds = list(accumulate(sizes, initial=0))
        read = partial(_read_joined, members, bounds)
        yield places, _task(measure, read, bounds[:-1], bounds[-1] * _bytes_per_element(members[0]))


def _cut(operands: Operands, elements: int, measure: Measure[T]) -> list[executor.Task[list[T]]]:
    """Into even parts of whole rows, which take the fewest calls."""
    parts = ceil(elements / TASK_ELEMENTS)
    length = ROW_ELEMENTS * ceil(elements / parts / ROW_ELEMENTS)
    contiguous = list(filter(_is_contiguous, operands))
    if len(contiguous) == len(operands):
        spans = (slice(start, min(start + length, elements)) for start in range(0, elements, length))
        reads = [partial(_read_span, contiguous, span) for span in spans]
    else:
        reads = [partial(_read_box, operands, box) for box in boxes(operands[0].shape, length)]
    nbytes = elements * _bytes_per_element(operands) // len(reads)
    return [_task(measure, read, [0], nbytes) for read in reads]


def _bytes_per_element(operands: Operands) -> int:
    return sum(tensor.dtype.size for tensor in operands)


def _task(
    measure: Measure[T], read: Callable[[], Iterator[Flat]], starts: list[int], nbytes: int
) -> executor.Task[list[T]]:
    return executor.Task(nbytes, partial(_read_and_measure, measure, read, starts), len(starts))


def _read_and_measure(measure: Measure[T], read: Callable[[], Iterator[Flat]], starts: list[int]) -> list[T]:
    return measure(read(), starts)


def _is_contiguous(tensor: Tensor) -> TypeGuard[StoredTensor]:
    return isinstance(tensor, StoredTensor) and tensor.contiguous


def _read_box(operands: Operands, box: Box) -> Iterator[Flat]:
    for at, tensor in enumerate(operands):
        values = tensor.read(box).ravel()
        yield Flat((values if values.flags.writeable else values.copy()).view("u1").data, tensor.dtype, at)


def _read_span(operands: Sequence[StoredTensor], span: slice) -> Iterator[Flat]:
    for at, tensor in enumerate(operands):
        dtype = tensor.dtype
        raw = room("read", at, span.stop - span.start, dtype.size)
        tensor.storage.source.read_into((tensor.offset + span.start) * dtype.size, raw)
        yield Flat(raw, dtype, at)


def _read_joined(members: Sequence[Operands], bounds: list[int]) -> Iterator[Flat]:
    for at, tensors in enumerate(zip(*members, strict=True)):
        dtype = tensors[0].dtype
        raw = room("read", at, bounds[-1], dtype.size)
        for tensor, start, stop in zip(tensors, bounds, bounds[1:], strict=False):
            target = raw[start * dtype.size : stop * dtype.size]
            if _is_contiguous(tensor):
                tensor.storage.source.read_into(tensor.offset * dtype.size, target)
            else:
                (whole,) = tensor.blocks(stop - start)
                target[:] = whole.view("u1").data
        yield Flat(raw, dtype, at)
