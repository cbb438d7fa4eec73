"""The statistics that a tab's tree, map and health check share. The tree's scan takes visible rows first."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer, Signal

from explorer.core.errors import CheckpointError
from explorer.core.progress import Progress, check
from explorer.core.tensor import Tensor
from explorer.documents.blocks import ANY_NUMBER, Repeated
from explorer.documents.entries import Entry
from explorer.gui.tasks.background import Latest

if TYPE_CHECKING:
    from explorer.analysis.measures.statistics import Statistics

_BATCH_BYTES = 64 << 20
_BATCH_TENSORS = 500
_REPAINT_MILLISECONDS = 150
_NUMBERS = re.compile(rf"[\d{ANY_NUMBER}]+")


def _branches_above(path: str) -> Iterator[str]:
    """The path of a module keeps its final dot."""
    for at, letter in enumerate(path):
        if letter == ".":
            yield path[: at + 1]
        elif letter == "/":
            yield path[:at]


class StatisticsCache(QObject):
    changed = Signal()

    def __init__(self, parent: QObject, failed: Callable[[CheckpointError], None]) -> None:
        super().__init__(parent)
        # A tensor keeps its values through edits, so these outlive the tree that they were computed for.
        self.known: dict[Tensor, Statistics | None] = {}
        # "NaN" or "Inf", by the path of a tensor and of each branch above it.
        self._faulty: dict[str, str] = {}
        # Those paths by what they are without their numbers, as a folded row may stand for 100,000 others.
        self._alike: dict[str, list[str]] = {}
        self._faulty_tensors: set[Tensor] = set()
        self._urgent: deque[Entry] = deque()
        self._failed = failed
        self._scan = Latest(self, self._fail)
        self._repaint = QTimer(self, interval=_REPAINT_MILLISECONDS)
        self._repaint.timeout.connect(self.changed)

    @property
    def busy(self) -> bool:
        return self._scan.progress is not None

    def fault_under(self, entry: Entry) -> str:
        """NaN, Inf or nothing."""
        if not isinstance(entry, Repeated):
            return self._faulty.get(entry.path, "")
        alike = self._alike.get(_NUMBERS.sub("", entry.path), [])
        pattern = r"\d+".join(map(re.escape, entry.path.split(ANY_NUMBER)))
        return next((self._faulty.get(path, "") for path in alike if re.fullmatch(pattern, path)), "")

    def paths_with_nan(self) -> set[str]:
        return {path for path, fault in self._faulty.copy().items() if fault == "NaN"}

    def record(self, path: str, tensor: Tensor, statistics: "Statistics | None") -> None:
        self.known[tensor] = statistics
        if statistics is None or not (statistics.nan or statistics.inf):
            return
        self._faulty_tensors.add(tensor)
        for marked in (*_branches_above(path), path):
            if marked not in self._faulty:
                self._alike.setdefault(_NUMBERS.sub("", marked), []).append(marked)
            if statistics.nan:
                self._faulty[marked] = "NaN"
            else:
                self._faulty.setdefault(marked, "Inf")

    def forget_faults(self) -> None:
        """For when paths may have come to mean other tensors."""
        self._faulty, self._alike = {}, {}

    def find_faults(self, entries: list[Entry]) -> None:
        """Marks the tensors that are known to have faults, under the paths that they have now."""
        self.forget_faults()
        if self._faulty_tensors:
            self.mark_faults((entry.path, entry.value) for entry in entries if self.is_faulty(entry.value))

    def mark_faults(self, tensors: Iterable[tuple[str, Tensor]]) -> None:
        """Under these paths, as far as their statistics are known."""
        for path, tensor in tensors:
            if found := self.known.get(tensor):
                self.record(path, tensor, found)

    def is_faulty(self, tensor: Tensor) -> bool:
        return tensor in self._faulty_tensors

    def prefer(self, entries: list[Entry]) -> None:
        """They go first in the running scan."""
        self._urgent = deque(entries)

    def scan(self, entries: list[Entry]) -> None:
        self._repaint.start()
        self._scan.start(lambda progress: self._work(iter(entries), progress), lambda _: self.stop())

    def stop(self) -> None:
        self._scan.cancel()
        self._repaint.stop()
        self.changed.emit()

    def _fail(self, error: CheckpointError) -> None:
        self.stop()
        self._failed(error)

    def _work(self, rest: Iterator[Entry], progress: Progress) -> None:
        from explorer.analysis.measures.statistics import statistics_of_all

        while batch := self._next_batch(rest):
            results = statistics_of_all(list(batch.values()), progress)
            for (path, tensor), statistics in zip(batch.items(), results, strict=True):
                self.record(path, tensor, statistics)

    def _next_batch(self, rest: Iterator[Entry]) -> dict[str, Tensor]:
        batch: dict[str, Tensor] = {}
        nbytes, urgent = 0, self._urgent
        while nbytes < _BATCH_BYTES and len(batch) < _BATCH_TENSORS:
            entry = urgent.popleft() if urgent else next(rest, None)
            if entry is None:
                break
            check()
            tensor = entry.tensor
            if tensor is None or entry.dropped:
                continue
            if tensor in self.known:
                self.record(entry.path, tensor, self.known[tensor])
            else:
                batch[entry.path] = tensor
                nbytes += entry.nbytes
        return batch
