"""Runs scan tasks on Dask workers. A task carries a file's location, so only results cross the network."""

from __future__ import annotations

import copyreg
import pickle
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any, TypeVar

from explorer.core.errors import CheckpointError, Refused, Unreadable
from explorer.core.messages import tr
from explorer.core.progress import Progress

T = TypeVar("T")

_DISTRIBUTION = "checkpoint-explorer"
_CONNECT_SECONDS = 10
_NO_WORKER_SECONDS = 60
_POLL_SECONDS = 0.25

# A worker cannot report to the user's progress bar, so it gets one that nobody watches.
copyreg.pickle(Progress, lambda _: (Progress, ()))


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    try:
        import distributed
    except ImportError:
        # Not translated: a command.
        command = f'pip install "{_DISTRIBUTION}[dask]"'
        raise Refused(
            tr("A cluster needs Dask, which only pip installs: {command}", command=command)
        ) from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise Refused(
            tr("Cannot reach a Dask scheduler at {address}: {cause}.", address=address, cause=error)
        ) from None
    with client:
        yield Cluster(client)


class Cluster:
    """Dask itself runs a lost worker's bundles again on the others."""

    bundle_bytes = 64 << 20
    inline_bytes = 0

    def __init__(self, client: Any) -> None:
        self._client = client
        self._version = version(_DISTRIBUTION)

    def submit(self, bundle: list[Callable[[], T]]) -> Any:
        from distributed.protocol.pickle import dumps

        needed = self._version
        # The worker fills this in, as it has no translations of ours to go by.
        mismatch = tr("it has version {version}", version="{version}")

        # Nested, so that it travels by value. Neither it nor the scheduler needs this package to start.
        def unpack_and_run(packed: bytes) -> list[Any]:
            found = version(_DISTRIBUTION)
            if found != needed:
                raise ImportError(mismatch.format(version=found))
            return [task() for task in pickle.loads(packed)]

        return self._client.submit(unpack_and_run, dumps(bundle), pure=False)  # type: ignore[no-untyped-call]

    def threads(self) -> int:
        return sum(self._client.nthreads().values())

    def result(self, future: Any, progress: Progress) -> list[Any]:
        from distributed import KilledWorker

        try:
            self._wait_for(future, progress)
            return list(future.result())
        except Unreadable as error:
            raise type(error)(
                tr("On a worker, which must see the file at the same place: {cause}", cause=error)
            ) from None
        except ImportError as error:
            raise Refused(
                tr(
                    "A worker lacks checkpoint-explorer {version}: {cause}.",
                    version=self._version,
                    cause=error,
                )
            ) from None
        except KilledWorker:
            raise CheckpointError(tr("Workers keep dying on one part of the scan. See their logs.")) from None
        except (OSError, CancelledError) as error:
            raise CheckpointError(
                tr("The connection to the cluster was lost: {cause}", cause=error)
            ) from None

    def _wait_for(self, future: Any, progress: Progress) -> None:
        had_a_worker = time.monotonic()
        while not self._finished(future):
            progress.check()
            if self.threads():
                had_a_worker = time.monotonic()
            elif time.monotonic() - had_a_worker > _NO_WORKER_SECONDS:
                raise CheckpointError(
                    tr("The cluster has had no worker for {seconds} seconds.", seconds=_NO_WORKER_SECONDS)
                )

    @staticmethod
    def _finished(future: Any) -> bool:
        try:
            future.exception(_POLL_SECONDS)
        except TimeoutError:
            return False
        return True
