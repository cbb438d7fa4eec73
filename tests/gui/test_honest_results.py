"""The window claims nothing that is out of date, and writes nothing but what was asked for."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import torch
from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QApplication, QDialog, QPlainTextEdit, QPushButton
from safetensors.torch import save_file

from explorer.core.resources import resource
from explorer.documents.comparison import ComparisonInput
from explorer.edits.settings import SetValue
from explorer.gui import settings
from explorer.gui.app.window import MainWindow
from explorer.gui.tasks import memory, watcher
from tests.gui.actions import compared, select
from tests.gui.exporting import export, export_dialog
from tests.support import Small, files_here, save_run, train


def trainer_folder():
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    Path("run").mkdir()
    save_file(model.state_dict(), "run/model.safetensors", {"format": "pt"})
    torch.save(optimizer.state_dict(), "run/optimizer.pt")
    Path("run/config.json").write_text("{}")
    return "run"


def copy_samples():
    shutil.copytree(resource("samples"), ".", dirs_exist_ok=True)


def from_menu(user, tab, path, title):
    select(user, tab, path)
    user.pick(title, menu=tab.tensors.menu_for(tab.tensors.tree.chosen()))


def recipe_menu(dialog):
    return next(button.menu() for button in dialog.findChildren(QPushButton) if button.text() == "Recipe")


def refusal(user):
    def shown():
        return [one for one in user.window.findChildren(QDialog) if one.windowTitle() == "Not saved"]

    user.wait(shown)
    return shown()[0].findChild(QPlainTextEdit).toPlainText()


def test_a_file_dropped_from_a_folder_is_not_in_the_saved_folder(user):
    tab = user.open(trainer_folder())
    from_menu(user, tab, "optimizer.pt", "Drop")
    user.choose_file("out")
    user.pick("File", "Save As")
    assert user.finish_jobs()[0].startswith("Done")
    assert sorted(path.name for path in Path("out").iterdir()) == ["config.json", "model.safetensors"]


def test_a_dropped_other_half_is_not_left_on_disk_by_a_save_that_says_done(user):
    copy_samples()
    tab = user.open("epoch_2.pdparams")
    from_menu(user, tab, "epoch_2.pdopt", "Drop")
    user.choose_file("epoch_2.pdparams")
    user.pick("File", "Save As")
    user.wait(lambda: "would delete epoch_2.pdopt" in tab.problem.message.text())
    assert Path("epoch_2.pdopt").exists()


def test_a_file_dropped_from_a_folder_is_not_exported(user):
    tab = user.open(trainer_folder())
    from_menu(user, tab, "optimizer.pt", "Drop")
    dialog = export_dialog(user, "Same checkpoint on CPU")
    dialog.out.setText("out.pth")
    export(user, dialog)
    assert list(torch.load("out.pth")) == ["model.safetensors"]


@pytest.mark.parametrize(("path", "title"), [("epoch_2.pdopt", "Drop"), ("epoch_2.pdparams", "Pick")])
def test_a_dropped_other_half_is_not_found_again_by_a_conversion(user, path, title):
    copy_samples()
    from_menu(user, user.open("epoch_2.pdparams"), path, title)
    dialog = export_dialog(user, "To PyTorch")
    dialog.out.setText("out.pth")
    export(user, dialog)
    assert "optimizer" not in torch.load("out.pth")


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
    dialog.verify.setChecked(verify)
    user.press(dialog, "Copy as command")
    assert shlex.split(QApplication.clipboard().text())[5:] == ending


def test_no_command_is_copied_that_would_leave_the_edits_out(user):
    user.open(resource("samples/epoch_2.pth")).apply(SetValue("epoch", 7))
    QApplication.clipboard().setText("before")
    dialog = export_dialog(user, "Same checkpoint on CPU")
    user.press(dialog, "Copy as command")
    assert QApplication.clipboard().text() == "before"
    assert "Save them first" in dialog.problem.message.text()


@pytest.mark.parametrize("target", ["run/config.json", "link.json"])
def test_a_recipe_replaces_no_file_of_another_tab(user, target):
    user.open(trainer_folder())
    os.link("run/config.json", "link.json")
    user.open(resource("samples/epoch_2.pth"))
    user.choose_file(target)
    user.pick("Save", menu=recipe_menu(export_dialog(user, "Clean weights")))
    assert "is open in this window" in refusal(user)
    assert Path(target).read_text() == "{}"


def test_a_report_replaces_no_file_that_it_compares(user):
    folder = Path(trainer_folder()).absolute()
    user.window.tabs.compare(ComparisonInput(folder), ComparisonInput(folder))
    user.choose_file("run/config.json")
    user.press(compared(user), "Save report…")
    assert "is open in this window" in refusal(user)


def test_a_picture_does_not_replace_its_checkpoint(user):
    torch.save({"w": torch.ones(3)}, "in.pth")
    pictures = select(user, user.open("in.pth"), "w").pictures
    user.wait(lambda: pictures.histogram.made)
    user.choose_file("in.pth")
    user.press(pictures.histogram, "Save PNG…")
    assert "is open in this window" in refusal(user)


def test_one_tensor_does_not_replace_its_checkpoint(user):
    torch.save({"w": torch.ones(3), "b": torch.ones(1)}, "in.pth")
    tab = user.open("in.pth")
    user.choose_file("in.pth")
    from_menu(user, tab, "w", "Save tensor")
    user.wait(tab.problem.isVisible)
    assert "is open in this window" in tab.problem.message.text()
    assert files_here() == ["in.pth"]


def identical_files(user):
    for name in ("a.pth", "b.pth"):
        torch.save({"w": torch.ones(3)}, name)
    user.window.tabs.compare(ComparisonInput(Path("a.pth")), ComparisonInput(Path("b.pth")))
    return compared(user)


def test_a_comparison_says_when_one_of_its_files_has_changed(user, monkeypatch):
    monkeypatch.setattr(watcher, "POLL_MILLISECONDS", 20)
    tab = identical_files(user)
    torch.save({"w": torch.zeros(300)}, "b.pth")
    user.wait(tab.outdated.isVisible)
    user.press(tab, "Compare again")
    assert not compared(user).comparison.same


def test_a_comparison_that_fails_shows_none_of_the_earlier_statuses(user):
    tab = identical_files(user)
    Path("b.pth").write_text("broken")
    user.pick("File", "Reload")
    user.wait(tab.banner.isVisible)
    assert tab.tree.rows == []


def test_a_comparison_with_edits_says_when_there_are_newer_ones(user):
    torch.save({"w": torch.ones(3), "epoch": 1}, "in.pth")
    tab = user.open("in.pth")
    tab.apply(SetValue("epoch", 7))
    user.in_next_dialog(lambda dialog: user.press(dialog, "Compare"))
    user.pick("Tools", "Compare")
    comparison = compared(user)
    user.window.tabs.setCurrentWidget(tab)
    tab.apply(SetValue("epoch", 8))
    user.window.tabs.setCurrentWidget(comparison)
    user.press(comparison, "Compare again")
    assert "epoch 1 → 8" in compared(user).summary.text()


def test_no_report_is_saved_with_a_tolerance_other_than_the_typed_one(user):
    torch.save({"w": torch.ones(3)}, "a.pth")
    torch.save({"w": torch.ones(3) + 0.01}, "b.pth")
    user.window.tabs.compare(ComparisonInput(Path("a.pth")), ComparisonInput(Path("b.pth")))
    tab = compared(user)
    user.type_into(tab.atol, "0.1", enter=False)
    user.choose_file("report.json")
    user.press(tab, "Save report…")
    user.wait(Path("report.json").exists)
    assert json.loads(Path("report.json").read_text())["same"]


def test_a_verdict_of_health_goes_with_the_edit_that_outdates_it(user):
    model = Small()
    tab = user.open(save_run("in.pth", model, torch.optim.SGD(model.parameters(), 0.1), epoch=1))
    user.pick("View", "Health")
    user.wait(lambda: tab.health.verdict.text().startswith("No errors"))
    user.type_into(select(user, tab, "epoch").field, "7")
    assert tab.health.verdict.text() == ""


def test_an_edit_does_not_hide_that_the_file_has_changed(user, monkeypatch):
    monkeypatch.setattr(watcher, "POLL_MILLISECONDS", 20)
    torch.save({"w": torch.ones(3), "epoch": 1}, "in.pth")
    tab = user.open("in.pth")
    Path("in.pth").unlink()
    user.wait(tab.banner.isVisible)
    user.type_into(select(user, tab, "epoch").field, "7")
    assert tab.banner.isVisible()


def test_a_failed_reload_keeps_the_attached_file(user):
    trainer_folder()
    Path("run/optimizer.pt").rename("state.pth")
    tab = user.open("run/model.safetensors")
    user.choose_file("state.pth")
    user.pick("File", "Attach")
    Path("state.pth").rename("away")
    user.pick("File", "Reload")
    Path("away").rename("state.pth")
    user.press(tab.banner, "Try again")
    assert list(tab.document.checkpoint.parts) == ["model.safetensors", "state.pth"]


def test_a_run_that_cannot_be_listed_is_not_called_whole(user):
    shutil.copytree(resource("samples"), "run")
    tab = user.window.tabs.open_run(Path("run").absolute())
    user.wait(lambda: "sound" in tab.verdict.text() and not tab.busy)
    shutil.rmtree("run")
    user.pick("File", "Reload")
    user.wait(lambda: "sound" not in tab.verdict.text())


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere settings are not kept in such a file")
def test_the_settings_of_release_0_1_0_open_whole(user, tmp_path):
    QSettings.setPath(QSettings.Format.NativeFormat, QSettings.Scope.UserScope, str(tmp_path))
    (stored := Path(QSettings().fileName())).parent.mkdir()
    shutil.copy(Path(__file__).with_name("data") / "settings-0.1.0.conf", stored)
    window = MainWindow()
    window.show()
    recent = [window.welcome.recent.item(row).text() for row in range(window.welcome.recent.count())]
    size = window.size().toTuple()
    memory.discard(window)
    assert recent == [
        "epoch_2.pth  –  /runs/a",
        "epoch_1.pdparams  –  /runs/模型, second",
        "model.safetensors  –  https://example.org/",
    ]
    assert size == (760, 640)
    assert settings.text("scheme") == "Dark"
    assert settings.text("folder") == "/runs/a"
    assert settings.text("python") == "/opt/envs/torch/bin/python"
    left, right = user.open(resource("samples/epoch_2.pth")).tensors.splitter.sizes()
    assert left / right == pytest.approx(468 / 704, abs=0.01)
