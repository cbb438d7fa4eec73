"""The queue of background jobs."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING

from explorer.core.progress import Progress

if TYPE_CHECKING:
    from explorer.output.engine import Report


@dataclass(frozen=True, eq=False)
class Job:
    title: str
    progress: Progress
    future: Future[Report]

    def cancel(self) -> None:
        self.progress.cancel()


class JobQueue:
    """Runs jobs one after another in the background. One that fails does not stop the rest."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "export")
        self.jobs: list[Job] = []

    def submit(self, title: str, work: Callable[[Progress], Report]) -> Job:
        progress = Progress()

        def run() -> Report:
            progress.check()
            return work(progress)

        job = Job(title, progress, self._executor.submit(run))
        self.jobs = [*self.unfinished, job]
        return job

    @property
    def unfinished(self) -> list[Job]:
        return [job for job in self.jobs if not job.future.done()]

    def close(self) -> None:
        """Cancel everything, and wait for the running job to clear up after itself."""
        for job in self.jobs:
            job.cancel()
        self._executor.shutdown()
