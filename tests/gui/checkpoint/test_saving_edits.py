"""Edits are saved where they belong, and nothing is lost unasked."""

from pathlib import Path

import pytest
import torch

from explorer.gui.checkpoint.optimizer.groups import LR_MULT
from tests.gui.checkpoint.editing import on_optimizer_page, rates
from tests.support import (
    save_run,
    three_group_run,
    train,
)


@pytest.fixture
def tab(user):
    """With an edit."""
    model, optimizer = three_group_run()
    train(model, optimizer)
    tab = on_optimizer_page(user, save_run("in.pth", model, optimizer))
    user.edit_cell(tab.optimizer.table, 2, LR_MULT, "5")
    return tab


def test_the_other_half_is_attached_and_only_the_changed_file_is_saved(user):
    model, optimizer = three_group_run()
    train(model, optimizer)
    torch.save(model.state_dict(), "weights.pth")
    torch.save(optimizer.state_dict(), "state.pth")
    tab = user.open("weights.pth")
    user.choose_file("state.pth")
    user.pick("File", "Attach")
    user.wait(lambda: tab.document.checkpoint.parts)
    user.pick("View", "Optimizer")
    user.wait(lambda: "classifier.weight" in user.cells(tab.optimizer.table, 1)[2])
    user.edit_cell(tab.optimizer.table, 2, LR_MULT, "5")
    user.choose_file("edited.pth")
    user.pick("File", "Save As")
    user.wait(lambda: tab.name == "edited.pth")
    assert torch.load("edited.pth")["param_groups"][2]["lr"] == 0.5
    assert len(tab.document.checkpoint.parts) == 2


def test_no_file_is_replaced_unasked(user, tab):
    Path("old.pth").write_text("old")
    user.choose_file("old.pth")
    asked = user.answer("Cancel")
    user.pick("File", "Save As")
    user.wait(lambda: asked)
    assert "Replace" in asked[0]
    assert Path("old.pth").read_text() == "old"
    assert tab.modified


@pytest.mark.parametrize(("command", "words"), [("Close Tab", "unsaved"), ("Quit", "not saved")])
def test_no_edit_is_discarded_unasked(user, tab, command, words):
    asked = user.answer("Cancel")
    user.pick("File", command)
    assert words in asked[0]
    assert tab.modified
    assert user.window.isVisible()


def test_a_tab_closes_once_its_edits_are_saved(user, tab):
    user.choose_file("new.pth")
    user.answer("Save As…")
    user.pick("File", "Close Tab")
    user.wait(lambda: user.window.tab is None)
    assert rates(torch.load("new.pth"))[2] == 0.5
