"""The queue of background jobs."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING

from explorer.core.progress import Progress

if TYPE_CHECKING:
    from explorer.output.write.engine import Report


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
        # A job that has ended is forgotten, since its report holds the checkpoint that it read.
        self._jobs: set[Job] = set()

    def submit(self, title: str, work: Callable[[Progress], Report]) -> Job:
        progress = Progress()

        def run() -> Report:
            progress.check()
            return work(progress)

        job = Job(title, progress, self._executor.submit(run))
        self._jobs.add(job)
        job.future.add_done_callback(lambda _: self._forget_finished())
        return job

    @property
    def unfinished(self) -> list[Job]:
        return [job for job in self._jobs.copy() if not job.future.done()]

    def _forget_finished(self) -> None:
        self._jobs.difference_update([job for job in self._jobs.copy() if job.future.done()])

    def close(self) -> None:
        """Cancel everything, and wait for the running job to clear up after itself."""
        for job in self.unfinished:
            job.cancel()
        self._executor.shutdown()
