"""The document alone, with a worker that moves only when the test says so."""

import gc
import subprocess
import sys
from concurrent.futures import Future
from pathlib import Path

import pytest
import torch

from explorer.documents.document import Document
from explorer.documents.states import EditsDoNotFit
from explorer.edits.settings import SetValue


class Owner:
    def __init__(self):
        torch.save({"w": torch.ones(3), "epoch": 1, "step": 1}, "in.pth")
        self.started, self.errors = [], []
        self.document = Document(
            Path("in.pth").absolute(), lambda *task: self.started.append(task), lambda: None
        )
        self.document.open(self.errors.append)
        self.finish()

    def set(self, key, value):
        self.document.apply((SetValue(key, value),), self.errors.append)

    def finish(self, count=100):
        while self.started and count:
            work, _, then = self.started.pop(0)
            future = Future()
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
            then(future)
            count -= 1

    def values(self):
        return self.document.checkpoint["epoch"], self.document.checkpoint["step"]


@pytest.fixture
def owner():
    owner = Owner()
    yield owner
    vars(owner).clear()
    gc.collect()


def test_it_needs_no_qt():
    script = "import sys, explorer.documents.document; sys.exit('PySide6' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("finished", range(3))
def test_an_edit_is_kept_at_whatever_moment_of_a_reload_it_is_made(owner, finished):
    owner.set("epoch", 7)
    owner.document.reload(owner.errors.append)
    owner.finish(finished)
    owner.set("step", 9)
    owner.finish()
    assert owner.values() == (7, 9)


def test_undo_and_redo_reach_across_a_reload(owner):
    document, failed = owner.document, owner.errors.append
    owner.set("epoch", 7)
    owner.set("epoch", 8)
    owner.set("epoch", 9)
    document.undo(failed)
    owner.finish()
    torch.save({"w": torch.ones(3), "epoch": 2, "step": 2}, "in.pth")
    document.reload(failed)
    seen = []
    for move in (document.undo, document.undo, document.redo, document.redo, document.redo):
        move(failed)
        owner.finish()
        seen.append(owner.values())
    assert seen == [(7, 2), (2, 2), (7, 2), (8, 2), (9, 2)]


def test_a_refused_edit_does_not_stop_the_next(owner):
    owner.set("missing", 7)
    owner.set("step", 9)
    owner.finish()
    assert owner.values() == (1, 9)
    assert len(owner.errors) == 1


def test_a_file_that_refuses_the_edits_leaves_the_earlier_version_open(owner):
    owner.set("epoch", 7)
    torch.save({"w": torch.ones(3)}, "in.pth")
    owner.document.reload(owner.errors.append)
    owner.finish()
    assert [type(error) for error in owner.errors] == [EditsDoNotFit]
    assert owner.values() == (7, 1)


def test_edits_behind_a_cancelled_reload_go_on_and_what_waited_is_told(owner):
    outcomes, loaded = [], owner.document.state.loaded
    owner.document.reload(owner.errors.append)
    owner.set("step", 9)
    owner.document.when_settled(lambda: outcomes.append("then"), lambda: outcomes.append("otherwise"))
    owner.document.cancel()
    owner.finish()
    assert owner.values() == (1, 9)
    assert owner.document.state.loaded is loaded
    assert outcomes == ["otherwise"]


def test_a_closed_document_calls_nobody_back(owner):
    owner.set("missing", 7)
    owner.document.when_settled(pytest.fail, pytest.fail)
    owner.document.close()
    owner.finish()
    assert owner.errors == []
