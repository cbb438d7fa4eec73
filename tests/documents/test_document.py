"""The document alone, without a window."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from explorer.core.errors import Unreadable
from explorer.documents.loading import load_early
from explorer.documents.states import EditsDoNotFit


def test_it_needs_no_qt():
    script = "import sys, explorer.documents.comparison; sys.exit('PySide6' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_first_load_that_failed_can_be_tried_again(unopened):
    Path("in.pth").rename("away")
    unopened.open()
    unopened.finish()
    assert not unopened.document.is_open
    Path("away").rename("in.pth")
    unopened.open()
    unopened.finish()
    assert unopened.values() == (1, 1)


def test_a_document_that_is_closed_while_it_loads_stays_closed(unopened):
    unopened.open()
    unopened.document.close()
    unopened.finish()
    assert not unopened.document.is_open


def loaded_early(path):
    early = load_early([path])[path]
    early.future.exception()
    return early


def test_an_early_load_that_has_ended_needs_no_worker(unopened):
    unopened.open(loaded_early(unopened.document.path))
    assert unopened.values() == (1, 1)


def test_an_early_load_that_failed_is_reported(unopened):
    Path("in.pth").unlink()
    unopened.open(loaded_early(unopened.document.path))
    unopened.finish()
    assert [type(error) for error in unopened.errors] == [Unreadable]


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


def test_edits_behind_a_cancelled_reload_go_on(owner):
    loaded = owner.document.state.loaded
    owner.document.reload(owner.errors.append)
    owner.set("step", 9)
    owner.document.cancel()
    owner.finish()
    assert owner.values() == (1, 9)
    assert owner.document.state.loaded is loaded


def test_a_command_that_waited_for_a_cancelled_reload_is_told(owner):
    outcomes = []
    owner.document.reload(owner.errors.append)
    owner.set("step", 9)
    owner.document.when_settled(lambda: outcomes.append("then"), lambda: outcomes.append("otherwise"))
    owner.document.cancel()
    owner.finish()
    assert outcomes == ["otherwise"]


def test_a_closed_document_calls_nobody_back(owner):
    owner.set("missing", 7)
    owner.document.when_settled(pytest.fail, pytest.fail)
    owner.document.close()
    owner.finish()
    assert owner.errors == []
