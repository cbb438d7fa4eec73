"""Configs and training arguments in the tree, and the badges of raw and averaged weights."""

import argparse
from pathlib import Path

import pytest
import torch

from tests.gui.actions import select, settled
from tests.gui.inputs import trainer_folder
from tests.support import Small


@pytest.fixture
def folder():
    folder = trainer_folder()
    torch.save(argparse.Namespace(schedule="cosine", hub_token="sesame"), f"{folder}/training_args.bin")
    return folder


def badges(tab, name):
    tree = tab.tensors.tree
    return [words for row in tree.roots if row.name == name for words, _ in tree.badges(row)]


@pytest.mark.parametrize("inside", ["", "model.safetensors"])
def test_the_filter_finds_a_setting_by_its_value(user, folder, inside):
    tab = user.open(Path(folder, inside))
    tab.set_filter("cosine")
    assert settled(user, tab.tensors.tree) == ["training_args.bin", "schedule"]


def test_a_setting_has_no_field_and_says_where_to_change_it(user, folder):
    inspector = select(user, user.open(folder), "training_args.bin/schedule")
    assert not inspector.value.field.isVisible()
    assert inspector.value.text.toPlainText() == "cosine"
    assert "in your script" in inspector.facts.text()


def test_the_menu_of_a_setting_only_copies(user, folder):
    tab = user.open(folder)
    select(user, tab, "training_args.bin/schedule")
    menu = tab.tensors.keys.row_actions().menu()
    offered = [one.text() for one in menu.actions() if one.isEnabled() and one.text()]
    assert offered == ["Copy key", "Copy path", "Copy value"]


def test_the_inspector_hides_a_secret_setting(user, folder):
    assert "sesame" not in select(user, user.open(folder), "training_args.bin").value.text.toPlainText()


def test_a_damaged_config_has_a_badge(user, folder):
    Path(folder, "config.json").write_text("{")
    assert badges(user.open(folder), "config.json") == ["unreadable"]


def test_raw_and_averaged_weights_have_badges(user):
    torch.save({"model": Small().state_dict(), "ema": Small().state_dict()}, "in.pth")
    tab = user.open("in.pth")
    assert badges(tab, "model") + badges(tab, "ema") == ["raw", "averaged"]
    assert "raw and averaged weights" in tab.header.facts.text()


def test_schedule_free_weights_in_train_mode_offer_those_to_evaluate(user):
    group = {"lr": 0.1, "train_mode": True, "k": 1, "weight_sum": 1.0, "params": list(range(8))}
    torch.save({"model": Small().state_dict(), "optimizer": {"state": {}, "param_groups": [group]}}, "in.pth")
    ticked = []

    def look(dialog):
        ticked.append(dialog.choices.options.eval_weights)
        dialog.close()

    tab = user.open("in.pth")
    user.in_next_dialog(look)
    user.press(tab.banner, "Export those weights…")
    user.wait(lambda: ticked)
    assert ticked == [True]
