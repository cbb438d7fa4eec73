"""Runs scan tasks on Dask workers. A task carries a file's location, so only figures cross the network."""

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
from explorer.core.progress import Progress

T = TypeVar("T")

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
        raise Refused(
            'A cluster needs Dask, which only pip installs: pip install "checkpoint-explorer[dask]"'
        ) from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise Refused(f"Cannot reach a Dask scheduler at {address}: {error}.") from None
    with client:
        yield Cluster(client)


class Cluster:
    """Dask itself runs a lost worker's bundles again on the others."""

    bundle_bytes = 64 << 20
    inline_bytes = 0

    def __init__(self, client: Any) -> None:
        self._client = client
        self._version = version("checkpoint-explorer")

    def submit(self, bundle: list[Callable[[], T]]) -> Any:
        from distributed.protocol.pickle import dumps

        needed = self._version

        # Nested, so that it travels by value. Neither it nor the scheduler needs this package to start.
        def unpack_and_run(packed: bytes) -> list[Any]:
            if (found := version("checkpoint-explorer")) != needed:
                raise ImportError(f"it has version {found}")
            return [task() for task in pickle.loads(packed)]

        return self._client.submit(unpack_and_run, dumps(bundle), pure=False)  # type: ignore[no-untyped-call]

    def threads(self) -> int:
        return sum(self._client.nthreads().values())

    def result(self, future: Any, progress: Progress) -> list[Any]:
        from distributed import KilledWorker

        staffed = time.monotonic()
        try:
            while not self._finished(future):
                progress.check()
                staffed = time.monotonic() if self.threads() else staffed
                if time.monotonic() - staffed > _NO_WORKER_SECONDS:
                    raise CheckpointError(f"The cluster has had no worker for {_NO_WORKER_SECONDS} seconds.")
            return list(future.result())
        except Unreadable as error:
            raise type(error)(f"On a worker, which must see the file at the same place: {error}") from None
        except ImportError as error:
            raise Refused(f"A worker lacks checkpoint-explorer {self._version}: {error}.") from None
        except KilledWorker:
            raise CheckpointError("Workers keep dying on one part of the scan. See their logs.") from None
        except (OSError, CancelledError) as error:
            raise CheckpointError(f"The connection to the cluster was lost: {error}") from None

    @staticmethod
    def _finished(future: Any) -> bool:
        try:
            future.exception(_POLL_SECONDS)
        except TimeoutError:
            return False
        return True
