"""What is typed without Enter, or is still being applied, is never lost."""

import sys
import threading
from pathlib import Path

import pytest
import torch
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog

from explorer.core.resources import resource
from explorer.documents import states
from explorer.edits.groups import DropGroups
from explorer.gui.checkpoint.optimizer.groups import LR, LR_MULT
from tests.gui.test_browsing import select
from tests.gui.test_comparing import compared
from tests.gui.test_exporting import export, export_dialog
from tests.screen import needs_screen, virtual_screen, wait_until
from tests.support import files_here, save_run, three_group_run, train


@pytest.fixture
def tab(user):
    model, optimizer = three_group_run()
    train(model, optimizer)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10)
    tab = user.open(save_run("in.pth", model, optimizer, scheduler, epoch=1))
    user.pick("View", "Optimizer")
    return tab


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


def in_multiplier(user, tab, text="5"):
    return user.edit_cell(tab.optimizer.table, 2, LR_MULT, text, enter=False)


def in_base(user, tab, text="0.2"):
    user.type_into(tab.optimizer.base_lr, text, enter=False)
    return tab.optimizer.base_lr


def in_pane(user, tab, page, name, text):
    tab.optimizer.selection.setCurrentIndex(page)
    table = tab.optimizer.selection.currentWidget()
    return user.edit_cell(table, user.cells(table, 0).index(name), 1, text, enter=False)


def in_settings(user, tab, text="0.25"):
    return in_pane(user, tab, 1, "dampening", text)


def in_scheduler(user, tab, text="20"):
    return in_pane(user, tab, 2, "step_size", text)


def in_inspector(user, tab, text="7"):
    field = select(user, tab, "epoch").field
    user.type_into(field, text, enter=False)
    return field


def rates(saved):
    return [group["lr"] for group in saved["optimizer"]["param_groups"]]


PLACES = {
    in_multiplier: (rates, [0.1, 0.1, 0.5]),
    in_base: (rates, [0.2, 0.2, 2]),
    in_settings: (lambda saved: saved["optimizer"]["param_groups"][0]["dampening"], 0.25),
    in_scheduler: (lambda saved: saved["scheduler"]["step_size"], 20),
    in_inspector: (lambda saved: saved["epoch"], 7),
}


def save_as(user, name):
    user.choose_file(name)
    user.pick("File", "Save As")
    user.wait(lambda: user.window.tab.name == name)
    return torch.load(name)


@pytest.fixture
def no_file_dialog(monkeypatch):
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_, **__: pytest.fail("a name was asked for"))


@pytest.mark.parametrize("type_it", PLACES)
def test_a_value_typed_without_enter_is_saved(user, tab, type_it):
    read, expected = PLACES[type_it]
    type_it(user, tab)
    assert read(save_as(user, "out.pth")) == expected
    assert not tab.unsaved


@pytest.mark.parametrize("type_it", PLACES)
def test_a_bad_value_typed_without_enter_stops_the_save(user, tab, type_it, no_file_dialog):
    type_it(user, tab, "abc")
    user.pick("File", "Save As")
    assert tab.not_done.message.text().startswith("Nothing was saved")
    assert tab.not_done.isVisible()


def test_a_bad_value_on_another_page_comes_into_view(user, tab, no_file_dialog):
    field = in_base(user, tab, "abc")
    user.pick("View", "Tensors")
    user.pick("File", "Save As")
    assert field.isVisible()


def test_a_value_typed_without_enter_is_exported(user, tab):
    in_multiplier(user, tab)
    export(user, export_dialog(user, "Same checkpoint on CPU"))
    assert rates(torch.load("in_cpu.pth")) == [0.1, 0.1, 0.5]


@needs_screen
def test_the_shortcuts_reach_past_a_cell_that_is_being_typed_in_on_a_real_screen():
    save_run("in.pth", *three_group_run())
    with virtual_screen() as screen, screen.running(sys.executable, "-m", "explorer", "in.pth"):
        screen.press("^in.pth", "ctrl+2", "Down", "Down", "Right", "Right", "Right", "5", "ctrl+q")
        screen.press("^Checkpoint Explorer$", "Escape")
        screen.press("^in.pth", "ctrl+e")
        screen.press("^Export in", "Escape")
        screen.press("^in.pth", "2", "ctrl+s")
        screen.press("^Save as", "Return")
        wait_until(Path("in_edited.pth").exists)
    assert rates(torch.load("in_edited.pth")) == [0.1, 0.1, 0.2]


def test_a_value_typed_without_enter_is_compared(user, tab):
    in_inspector(user, tab)
    user.in_next_dialog(lambda dialog: user.press(dialog, "Compare"))
    user.pick("Tools", "Compare")
    assert "epoch 1 → 7" in compared(user).summary.text()


def test_a_value_typed_without_enter_outlives_a_reload(user, tab):
    in_multiplier(user, tab)
    user.pick("File", "Reload")
    assert user.cells(tab.optimizer.table, LR) == ["0.1", "0.1", "0.5"]


@pytest.mark.parametrize("command", ["Quit", "Close Tab"])
@pytest.mark.parametrize("text", ["5", "abc"])
def test_leaving_with_a_typed_value_asks_and_keeps_it(user, tab, command, text):
    field = in_multiplier(user, tab, text)
    asked = user.answer("Cancel")
    user.pick("File", command)
    assert "saved" in asked[0]
    assert field.isVisible()
    assert field.text() == text


@pytest.mark.parametrize("type_it", [in_multiplier, in_base, in_inspector])
def test_escape_takes_a_typed_value_back(user, tab, type_it):
    user.qtbot.keyClick(type_it(user, tab), Qt.Key.Key_Escape)
    user.settle()
    assert not tab.unsaved


def test_selecting_another_key_enters_the_inspectors_value(user, tab):
    in_inspector(user, tab)
    select(user, tab, "model")
    user.settle()
    assert tab.document.checkpoint["epoch"] == 7


def test_clicking_away_enters_the_value_for_all_rows_that_were_selected(user, tab):
    table = tab.optimizer.table
    table.select_ranges([(1, 2)])
    user.edit_cell(table, 1, LR_MULT, "2", select=False, enter=False)
    user.click_row(table, 0)
    user.settle()
    assert user.cells(table, LR) == ["0.1", "0.2", "0.2"]


def test_a_typed_value_that_would_not_hold_stops_the_save(user, no_file_dialog):
    tab = user.open(resource("samples/epoch_2.pdparams"))
    user.pick("View", "Optimizer")
    user.edit_cell(tab.optimizer.table, 0, LR, "0.5", enter=False)
    user.pick("File", "Save As")
    assert tab.not_done.message.text().startswith("Nothing was saved")
    assert tab.optimizer.banner.message.text().startswith("Not applied")


@pytest.mark.parametrize("answer", ["Cancel", "scheduler"])
def test_a_typed_value_that_raises_a_question_stops_the_save(user, no_file_dialog, answer):
    first, second = (torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], 0.1) for _ in range(2))
    scheduler, _ = (torch.optim.lr_scheduler.StepLR(one, 10) for one in (first, second))
    torch.save(
        {"a": first.state_dict(), "b": second.state_dict(), "scheduler": scheduler.state_dict()}, "in.pth"
    )
    tab = user.open("in.pth")
    user.pick("View", "Optimizer")
    in_base(user, tab)
    asked = user.answer(answer)
    user.pick("File", "Save As")
    assert "which scheduler" in asked[0]
    assert tab.not_done.isVisible()
    assert tab.optimizer.base_lr.text() == ("0.1" if answer == "Cancel" else "0.2")


def test_a_save_waits_for_the_edit_that_is_being_applied(user, tab, hold):
    go = hold("apply_edits")
    in_multiplier(user, tab)
    user.choose_file("out.pth")
    user.pick("File", "Save As", settle=False)
    user.wait(tab.working.isVisible)
    assert files_here() == ["in.pth"]
    go.set()
    user.finish_jobs()
    assert rates(torch.load("out.pth")) == [0.1, 0.1, 0.5]


def test_an_edit_that_is_being_applied_counts_as_unsaved(user, tab, hold):
    go = hold("apply_edits")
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
    go = hold("apply_edits")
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
