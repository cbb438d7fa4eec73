"""An edit is never lost while it is being applied or saved, or while the file is reloaded."""

import threading
from pathlib import Path

import pytest
import torch

from explorer.documents import states
from explorer.edits.groups import DropGroups
from explorer.gui.checkpoint.optimizer.groups import LR, LR_MULT
from tests.gui.checkpoint.editing import (
    PLACES,
    in_base,
    in_inspector,
    in_multiplier,
    on_optimizer_page,
    rates,
    save_as,
    scheduled_run,
)
from tests.support import (
    files_here,
)


@pytest.fixture
def tab(user):
    return on_optimizer_page(user, scheduled_run())


@pytest.fixture
def hold(monkeypatch):
    """Call it with the name of a function in `states`, which then waits until the event is set."""
    go = threading.Event()

    def held(name):
        work = getattr(states, name)
        monkeypatch.setattr(states, name, lambda *arguments: go.wait() and work(*arguments))
        return go

    yield held
    go.set()


def test_a_save_waits_for_the_edit_that_is_being_applied(user, tab, hold):
    go = hold("applied")
    in_multiplier(user, tab)
    user.choose_file("out.pth")
    user.pick("File", "Save As", settle=False)
    user.wait(tab.working.isVisible)
    assert files_here() == ["in.pth"]
    go.set()
    user.finish_jobs()
    assert rates(torch.load("out.pth")) == [0.1, 0.1, 0.5]


def test_an_edit_that_is_being_applied_counts_as_unsaved(user, tab, hold):
    go = hold("applied")
    in_multiplier(user, tab).enter()
    asked = user.answer("Cancel")
    user.pick("File", "Quit", settle=False)
    go.set()
    assert "not saved" in asked[0]


@pytest.mark.parametrize("type_it", [in_multiplier, in_base, in_inspector])
def test_a_reload_that_ends_while_the_user_types_takes_nothing_away(user, tab, hold, type_it):
    go, before = hold("load"), tab.document.state.loaded
    user.pick("File", "Reload", settle=False)
    field = type_it(user, tab)
    go.set()
    user.settle()
    assert tab.document.state.loaded is not before
    assert field.isVisible()
    read, expected = PLACES[type_it]
    assert read(save_as(user, "out.pth")) == expected


def test_a_reload_that_ends_under_a_dialog_waits_for_it(user, tab, hold):
    def fill(dialog):
        dialog.glob.setText("neck.*")
        go.set()
        user.wait(lambda: not tab.busy)
        user.type_into(dialog.lr_mult, "3")

    go = hold("load")
    user.pick("File", "Reload", settle=False)
    user.in_next_dialog(fill)
    user.press(tab.optimizer, "Edit by name…")
    assert "0.3" in user.cells(tab.optimizer.table, LR)


def test_a_value_typed_for_a_group_that_has_moved_meanwhile_is_refused(user, tab, hold):
    go = hold("applied")
    tab.apply(DropGroups(("0",)))
    user.edit_cell(tab.optimizer.table, 1, LR_MULT, "5", enter=False).enter()
    go.set()
    user.settle()
    assert user.cells(tab.optimizer.table, LR) == ["0.1", "1"]
    assert "groups changed" in tab.optimizer.banner.message.text()


def queued_save(user, name):
    """Returns the event that lets it start."""
    go = threading.Event()
    user.window.jobs.queue.submit("earlier", lambda progress: go.wait(20))
    user.choose_file(name)
    user.pick("File", "Save As")
    user.wait(user.window.jobs.rows)
    return go


def test_edits_are_unsaved_until_the_save_has_ended(user, tab):
    in_multiplier(user, tab)
    go = queued_save(user, "out.pth")
    assert tab.modified
    go.set()
    user.wait(lambda: not tab.modified)
    assert Path("out.pth").exists()


@pytest.mark.parametrize("ending", ["Cancelled", "Failed"])
def test_a_save_that_does_not_succeed_leaves_the_edits_unsaved(user, tab, ending):
    in_multiplier(user, tab)
    go = queued_save(user, "out.pth")
    if ending == "Cancelled":
        user.press(user.window.jobs, "Cancel")
    else:
        Path("out.pth").mkdir()
    go.set()
    assert user.finish_jobs()[0].startswith(ending)
    user.settle()
    assert tab.modified


def test_an_edit_made_during_a_save_in_place_is_applied_once_and_stays_unsaved(user, tab):
    tab.apply(DropGroups(("0",)))
    user.answer("Replace")
    go = queued_save(user, "in.pth")
    in_inspector(user, tab).enter()
    go.set()
    user.finish_jobs()
    user.pick("File", "Reload")
    assert rates(tab.document.checkpoint.root) == [0.1, 1]
    assert [change.path for change in tab.document.edited.changes] == ["epoch"]
    assert tab.modified
