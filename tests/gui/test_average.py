"""The dialog that averages checkpoints."""

import shlex
from pathlib import Path

import pytest
import torch
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication

from explorer.gui.average.dialog import AverageDialog
from tests.gui.actions import drop_on
from tests.gui.exporting import choose, export, shown_dialog


def filled(value, key="fc.weight"):
    return {key: torch.full((2, 3), float(value))}


@pytest.fixture
def run():
    Path("run").mkdir()
    for epoch in (8, 9, 10):
        torch.save({"model": filled(epoch), "ema": filled(-epoch)}, f"run/epoch_{epoch}.pth")


def average_dialog(user, *names):
    dialog = AverageDialog(user.window, user.window.jobs, [Path(name).absolute() for name in names])
    dialog.verify.check.setChecked(False)
    dialog.open()
    user.wait(lambda: not dialog.card.is_opening)
    return dialog


def written(user, dialog):
    dialog.out.setText(str(Path("mean.pth").absolute()))
    export(user, dialog)
    return next(iter(torch.load("mean.pth").values()))[0, 0]


def test_the_last_of_a_run_are_averaged_with_typed_weights_as_the_copied_command_would(user, run, ckpt):
    dialog = average_dialog(user, "run")
    user.wait(lambda: dialog.problem.isVisible())
    choose(user, dialog, "EMA")
    dialog.card.last.setValue(2)
    user.edit_cell(dialog.card.table, 2, 1, "3", select=False)
    user.wait(lambda: user.cells(dialog.card.table, 2) == ["left out", "25.0%", "75.0%"])
    dialog.out.setText(str(Path("by_command.pth").absolute()))
    user.wait(lambda: dialog.plan)
    user.press(dialog, "Copy as command")
    ckpt(*shlex.split(QGuiApplication.clipboard().text())[1:])
    assert written(user, dialog) == torch.load("by_command.pth")["fc.weight"][0, 0] == -9.75


def test_dropped_files_join_in_number_order_and_an_unreadable_one_is_named(user, run):
    Path("run/epoch_7.pth").write_text("nothing")
    dialog = average_dialog(user)
    drop_on(dialog, *sorted(Path("run").iterdir()))
    user.wait(lambda: dialog.card.table.rows)
    assert user.cells(dialog.card.table, 0) == ["epoch_8", "epoch_9", "epoch_10"]
    assert "epoch_7.pth" in dialog.card.notice.message.text()
    dialog.reject()


def test_a_source_that_does_not_fit_is_named_and_can_be_removed(user):
    for name, weights in {"a": filled(1), "b": filled(9) | filled(9, "head.bias"), "c": filled(3)}.items():
        torch.save(weights, f"{name}.pth")
    dialog = average_dialog(user, "a.pth", "b.pth", "c.pth")
    user.wait(lambda: "b.pth has 1 key" in dialog.problem.message.text())
    user.click_row(dialog.card.table, 1)
    user.press(dialog.card, "Remove")
    assert written(user, dialog) == 2


def test_the_factors_of_adapters_are_averaged_only_after_a_button(user):
    for value in (1, 3):
        torch.save(filled(value, "q.lora_A.weight"), f"{value}.pth")
    dialog = average_dialog(user, "1.pth", "3.pth")
    user.press(dialog.problem, "Average the factors")
    assert written(user, dialog) == 2


def test_a_set_of_weights_is_offered_only_if_there_is_a_choice(user):
    weights = filled(1) | filled(1, "head.weight")
    for tree, is_choice in (({"model": weights}, False), ({"model": filled(1), "ema": filled(2)}, True)):
        torch.save(tree, "a.pth")
        torch.save(tree, "b.pth")
        dialog = average_dialog(user, "a.pth", "b.pth")
        choice = dialog.main.weights
        user.wait(lambda choice=choice: choice.sets.chips)
        assert choice.sets.isVisibleTo(choice) == is_choice
        dialog.reject()


def listed(user):
    dialog = shown_dialog(user)
    user.wait(lambda: not dialog.card.is_opening)
    names = user.cells(dialog.card.table, 0)
    dialog.reject()
    return names


def history(user):
    tab = user.window.tabs.open_run(Path("run").absolute())
    user.wait(lambda: tab.table.rows and not tab.busy)
    return tab


def test_shift_selects_a_range_of_a_historys_rows_to_average(user, run):
    torch.save({"model": filled(7)}, "run/epoch_7.pth")
    tab = history(user)
    user.click_row(tab.table, 3)
    user.click_row(tab.table, 1, held=Qt.KeyboardModifier.ShiftModifier)
    user.press(tab, "Average…")
    assert listed(user) == ["epoch_8", "epoch_9", "epoch_10"]


def test_the_menu_starts_with_the_run_that_is_in_front(user, run):
    history(user)
    user.pick("Tools", "Average")
    assert listed(user) == ["epoch_8", "epoch_9", "epoch_10"]


def test_a_run_that_joins_some_of_its_own_checkpoints_stays_in_order(user, run):
    dialog = average_dialog(user, "run/epoch_10.pth")
    dialog.card.add([Path("run").absolute()])
    assert listed(user) == ["epoch_8", "epoch_9", "epoch_10"]
