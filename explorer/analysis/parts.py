"""Cuts large tensors into parts and joins small ones end to end, so that each task is worth starting."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, tee
from math import ceil
from mmap import ACCESS_COPY, mmap
from typing import TypeGuard, TypeVar

import numpy as np

from explorer.analysis import scan
from explorer.analysis.blocks import RUN, TASK_ELEMENTS, arithmetic
from explorer.core.dtypes import DType
from explorer.core.progress import Progress
from explorer.core.tensor import Array, Box, StoredTensor, Tensor, boxes

T = TypeVar("T")
# Tensors of one shape that are measured together: one for statistics, two for a diff, none to be passed by.
Subject = tuple[Tensor, ...]
# Takes each side's flat values, to overwrite but not keep, and where parts start. Gives a result per part.
Measure = Callable[[list[Array], list[int]], list[T]]

# Up to here, calling numpy costs more than what it computes.
SMALL_ELEMENTS = 1 << 12
# Small tensors wait for each other only within a stretch this long, so that results keep coming.
_STRETCH_ELEMENTS = 1 << 24
_STRETCH_SUBJECTS = TASK_ELEMENTS // SMALL_ELEMENTS


def measured(subjects: Iterable[Subject], measure: Measure[T], progress: Progress) -> Iterator[list[T]]:
    """For each subject in order, the results of its parts."""
    ahead, behind = tee((len(stretch), list(_jobs(stretch, measure))) for stretch in _stretches(subjects))
    results = scan.run((task for _, jobs in ahead for _, task in jobs), progress)
    for length, jobs in behind:
        found: list[list[T]] = [[] for _ in range(length)]
        for places, _ in jobs:
            for place, result in zip(places, next(results), strict=True):
                found[place].append(result)
        yield from found


def split(starts: list[int]) -> Iterator[slice]:
    return map(slice, starts, [*starts[1:], None])


def _stretches(subjects: Iterable[Subject]) -> Iterator[list[tuple[Subject, int]]]:
    """Each subject with its number of elements."""
    stretch, total = [], 0
    for subject in subjects:
        stretch.append((subject, elements := subject[0].numel if subject else 0))
        total += elements
        if total >= _STRETCH_ELEMENTS or len(stretch) == _STRETCH_SUBJECTS:
            yield stretch
            stretch, total = [], 0
    yield stretch


def _jobs(
    stretch: list[tuple[Subject, int]], measure: Measure[T]
) -> Iterator[tuple[list[int], scan.Task[list[T]]]]:
    """Each task, after the places of the subjects that its results belong to."""
    small: dict[tuple[str, ...], list[int]] = {}
    for place, (subject, elements) in enumerate(stretch):
        if elements > SMALL_ELEMENTS:
            yield from (([place], task) for task in _cut(subject, elements, measure))
        elif elements:
            small.setdefault(tuple([tensor.dtype.name for tensor in subject]), []).append(place)
    for places in small.values():
        subjects, sizes = zip(*(stretch[place] for place in places), strict=True)
        bounds = list(accumulate(sizes, initial=0))
        read = partial(_read_joined, subjects, bounds)
        yield places, _task(measure, read, bounds[:-1], bounds[-1] * _width(subjects[0]))


def _cut(subject: Subject, elements: int, measure: Measure[T]) -> list[scan.Task[list[T]]]:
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
    measure: Measure[T], read: Callable[[], list[Array]], starts: list[int], nbytes: int
) -> scan.Task[list[T]]:
    return scan.Task(nbytes, partial(_carry_out, measure, read, starts), len(starts))


@np.errstate(all="ignore")
def _carry_out(measure: Measure[T], read: Callable[[], list[Array]], starts: list[int]) -> list[T]:
    return measure(list(map(arithmetic, read())), starts)


def _is_flat(tensor: Tensor) -> TypeGuard[StoredTensor]:
    return isinstance(tensor, StoredTensor) and tensor.contiguous


def _read_box(subject: Subject, box: Box) -> list[Array]:
    return [tensor.read(box).ravel() for tensor in subject]


def _read_span(subject: Sequence[StoredTensor], span: slice) -> list[Array]:
    sides = []
    for side, tensor in enumerate(subject):
        values, raw = _scratch.room(side, tensor.dtype, span.stop - span.start)
        tensor.storage.source.read_into((tensor.offset + span.start) * tensor.dtype.size, raw)
        sides.append(values)
    return sides


def _read_joined(subjects: Sequence[Subject], bounds: list[int]) -> list[Array]:
    sides = []
    for side, tensors in enumerate(zip(*subjects, strict=True)):
        (values, raw), size = _scratch.room(side, tensors[0].dtype, bounds[-1]), tensors[0].dtype.size
        for tensor, start, stop in zip(tensors, bounds, bounds[1:], strict=False):
            if _is_flat(tensor):
                tensor.storage.source.read_into(tensor.offset * size, raw[start * size : stop * size])
            else:
                values[start:stop] = tensor.read(next(boxes(tensor.shape, stop - start))).ravel()
        sides.append(values)
    return sides


class _Scratch(threading.local):
    """A buffer for each side, which a thread reuses."""

    def __init__(self) -> None:
        self._buffers = [memoryview(b"")] * 2

    def room(self, side: int, dtype: DType, elements: int) -> tuple[Array, memoryview]:
        """The same memory as values and as bytes."""
        if len(self._buffers[side]) < elements * dtype.size:
            # Unlike numpy's, this memory starts on a cache line, where arithmetic is a sixth quicker.
            self._buffers[side] = memoryview(mmap(-1, TASK_ELEMENTS * dtype.size, access=ACCESS_COPY))
        raw = self._buffers[side][: elements * dtype.size]
        return np.frombuffer(raw, dtype.numpy()), raw


_scratch = _Scratch()
