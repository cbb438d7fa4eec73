"""What is typed without Enter is never lost."""

import sys
from pathlib import Path

import pytest
import torch
from PySide6.QtCore import Qt

from explorer.core.resources import resource
from explorer.gui.checkpoint.optimizer.groups import LR, LR_MULT
from tests.gui.actions import compared, select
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
from tests.gui.exporting import export, export_dialog
from tests.screen import needs_screen, virtual_screen, wait_until
from tests.support import save_run, three_group_run


@pytest.fixture
def tab(user):
    return on_optimizer_page(user, scheduled_run())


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
    export(user, export_dialog(user, "Everything"))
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
    assert "epoch 1 → 7" in compared(user).header.details.text()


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
    assert tab.optimizer.bases.lr_now.text() == ("0.1" if answer == "Cancel" else "0.2")
