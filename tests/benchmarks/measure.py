"""Times one whole process, and the machine itself."""

import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

_CHUNK = 1 << 20


class Timing(NamedTuple):
    seconds: float
    peak_bytes: int
    last_error_line: str


def cores():
    return sorted(os.sched_getaffinity(0))


def outputs():
    return [path for path in Path("out").rglob("*") if path.is_file()]


def timed(command, window_title=None):
    """Until it exits and what it left in out/ is on disk, or until its window shows the title."""
    with tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        if window_title:
            search = ["xdotool", "search", "--onlyvisible", "--name", f"^{window_title} "]
            while subprocess.run(search, capture_output=True).returncode:
                assert process.poll() is None, "the window never filled"
                assert time.perf_counter() < started + 60, "the window never filled"
                time.sleep(0.01)
            seconds = time.perf_counter() - started
            process.terminate()
        _, status, usage = os.wait4(process.pid, 0)
        if not window_title:
            for output in outputs():
                with output.open("rb") as file:
                    os.fsync(file.fileno())
            seconds = time.perf_counter() - started
        errors.seek(0)
        said = errors.read()
    process.returncode = os.waitstatus_to_exitcode(status)
    # A diff that finds differences exits 1.
    assert window_title or (process.returncode in (0, 1) and "Traceback" not in said), said
    return Timing(seconds, usage.ru_maxrss * 1024, said.strip().rpartition("\n")[2])


def evict(path):
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def seconds_to_read(paths):
    """Every core copying from the cache or the disk, and computing nothing."""

    def read(part):
        buffer = bytearray(_CHUNK)
        for path in paths:
            with path.open("rb", buffering=0) as file:
                share = path.stat().st_size // threads + 1
                for offset in range(part * share, (part + 1) * share, _CHUNK):
                    os.preadv(file.fileno(), [buffer], offset)

    threads, started = len(cores()), time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read, range(threads)))
    return time.perf_counter() - started


def seconds_to_write(size):
    """Writing that many bytes from memory, and syncing them meanwhile."""
    chunk = os.urandom(_CHUNK)
    with tempfile.TemporaryFile(dir="out", buffering=0) as file, ThreadPoolExecutor(1) as background:
        started, syncing = time.perf_counter(), None
        for offset in range(0, size, _CHUNK):
            file.write(chunk)
            if not offset % (16 * _CHUNK) and (not syncing or syncing.done()):
                syncing = background.submit(os.fdatasync, file.fileno())
        os.fsync(file.fileno())
        return time.perf_counter() - started
