"""No small output replaces a file that a tab reads, or any other file unasked."""

import os
from pathlib import Path

import pytest
import torch
from PySide6.QtWidgets import QDialog, QPlainTextEdit, QPushButton

from explorer.core.resources import resource
from explorer.documents.comparison import ComparisonInput
from explorer.gui.saving.small_files import save_now
from explorer.output.planning.plan import plan_bytes
from tests.gui.actions import compared, from_menu, select
from tests.gui.exporting import export_dialog
from tests.gui.inputs import trainer_folder
from tests.support import files_here


def recipe_menu(dialog):
    return next(button.menu() for button in dialog.findChildren(QPushButton) if button.text() == "Recipe")


def refusal(user):
    def shown():
        return [one for one in user.window.findChildren(QDialog) if one.windowTitle() == "Not saved"]

    user.wait(shown)
    return shown()[0].findChild(QPlainTextEdit).toPlainText()


@pytest.mark.parametrize("target", ["run/config.json", "link.json"])
def test_a_recipe_replaces_no_file_of_another_tab(user, target):
    user.open(trainer_folder())
    os.link("run/config.json", "link.json")
    user.open(resource("samples/epoch_2.pth"))
    user.choose_file(target)
    user.pick("Save", menu=recipe_menu(export_dialog(user)))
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


@pytest.mark.parametrize(("answer", "content"), [("Replace", b"new"), ("Cancel", b"old")])
def test_a_small_file_replaces_another_only_if_the_user_agrees(user, answer, content):
    Path("out.png").write_bytes(b"old")
    user.answer(answer)
    save_now(user.window, plan_bytes(b"new", Path("out.png").absolute()))
    user.settle()
    assert Path("out.png").read_bytes() == content
