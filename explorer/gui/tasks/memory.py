"""Frees what the window is done with, on the window's thread and without a stall.

Python's automatic collection is off, because a Qt object must not die on a worker.
"""

import gc
import sys
import time
import weakref
from collections.abc import Callable
from functools import cache

from PySide6.QtCore import QObject, QTimer
from PySide6.QtWidgets import QWidget
from shiboken6 import isValid

from explorer.core import speed
from explorer.core.checkpoint import Checkpoint

_COLLECT_MILLISECONDS = 250
# Both count the objects that were made since the last collection.
_YOUNG_GARBAGE = 20_000
_LARGE_TREE = 60_000
_SLICE_SECONDS = 0.01
# A worker lets go of its result a moment after it has delivered it.
_GRACE_MILLISECONDS = 20
# One in the list of garbage, and one as the argument of getrefcount.
_LAST_REFERENCES = 2

# What each background task holds, until it has reported back.
tasks: dict[int, Callable[[], None]] = {}
_garbage: list[object] = []
# Each discarded widget with its descendants, until Qt has deleted them.
_discarded: list[list[QObject]] = []
_expected_dead: list[weakref.ref[object]] = []
_collection_due = False


def release(*values: object) -> None:
    """Takes over the caller's references. Freed at once, 100,000 tensors would hold up every thread."""
    _garbage.extend(values)
    if not _timer().isActive():
        _timer().start(_GRACE_MILLISECONDS)


def collect_soon(*expected_dead: object) -> None:
    """Looks for cycles when the background is quiet; among older objects, only if one of these is alive."""
    global _collection_due
    _collection_due = True
    _expected_dead.extend(map(weakref.ref, expected_dead))
    release()


def expect_freed(checkpoint: Checkpoint) -> None:
    """A tensor is watched too, since a cycle can hold the tree without the checkpoint."""
    collect_soon(checkpoint, *(tensor for _, tensor in checkpoint.tensors[:1]))


def discard(widget: QWidget) -> None:
    """Deletes the widget, and releases all that it and its children refer to."""
    family = [widget, *widget.findChildren(QObject)]
    _discarded.append([one for one in family if one is widget or type(one).__module__.startswith("explorer")])
    # No search for children may find it now: PySide would then keep its Python half for ever.
    widget.setParent(None)
    widget.destroyed.connect(lambda: release())
    widget.deleteLater()


def is_tidy() -> bool:
    return not (tasks or _garbage or _discarded or _collection_due)


@cache
def _timer() -> QTimer:
    timer = QTimer(singleShot=True)
    timer.timeout.connect(_tidy)
    return timer


def _tidy() -> None:
    _empty_deleted_widgets()
    if _garbage:
        _free_some()
        _timer().start(1)
    elif _collection_due and not (tasks or _discarded):
        _collect_cycles()


def _empty_deleted_widgets() -> None:
    """A widget's attributes lead back to it, so its Python half would outlive Qt's."""
    for family in [family for family in _discarded if not isValid(family[0])]:
        _discarded.remove(family)
        for member in family:
            _garbage.append(vars(member).copy())
            vars(member).clear()


def _free_some() -> None:
    end = time.monotonic() + _SLICE_SECONDS
    while _garbage and time.monotonic() < end:
        if sys.getrefcount(_garbage[-1]) == _LAST_REFERENCES:
            # It is about to die. What it holds is kept alive, to wait for a turn of its own.
            _garbage.extend(filter(gc.is_tracked, gc.get_referents(_garbage.pop())))
        else:
            _garbage.pop()
    if _garbage:
        # Freeing lowers the count of new objects, which could hide a tree that is being built meanwhile.
        gc.freeze()


def _collect_cycles() -> None:
    global _collection_due
    _collect_young(at_least=0)
    if any(ref() is not None for ref in _expected_dead):
        gc.unfreeze()
        gc.collect()
        gc.freeze()
    _collection_due = False
    _expected_dead.clear()
    QTimer.singleShot(_GRACE_MILLISECONDS, _return_to_system)


def _return_to_system() -> None:
    # Each name in Python's cache of attributes pins a megabyte of the heap that a tree was spread over.
    if sys.version_info >= (3, 13):
        sys._clear_internal_caches()
    else:
        sys._clear_type_cache()
    speed.return_freed_memory()


def collect_regularly(owner: QObject) -> None:
    collector = QTimer(owner, interval=_COLLECT_MILLISECONDS)
    collector.timeout.connect(lambda: _collect_young(at_least=_YOUNG_GARBAGE))
    collector.start()


def _collect_young(at_least: int) -> None:
    """No object is looked at twice: the loaded modules alone would take 100 ms.

    Trees have no cycles to speak of, so a large one is not looked at at all.
    """
    new = gc.get_count()[0]
    if new >= at_least:
        if new < _LARGE_TREE:
            gc.collect()
        gc.freeze()
