"""Choosing a model folder in the export dialog."""

import os
import shlex
from pathlib import Path

from PySide6.QtWidgets import QApplication

from tests.gui.exporting import export, export_dialog
from tests.hugging_face import files_in, language_model


def test_a_model_with_a_config_is_offered_as_a_folder_beside_its_own(user, ckpt):
    user.open(language_model("m"))
    user.pick("File", "Export")
    dialog = export_dialog(user)
    user.press(dialog, "Copy as command")
    export(user, dialog)
    assert files_in(Path("m_model").rename("by dialog")) == files_in("m")
    ckpt(*shlex.split(QApplication.clipboard().text())[1:])
    assert files_in("m_model") == files_in("m")


def test_the_names_ending_and_the_choice_follow_each_other(user):
    user.open(language_model("m"))
    dialog = export_dialog(user)
    check = dialog.main.folder
    dialog.out.setText("out/")
    assert check.isChecked()
    dialog.out.setText("out/a.pth")
    assert not check.isChecked()
    check.click()
    assert Path(dialog.out.text()) == Path("out/a")
    assert dialog.out.text().endswith(os.sep)
    check.click()
    assert Path(dialog.out.text()) == Path("out/a.pth")
    dialog.reject()


def test_the_suggested_folder_is_not_one_that_the_trainer_would_rotate_away(user):
    user.open(language_model("run/checkpoint-4"))
    dialog = export_dialog(user)
    assert dialog.out.path() == Path("run_checkpoint-4_model").absolute()
    dialog.reject()
