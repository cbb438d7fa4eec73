"""How many threads a job works on, and the pools that hold them."""

import math
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, lru_cache
from pathlib import Path

_OWN_GROUPS = Path("/proc/self/cgroup")
_ALL_GROUPS = Path("/sys/fs/cgroup")
# In a Linux control group of version 2 or 1, the files with its CPU time and the period that this is for.
_QUOTA_FILES = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
_MOST_CHOSEN = 256

_chosen: ContextVar[int | None] = ContextVar("jobs", default=None)


@contextmanager
def exactly(jobs: int) -> Iterator[None]:
    """Inside, this thread's work has that many workers."""
    before = _chosen.set(min(jobs, _MOST_CHOSEN))
    try:
        yield
    finally:
        _chosen.reset(before)


def count(most_by_default: int) -> int:
    """What the user chose, or one for each core. The limit bounds the memory on a large machine."""
    return _chosen.get() or min(cores(), most_by_default)


def cores() -> int:
    """Those that this process may use."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *_quotas()])


@cache
def _quotas() -> list[int]:
    """In cores, of each control group that this process is in: a container's, or a batch job's."""
    found = []
    for folder in _groups():
        for names in _QUOTA_FILES:
            # Without a quota there is no file, or it says "max" or -1.
            with suppress(OSError, ValueError):
                time, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                if time > 0:
                    found.append(math.ceil(time / period))
    return found


def _groups() -> Iterator[Path]:
    with suppress(OSError):
        for line in os.fsdecode(_OWN_GROUPS.read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = Path(path.lstrip("/"))
                yield from (_ALL_GROUPS / controllers / group for group in (own, *own.parents))


@lru_cache(maxsize=4)
def pool(name: str, threads: int) -> ThreadPoolExecutor:
    """Shared by the jobs of one kind. A thread starts only when there is work for it."""
    return ThreadPoolExecutor(threads, thread_name_prefix=name)


if hasattr(os, "register_at_fork"):
    # A forked child has none of the threads, and would wait for them for ever.
    os.register_at_fork(after_in_child=pool.cache_clear)
