"""The choices of an export leave each other alone, and the output's name follows them."""

import json
from pathlib import Path

import pytest
import torch
from PySide6.QtCore import Qt
from safetensors.torch import load_file

from explorer.output.options import ExportOptions
from explorer.output.recipes import read_recipe
from tests.gui.exporting import choose, export, export_dialog, fields_of, fill
from tests.support import Small


@pytest.fixture
def ema(user):
    weights = Small().state_dict()
    torch.save({"model": Small().state_dict(), "ema": weights, "epoch": 3}, "run.pth")
    user.open("run.pth")
    return weights


def test_ema_weights_as_float16_safetensors_take_five_clicks(user, ema):
    dialog = export_dialog(user, "EMA weights", "float16", "safetensors")
    user.wait(lambda: dialog.plan)
    assert dialog.headline.title.text() == "EMA weights as float16 safetensors"
    export(user, dialog)
    assert torch.equal(load_file("run_ema_fp16.safetensors")["head.weight"], ema["head.weight"].half())


def test_no_choice_erases_another_or_what_was_typed(user, ema):
    dialog = export_dialog(user, "bfloat16")
    fill(user, dialog, "rename", ("head.", "fc."), ("backbone.", "trunk."))
    dialog.out.setText("mine.pth")
    choose(user, dialog, "Everything", "Paddle", "Raw weights", "safetensors")
    renames = {"head.": "fc.", "backbone.": "trunk."}
    assert dialog.choices.options == ExportOptions(
        to="safetensors", weights_only=True, pick="model", dtype="bfloat16", rename=renames
    )
    assert dialog.out.text() == "mine.safetensors"


def test_one_module_of_one_set_is_exported_alone(user, ema):
    dialog = export_dialog(user, "EMA weights")
    user.qtbot.keyClick(dialog.main.weights.part, Qt.Key.Key_End)
    export(user, dialog)
    assert list(torch.load("run_ema_head.pth")) == ["head.weight", "head.bias"]


def test_a_missing_folder_is_made_on_request(user, ema):
    dialog = export_dialog(user, "Everything")
    dialog.out.setText("new/deep/out.pth")
    user.press(dialog.destination, "Create the folder")
    export(user, dialog)
    assert torch.load("new/deep/out.pth")["epoch"] == 3


def test_a_recipe_comes_back_whole_though_one_of_its_many_rows_is_retyped(user, ema):
    renames = {f"a;b={number} ": f"c{number}" for number in range(100)}
    stored = {"to": "torch", "pick": "ema", "rename": renames, "set": {"betas": [0.9, 0.95]}, "heads": "4"}
    Path("old.json").write_text(json.dumps({"version": 1, **stored}))
    dialog = export_dialog(user)
    user.choose_file("old.json")
    user.pick("Load", menu=dialog.recipe.menu())
    fields_of(dialog, "rename")[1].insert("!")
    user.choose_file("new.json")
    user.pick("Save", menu=dialog.recipe.menu())
    assert read_recipe(Path("new.json")) == stored | {"rename": renames | {"a;b=0 ": "c0!"}}


def test_tab_reaches_a_new_row_before_the_buttons_below_it(user, ema):
    dialog = export_dialog(user)
    fill(user, dialog, "drop", "head.*")
    (field,) = fields_of(dialog, "drop")
    user.wait(lambda: field.isVisible() and dialog.details.add_button.y() > 0)
    dialog.out.setFocus()
    passed = []
    while dialog.focusWidget() is not field and len(passed) < 10:
        user.qtbot.keyClick(dialog.focusWidget(), Qt.Key.Key_Backtab)
        passed.append(dialog.focusWidget())
    assert passed.index(dialog.details.add_button) < passed.index(field)
