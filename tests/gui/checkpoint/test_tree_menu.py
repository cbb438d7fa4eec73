"""The tree's context menu."""

from pathlib import Path

import pytest
import torch
from PySide6.QtWidgets import QApplication

from tests.gui.actions import select
from tests.support import Small, save_run, train


@pytest.fixture
def model():
    return Small()


@pytest.fixture
def tab(user, model):
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    return user.open(save_run("in.pth", model, optimizer))


def choose(user, tab, path, title):
    user.wait(lambda: tab.contents.checkpoint is tab.document.checkpoint)
    select(user, tab, path)
    user.pick(title, menu=tab.tensors.keys.row_actions().menu())


def test_the_copied_python_line_gives_the_tensor(user, tab, model):
    choose(user, tab, "model/head.bias", "Copy Python line")
    scope = {}
    exec(QApplication.clipboard().text(), scope)
    assert scope["tensor"].tolist() == model.head.bias.tolist()


def test_a_tensor_is_saved_as_csv(user, tab):
    user.choose_file("bias.csv")
    choose(user, tab, "model/head.bias", "Save tensor")
    user.finish_jobs()
    assert len(Path("bias.csv").read_text().split()) == 3


def test_a_dropped_module_takes_its_optimizer_state_along(user, tab):
    choose(user, tab, "model/head", "Drop")
    assert "model/head.bias" not in tab.document.checkpoint
    assert "optimizer/state/7" not in tab.document.checkpoint


def test_edits_of_the_shape_build_on_each_other_and_are_undone(user, tab, model):
    choose(user, tab, "model/head", "Drop")
    user.in_next_dialog(lambda dialog: user.type_into(dialog.new, "trunk."))
    choose(user, tab, "model/backbone", "Rename prefix")
    choose(user, tab, "model/trunk.1", "Keep only")
    choose(user, tab, "model", "Pick")
    assert list(tab.document.checkpoint) == [f"trunk.1.{key}" for key in model.backbone[1].state_dict()]
    for _ in range(4):
        user.pick("Edit", "Undo")
    assert not tab.modified
    assert "model/head.bias" in tab.document.checkpoint
