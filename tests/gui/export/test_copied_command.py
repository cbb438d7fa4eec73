"""The command that the dialog copies does what the dialog would."""

import shlex
import sys
from pathlib import Path

import pytest
from PySide6.QtWidgets import QApplication

from explorer.core.resources import resource
from explorer.edits.settings import SetValue
from explorer.gui import settings
from tests.gui.exporting import export, export_dialog, fill
from tests.gui.inputs import copy_samples, trainer_folder


def written(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("source", "chips", "name", "typed"),
    [
        (
            "epoch_2.pth",
            [],
            "it's a name.pth",
            {"drop": ["classifier.*", "*.bias"], "rename": [("neck.", "-n ")]},
        ),
        ("epoch_2.pth", ["float16"], "{stem}.safetensors", {"max_shard_size": ["\uff14\uff10kB"]}),
        ("epoch_2.pth", ["Everything"], "a.ckpt", {"set": [("epoch", "9")]}),
        ("epoch_2.pth", ["Everything"], "a.pdparams", {"like": ["epoch_2.pdparams"]}),
        (
            "epoch_2.pdparams",
            ["Everything"],
            "a.pth",
            {"set": [("lr", "0.1"), ("momentum", "\uff10\uff0e9")]},
        ),
        ("run", [], "a.safetensors", {"keep": ["head.*"]}),
    ],
)
def test_the_copied_command_writes_what_the_dialog_writes(
    user, ckpt, monkeypatch, source, chips, name, typed
):
    copy_samples()
    trainer_folder()
    user.open(source)
    dialog, folder = export_dialog(user, *chips), Path("out").absolute()
    folder.mkdir()
    dialog.out.setText(str(folder / name))
    for option, rows in typed.items():
        fill(user, dialog, option, *rows)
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
    dialog = export_dialog(user, "Everything")
    dialog.verify.check.setChecked(verify)
    user.press(dialog, "Copy as command")
    assert shlex.split(QApplication.clipboard().text())[5:] == ending


def test_no_command_is_copied_that_would_leave_the_edits_out(user):
    user.open(resource("samples/epoch_2.pth")).apply(SetValue("epoch", 7))
    QApplication.clipboard().setText("before")
    dialog = export_dialog(user, "Everything")
    user.press(dialog, "Copy as command")
    assert QApplication.clipboard().text() == "before"
    assert "Save them first" in dialog.destination.notice.message.text()
