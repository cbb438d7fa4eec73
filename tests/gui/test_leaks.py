"""The search for leaks, which runs after every test of the window, finds what is planted."""

import threading

import pytest

from explorer.gui.tasks import background
from tests.gui.inputs import SAMPLE
from tests.gui.leaks import needs_proc


def test_a_tab_that_is_kept_is_noticed(user, leaks):
    kept = [user.open(SAMPLE)]
    user.pick("File", "Close Tab")
    assert leaks.found() == ["CheckpointTab"]
    kept.clear()


@needs_proc
def test_a_file_that_is_kept_is_noticed(user, leaks):
    kept = [user.open(SAMPLE).document.checkpoint.tensors[0]]
    user.pick("File", "Close Tab")
    assert leaks.found() == ["FileSource", "file epoch_2.pth"]
    kept.clear()


def test_a_task_that_goes_on_is_noticed(user, leaks):
    stop = threading.Event()
    background.Latest(user.window, print).start(lambda progress: stop.wait(20), lambda _: None)
    found = leaks.found(seconds=0.05)
    stop.set()
    assert [one.split()[0] for one in found] == ["task"]


def test_a_thread_that_goes_on_fails_the_test(leaks):
    stop = threading.Event()
    threading.Thread(target=stop.wait, name="planted").start()
    with pytest.raises(AssertionError, match="thread planted"):
        leaks.require_none()
    stop.set()
