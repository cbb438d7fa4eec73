"""Jobs run one after another, whatever becomes of each."""

import threading

import pytest
import torch

import explorer
from explorer.output.write.queue import JobQueue
from tests.support import files_here


@pytest.fixture
def jobs():
    """One that fails, one that is cancelled while it waits, and a sound one. All have ended."""
    torch.save({f"w{n}": torch.full((1 << 20,), n) for n in range(4)}, "in.pth")
    queue, go = JobQueue(), threading.Event()
    queue.submit("wait", lambda progress: go.wait())
    jobs = [
        queue.submit(
            out, lambda progress, source=source, out=out: explorer.export(source, out, progress=progress)
        )
        for source, out in (("missing.pth", "a.pth"), ("in.pth", "b.pth"), ("in.pth", "c.pth"))
    ]
    jobs[1].cancel()
    go.set()
    jobs[2].future.exception()
    queue.close()
    return jobs


def test_the_queue_goes_on_after_a_failure_and_a_cancel(jobs):
    outcomes = [type(job.future.exception()) for job in jobs]
    assert outcomes == [explorer.Unreadable, explorer.Cancelled, type(None)]
    assert files_here() == ["c.pth", "in.pth"]


def test_a_finished_job_shows_its_whole_progress(jobs):
    assert jobs[2].progress.fraction > 0.99
