"""Merging adapters in the window, from the base and from the adapter."""

import json
import shlex
from pathlib import Path

import pytest
import torch
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QApplication
from safetensors.torch import load_file, save_file

from tests.gui.exporting import export, shown_dialog

BASE = torch.arange(12.0).reshape(3, 4)
DOWN, UP = torch.arange(8.0).reshape(2, 4), torch.arange(6.0).reshape(3, 2)
# alpha / rank is 2.
CHANGE = 2 * UP @ DOWN


@pytest.fixture(autouse=True)
def models():
    for name in ("base", "other", "tuned"):
        Path(name).mkdir()
    for name, layer in (("base", "proj"), ("other", "dense")):
        save_file({f"{layer}.weight": BASE}, f"{name}/model.safetensors", {"format": "pt"})
        Path(name, "config.json").write_text("{}")
    halves = {"base_model.model.proj.lora_A.weight": DOWN, "base_model.model.proj.lora_B.weight": UP}
    save_file(halves, "tuned/adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 4, "base_model_name_or_path": "someone/base"}
    Path("tuned/adapter_config.json").write_text(json.dumps(config))


def drop_on(dialog, path):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(Path(path).absolute()))])
    keys = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    dialog.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, data, *keys))


def merging(user, source, command):
    user.open(source)
    user.pick("File", command)
    return shown_dialog(user)


def test_a_dropped_adapter_is_described_and_merged_at_the_typed_strength(user, ckpt):
    dialog = merging(user, "base", "Apply a LoRA")
    drop_on(dialog, "tuned")
    (row,) = dialog.adapters.rows
    user.wait(lambda: "rank 2 · alpha 4" in row.facts.text())
    row.strength.setText("０．５")  # noqa: RUF001
    user.press(dialog, "Copy as command")
    export(user, dialog)
    by_dialog = Path("base_merged").rename("by dialog")
    assert torch.equal(load_file(by_dialog / "model.safetensors")["proj.weight"], BASE + CHANGE / 2)
    ckpt(*shlex.split(QApplication.clipboard().text())[1:])
    assert torch.equal(load_file("base_merged/model.safetensors")["proj.weight"], BASE + CHANGE / 2)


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


def test_an_adapter_is_refused_by_another_base_and_merges_into_the_one_it_names(user):
    dialog = merging(user, "tuned", "Merge into Its Base")
    drop_on(dialog, "other")
    user.wait(lambda: "proj" in dialog.problem.message.text())
    user.press(dialog.base, "Use base")
    export(user, dialog)
    assert torch.equal(load_file("tuned_merged/model.safetensors")["proj.weight"], BASE + CHANGE)
