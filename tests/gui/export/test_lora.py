"""Merging adapters in the window, from the base and from the adapter."""

import shlex
from pathlib import Path

import pytest
import torch
from PySide6.QtWidgets import QApplication
from safetensors.torch import load_file

from tests.adapters import Q, factors, product, random, save_adapter, save_base, save_diffusers
from tests.gui.actions import compared, drop, drop_on
from tests.gui.exporting import export, fields_of, shown_dialog

PAIR, KEY = factors(), f"{Q}.weight"


@pytest.fixture(autouse=True)
def base():
    save_base({"dense.weight": random(4, 4)}, "other")
    save_adapter(PAIR, "tuned", base_model_name_or_path="someone/base")
    return save_base()[KEY]


def merged(folder):
    return load_file(f"{folder}/model.safetensors")[KEY]


def merging(user, source, command):
    user.open(source)
    user.pick("File", command)
    return shown_dialog(user)


def test_a_dropped_adapter_is_described_and_merged_at_the_typed_strength(user, ckpt, base):
    dialog = merging(user, "base", "Apply a LoRA")
    drop_on(dialog, "tuned")
    (row,) = dialog.adapters.rows
    user.wait(lambda: "rank 2 · alpha 3" in row.facts.text())
    row.strength.setText("０．５")  # noqa: RUF001
    user.press(dialog, "Copy as command")
    export(user, dialog)
    by_dialog = merged(Path("base_merged").rename("by dialog"))
    torch.testing.assert_close(by_dialog, base + 0.5 * 1.5 * product(PAIR))
    ckpt(*shlex.split(QApplication.clipboard().text())[1:])
    assert torch.equal(merged("base_merged"), by_dialog)


def test_an_alpha_that_no_file_holds_is_typed_in_the_dialog(user, base):
    save_diffusers(PAIR)
    dialog = merging(user, "base", "Apply a LoRA")
    drop_on(dialog, "diffusers.safetensors")
    user.press(dialog.problem, "LoRA alpha…")
    fields_of(dialog, "lora_alpha")[0].insert("8")
    export(user, dialog)
    torch.testing.assert_close(merged("base_merged"), base + 4 * product(PAIR))


def test_a_strength_that_is_no_number_stops_the_merge(user):
    dialog = merging(user, "base", "Apply a LoRA")
    drop_on(dialog, "tuned")
    user.wait(dialog.export_button.isEnabled)
    dialog.adapters.rows[0].strength.setText("half")
    user.wait(lambda: not dialog.busy)
    assert not dialog.export_button.isEnabled()


def test_a_file_that_is_no_adapter_is_refused_in_its_row(user):
    dialog = merging(user, "base", "Apply a LoRA")
    drop_on(dialog, "other")
    user.wait(dialog.adapters.rows[0].problem.isVisible)
    user.wait(lambda: not dialog.busy)
    assert not dialog.export_button.isEnabled()


def test_an_adapter_is_refused_by_another_base_and_merges_into_the_one_it_names(user, base):
    dialog = merging(user, "tuned", "Merge into Its Base")
    drop_on(dialog, "other")
    user.wait(lambda: "q_proj" in dialog.problem.message.text())
    user.press(dialog.base, "Use base")
    export(user, dialog)
    torch.testing.assert_close(merged("tuned_merged"), base + 1.5 * product(PAIR))


def test_a_base_that_is_dropped_with_its_adapter_is_side_a_whatever_their_names(user):
    save_adapter(PAIR, "adapter")
    drop(user, "adapter", "base")
    user.wait(lambda: user.window.tabs.count() == 3)
    tab = compared(user)
    assert tab.name == "base ↔ adapter"
    user.press(tab, "Swap")
    assert compared(user).name == "adapter ↔ base"


def test_adapters_that_are_dropped_with_their_base_can_be_merged_into_it(user, base):
    save_adapter(PAIR, "adapter")
    drop(user, "tuned", "base", "adapter")
    user.press(user.window.drop_offer, "Merge…")
    export(user, shown_dialog(user))
    torch.testing.assert_close(merged("base_merged"), base + 3 * product(PAIR))
