"""Finds what has outlived its tab."""

import gc
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication, QDialog

from explorer.core.checkpoint import Checkpoint
from explorer.core.resources import resource
from explorer.documents.document import Document
from explorer.gui.tab import Tab
from explorer.gui.tasks import memory
from explorer.storage.local import FileSource
from tests.support import CORPUS

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
# These wait for more work for as long as the program runs, and hold nothing meanwhile.
_POOLS = ("window_", "scan_", "compute_", "fsspecIO", "asyncio_")


def _is_expected(thread):
    # The tests' web server has a thread for each connection that is kept alive.
    return thread.name.startswith(_POOLS) or thread.name.endswith("(process_request_thread)")


def descriptors(*folders, pid="self"):
    """The files under `folders` that a process has open, deleted ones too."""
    found = []
    for link in Path(f"/proc/{pid}/fd").glob("*"):
        with suppress(OSError):
            found.append(Path(os.readlink(link)))  # noqa: PTH115
    return [path for path in found if any(path.is_relative_to(folder.resolve()) for folder in folders)]


def tidy(seconds=20):
    """Runs the window until it has no work and nothing left to free."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        QApplication.processEvents()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        if memory.is_tidy():
            return
        time.sleep(0.002)


class Leaks:
    """It sees the objects that were made after the last gc.freeze(), and collects none itself."""

    def __init__(self, scratch, fixtures):
        self._fixtures = fixtures
        self._folders = (scratch, resource("samples"), CORPUS)
        self._threads = set(threading.enumerate())
        self._descriptors = set(descriptors(*self._folders))
        self._failed = False

    def found(self, seconds=20):
        tidy(seconds)
        kinds = (Tab, QDialog, Document, Checkpoint, FileSource)
        # Not isinstance: it would wake proxies of other libraries.
        objects = [one for one in gc.get_objects() if issubclass(type(one), kinds)]
        # pytest holds what a fixture gave until the test is over. Emptied, a tab holds nothing itself.
        given = {id(one) for one in self._fixtures.values() if isinstance(one, Tab) and not vars(one)}
        alive = [type(one).__name__ for one in objects if id(one) not in given]
        threads = [one for one in threading.enumerate() if one not in self._threads]
        return [
            *sorted(set(alive)),
            *(f"task {number}" for number in memory.tasks),
            *(f"thread {one.name}" for one in threads if not _is_expected(one)),
            *(f"file {path.name}" for path in set(descriptors(*self._folders)) - self._descriptors),
        ]

    def require_none(self):
        if self._failed:
            return
        found = self.found()
        if found:
            # A thread that has been told to end may need a moment.
            time.sleep(0.5)
            found = self.found(seconds=1)
        self._failed = bool(found)
        assert not found, f"These outlived their tabs: {found}"
