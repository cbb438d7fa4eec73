"""The command that the dialog copies does what the dialog would."""

import shlex
import sys
from pathlib import Path

import pytest
from PySide6.QtWidgets import QApplication

from explorer.core.resources import resource
from explorer.edits.settings import SetValue
from explorer.gui import settings
from tests.gui.exporting import export, export_dialog
from tests.gui.inputs import copy_samples, trainer_folder


def written(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("source", "preset", "name", "typed"),
    [
        (
            "epoch_2.pth",
            "Clean weights",
            "it's a name.pth",
            {"drop": "classifier.*; *.bias", "rename": "neck.=-n "},
        ),
        ("epoch_2.pth", "Half precision", "{stem}.safetensors", {"max_shard_size": "40kB"}),
        ("epoch_2.pth", "Same checkpoint on CPU", "a.ckpt", {"set": "epoch=9"}),
        ("epoch_2.pth", "To Paddle", "a.pdparams", {"like": "epoch_2.pdparams"}),
        ("epoch_2.pdparams", "To PyTorch", "a.pth", {"set": "lr=0.1; momentum=0.9"}),
        ("run", "To safetensors", "a.safetensors", {"keep": "head.*"}),
    ],
)
def test_the_copied_command_writes_what_the_dialog_writes(
    user, ckpt, monkeypatch, source, preset, name, typed
):
    copy_samples()
    trainer_folder()
    user.open(source)
    dialog, folder = export_dialog(user, preset), Path("out").absolute()
    folder.mkdir()
    dialog.out.setText(str(folder / name))
    for option, text in typed.items():
        dialog.details.fields[option].setText(text)
    user.press(dialog, "Copy as command")
    export(user, dialog)
    by_dialog = written(folder.rename("by dialog"))
    folder.mkdir()
    monkeypatch.chdir(folder)
    ckpt(*shlex.split(QApplication.clipboard().text())[1:])
    assert written(folder) == by_dialog


@pytest.mark.parametrize(
    ("verify", "ending"), [(True, ["--verify", "--python", sys.executable]), (False, [])]
)
def test_the_copied_command_verifies_as_the_dialog_would(user, verify, ending):
    settings.remember("python", sys.executable)
    user.open(resource("samples/epoch_2.pth"))
    dialog = export_dialog(user, "Same checkpoint on CPU")
    dialog.verify.check.setChecked(verify)
    user.press(dialog, "Copy as command")
    assert shlex.split(QApplication.clipboard().text())[5:] == ending


def test_no_command_is_copied_that_would_leave_the_edits_out(user):
    user.open(resource("samples/epoch_2.pth")).apply(SetValue("epoch", 7))
    QApplication.clipboard().setText("before")
    dialog = export_dialog(user, "Same checkpoint on CPU")
    user.press(dialog, "Copy as command")
    assert QApplication.clipboard().text() == "before"
    assert "Save them first" in dialog.problem.message.text()
