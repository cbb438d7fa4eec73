"""Cuts large tensors into parts and joins small ones end to end, so that each task is worth starting."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, tee
from math import ceil
from mmap import ACCESS_COPY, mmap
from typing import NamedTuple, TypeGuard, TypeVar

from explorer.analysis.scan import executor
from explorer.core.dtypes import DType
from explorer.core.progress import Progress
from explorer.core.shapes import Box
from explorer.core.tensor import StoredTensor, Tensor, boxes

T = TypeVar("T")
# Tensors of one shape that are measured together: one for statistics, two for a diff, none to be passed by.
Subject = tuple[Tensor, ...]

# One task reads up to this many elements: a few tasks at once still fit in the processor's cache.
TASK_ELEMENTS = 5 << 18
# Parts are summed in runs of this many. numpy lets other threads in only during a call with over 500 runs.
RUN = 1024
# Up to here, calling numpy costs more than what it computes.
SMALL_ELEMENTS = 1 << 12
# Small tensors are joined only within a stretch, which ends at any of these limits, so that results keep
# coming and float64 copies stay in the cache.
_STRETCH_SUBJECTS = 256
_STRETCH_ELEMENTS = 1 << 24
_STRETCH_SMALL_ELEMENTS = 1 << 15


class Flat(NamedTuple):
    """Elements back to back. The memory may be overwritten, but not kept."""

    raw: memoryview
    dtype: DType


# Takes the elements of each side, and where each part starts among them. Gives a result for each part.
Measure = Callable[[list[Flat], list[int]], list[T]]


def has_numbers(tensor: Tensor) -> bool:
    return tensor.dtype.kind not in ("packed", "codes")


def measured(subjects: Iterable[Subject], measure: Measure[T], progress: Progress) -> Iterator[list[T]]:
    """For each subject in order, the results of its parts."""
    ahead, behind = tee((len(stretch), list(_jobs(stretch, measure))) for stretch in _stretches(subjects))
    results = executor.run((task for _, jobs in ahead for _, task in jobs), progress)
    for length, jobs in behind:
        found: list[list[T]] = [[] for _ in range(length)]
        for places, _ in jobs:
            for place, result in zip(places, next(results), strict=True):
                found[place].append(result)
        yield from found


def measured_alone(tensors: Iterable[Tensor], measure: Measure[T], progress: Progress) -> Iterator[list[T]]:
    """For a measure that does not mind the order of the elements."""
    return measured(((one.unordered(),) if has_numbers(one) else () for one in tensors), measure, progress)


def split(starts: list[int]) -> Iterator[slice]:
    return map(slice, starts, [*starts[1:], None])


def _stretches(subjects: Iterable[Subject]) -> Iterator[list[tuple[Subject, int]]]:
    """Each subject with its number of elements."""
    stretch, total, small = [], 0, 0
    for subject in subjects:
        stretch.append((subject, elements := subject[0].numel if subject else 0))
        total, small = total + elements, small + elements * (elements <= SMALL_ELEMENTS)
        if len(stretch) == _STRETCH_SUBJECTS or total > _STRETCH_ELEMENTS or small > _STRETCH_SMALL_ELEMENTS:
            yield stretch
            stretch, total, small = [], 0, 0
    yield stretch


def _jobs(
    stretch: list[tuple[Subject, int]], measure: Measure[T]
) -> Iterator[tuple[list[int], executor.Task[list[T]]]]:
    """Each task, after the places of the subjects that its results belong to."""
    small: dict[tuple[DType, ...], list[int]] = {}
    for place, (subject, elements) in enumerate(stretch):
        if elements > SMALL_ELEMENTS:
            yield from (([place], task) for task in _cut(subject, elements, measure))
        elif elements:
            small.setdefault(tuple([tensor.dtype for tensor in subject]), []).append(place)
    for places in small.values():
        subjects, sizes = zip(*(stretch[place] for place in places), strict=True)
        bounds = list(accumulate(sizes, initial=0))
        read = partial(_read_joined, subjects, bounds)
        yield places, _task(measure, read, bounds[:-1], bounds[-1] * _width(subjects[0]))


def _cut(subject: Subject, elements: int, measure: Measure[T]) -> list[executor.Task[list[T]]]:
    """Into even parts of whole runs, which take the fewest calls."""
    length = RUN * ceil(elements / ceil(elements / TASK_ELEMENTS) / RUN)
    if len(flat := list(filter(_is_flat, subject))) == len(subject):
        spans = (slice(start, min(start + length, elements)) for start in range(0, elements, length))
        reads = [partial(_read_span, flat, span) for span in spans]
    else:
        reads = [partial(_read_box, subject, box) for box in boxes(subject[0].shape, length)]
    nbytes = elements * _width(subject) // len(reads)
    return [_task(measure, read, [0], nbytes) for read in reads]


def _width(subject: Subject) -> int:
    return sum(tensor.dtype.size for tensor in subject)


def _task(
    measure: Measure[T], read: Callable[[], list[Flat]], starts: list[int], nbytes: int
) -> executor.Task[list[T]]:
    return executor.Task(nbytes, partial(_carry_out, measure, read, starts), len(starts))


def _carry_out(measure: Measure[T], read: Callable[[], list[Flat]], starts: list[int]) -> list[T]:
    return measure(read(), starts)


def _is_flat(tensor: Tensor) -> TypeGuard[StoredTensor]:
    return isinstance(tensor, StoredTensor) and tensor.contiguous


def _read_box(subject: Subject, box: Box) -> list[Flat]:
    return [Flat(tensor.read(box).ravel().view("u1").data, tensor.dtype) for tensor in subject]


def _read_span(subject: Sequence[StoredTensor], span: slice) -> list[Flat]:
    sides = [_scratch.room(side, one.dtype, span.stop - span.start) for side, one in enumerate(subject)]
    for tensor, flat in zip(subject, sides, strict=True):
        tensor.storage.source.read_into((tensor.offset + span.start) * flat.dtype.size, flat.raw)
    return sides


def _read_joined(subjects: Sequence[Subject], bounds: list[int]) -> list[Flat]:
    sides = [_scratch.room(side, one.dtype, bounds[-1]) for side, one in enumerate(subjects[0])]
    for tensors, (raw, dtype) in zip(zip(*subjects, strict=True), sides, strict=True):
        for tensor, start, stop in zip(tensors, bounds, bounds[1:], strict=False):
            target = raw[start * dtype.size : stop * dtype.size]
            if _is_flat(tensor):
                tensor.storage.source.read_into(tensor.offset * dtype.size, target)
            else:
                (target[:],) = (block.view("u1").data for block in tensor.blocks(stop - start))
    return sides


class _Scratch(threading.local):
    """A buffer for each side, which a thread reuses."""

    def __init__(self) -> None:
        self._buffers = [memoryview(b"")] * 2

    def room(self, side: int, dtype: DType, elements: int) -> Flat:
        if len(self._buffers[side]) < elements * dtype.size:
            # Unlike the heap's, this memory starts on a cache line, where arithmetic is a sixth quicker.
            self._buffers[side] = memoryview(mmap(-1, TASK_ELEMENTS * dtype.size, access=ACCESS_COPY))
        return Flat(self._buffers[side][: elements * dtype.size], dtype)


_scratch = _Scratch()
