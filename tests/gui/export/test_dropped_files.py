"""A file that was dropped in the tree is in nothing that the window writes."""

from pathlib import Path

import pytest
import torch

from tests.gui.actions import from_menu
from tests.gui.exporting import export, export_dialog
from tests.gui.inputs import copy_samples, trainer_folder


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
    dialog = export_dialog(user, "Everything")
    dialog.out.setText("out.pth")
    export(user, dialog)
    assert list(torch.load("out.pth")) == ["model.safetensors"]


@pytest.mark.parametrize(("path", "title"), [("epoch_2.pdopt", "Drop"), ("epoch_2.pdparams", "Pick")])
def test_a_dropped_other_half_is_not_found_again_by_a_conversion(user, path, title):
    copy_samples()
    from_menu(user, user.open("epoch_2.pdparams"), path, title)
    dialog = export_dialog(user, "Everything", "PyTorch")
    dialog.out.setText("out.pth")
    export(user, dialog)
    assert "optimizer" not in torch.load("out.pth")
