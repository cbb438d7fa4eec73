from pathlib import Path

import pytest
import torch
from PySide6.QtWidgets import QPushButton

from explorer.core.resources import resource
from explorer.gui.checkpoint.optimizer.groups import DECAY, LR, LR_MULT, MOMENTUM
from tests.support import save_run, three_group_run, train


@pytest.fixture
def tab(user):
    model, optimizer = three_group_run()
    train(model, optimizer)
    tab = user.open(save_run("in.pth", model, optimizer))
    user.pick("View", "Optimizer")
    return tab


def test_a_multiplier_set_in_the_window_is_obeyed_by_torch(user, tab):
    table = tab.optimizer.table
    assert user.cells(table, LR_MULT) == ["1", "1", "10"]
    user.edit_cell(table, 2, LR_MULT, "5")
    assert user.cells(table, LR) == ["0.1", "0.1", "0.5"]
    assert user.window.tabs.tabText(0) == "in.pth •"
    assert user.cells(tab.optimizer.outcome.changes.made, 0) == ["optimizer/param_groups/2/lr"]
    user.pick("Edit", "Undo")
    assert user.cells(table, LR_MULT)[2] == "10"
    assert not tab.modified
    user.pick("Edit", "Redo")
    user.choose_file("out.pth")
    user.pick("File", "Save As")
    user.wait(lambda: user.window.windowTitle().startswith("out.pth –"))
    _, resumed = three_group_run()
    resumed.load_state_dict(torch.load("out.pth")["optimizer"])
    assert [group["lr"] for group in resumed.param_groups] == [0.1, 0.1, 0.5]


@pytest.mark.parametrize(("typed", "cause"), [("abc", "not a number"), ("nan", "finite"), ("-1", "negative")])
def test_a_bad_number_is_refused_at_the_field(typed, cause, user, tab):
    field = user.edit_cell(tab.optimizer.table, 0, LR, typed)
    assert field.isVisible()
    assert field.property("invalid")
    assert cause in tab.optimizer.banner.message.text()
    user.type_into(tab.optimizer.base_lr, typed)
    assert tab.optimizer.base_lr.property("invalid")
    assert not tab.modified


def test_bases_selections_and_decimal_commas(user, tab):
    page = tab.optimizer
    user.type_into(page.base_lr, "0,01")
    user.edit_cell(page.table, 0, LR_MULT, "2")
    assert (user.cells(page.table, LR), user.cells(page.table, LR_MULT)) == (
        ["0.02", "0.01", "0.1"],
        ["2", "1", "10"],
    )
    page.table.select_ranges([(1, 2)])
    user.edit_cell(page.table, 1, MOMENTUM, "0.5", select=False)
    page.selection.setCurrentIndex(1)
    user.edit_cell(
        page.selection.settings, user.cells(page.selection.settings, 0).index("nesterov"), 1, "true"
    )
    groups = tab.document.checkpoint["optimizer/param_groups"]
    assert [(group["momentum"], group["nesterov"]) for group in groups] == [
        (0.9, False),
        (0.5, True),
        (0.5, True),
    ]


def test_a_glob_previews_its_matches_splits_and_gives_the_script(user, tab):
    def fill(dialog):
        user.qtbot.keyClicks(dialog.glob, "neck.*.bias")
        assert user.cells(dialog.matches, 0) == ["neck.0.bias", "neck.1.bias"]
        user.type_into(dialog.decay_mult, "0")

    user.in_next_dialog(fill)
    user.press(tab.optimizer, "Edit by name…")
    assert user.cells(tab.optimizer.table, DECAY) == ["5e-4"] * 3 + ["0"]
    user.press(tab.optimizer.banner, "Show script")
    assert "'neck.0.bias', 'neck.1.bias'" in tab.optimizer.outcome.code.toPlainText()


def test_a_thousand_groups_fold_and_are_edited_together(user):
    parameters = [torch.nn.Parameter(torch.ones(1)) for _ in range(1000)]
    optimizer = torch.optim.AdamW(
        [{"params": [one], "lr": 0.1 if at % 4 else 0.2} for at, one in enumerate(parameters)]
    )
    torch.save(optimizer.state_dict(), "in.pth")
    tab = user.open("in.pth")
    user.pick("View", "Optimizer")
    assert user.cells(tab.optimizer.table, 0) == ["250 groups", "750 groups"]
    user.edit_cell(tab.optimizer.table, 1, LR_MULT, "3")
    assert len(tab.document.edited.changes) == 750
    tab.optimizer.fold.click()
    assert user.cells(tab.optimizer.table, LR)[-2:] == ["0.6", "0.6"]
    assert len(tab.optimizer.table.rows) == 1000


def test_the_schedule_is_plotted_before_and_after_and_its_settings_are_editable(user):
    page = user.open(resource("samples/epoch_2.pth")).optimizer
    user.pick("View", "Optimizer")
    user.edit_cell(page.table, 2, LR_MULT, "5")
    user.wait(lambda: page.charts.schedule.made and len(page.charts.schedule.made.series) == 2)
    before, after = page.charts.schedule.made.series
    assert after.values == pytest.approx([rate / 2 for rate in before.values])
    assert "Yes" in page.banner.message.text()
    page.selection.setCurrentIndex(2)
    user.edit_cell(page.selection.scheduler, 0, 1, "60")
    user.wait(lambda: len(page.charts.schedule.made.series[1].values) == 59)
    page.charts.setCurrentIndex(1)
    user.wait(lambda: page.charts.layers.made)
    assert [len(series.values) for series in page.charts.layers.made.series] == [12] * 3


def test_a_paddle_pair_opens_as_one_and_an_edit_that_cannot_hold_gives_code(user):
    tab = user.open(resource("samples/epoch_2.pdparams"))
    user.pick("View", "Optimizer")
    user.edit_cell(tab.optimizer.table, 0, LR, "0.5")
    assert not tab.modified
    assert "12 of 12 named" in tab.optimizer.facts.text()
    assert "Show the code that does it" in [
        button.text() for button in tab.optimizer.banner.findChildren(QPushButton)
    ]


def test_the_other_half_is_attached_and_only_the_changed_file_is_saved(user):
    model, optimizer = three_group_run()
    train(model, optimizer)
    torch.save(model.state_dict(), "weights.pth")
    torch.save(optimizer.state_dict(), "state.pth")
    tab = user.open("weights.pth")
    user.choose_file("state.pth")
    user.pick("File", "Attach")
    user.wait(lambda: tab.document.checkpoint.parts)
    user.pick("View", "Optimizer")
    assert "classifier.weight" in user.cells(tab.optimizer.table, 1)[2]
    user.edit_cell(tab.optimizer.table, 2, LR_MULT, "5")
    user.choose_file("edited.pth")
    user.pick("File", "Save As")
    user.wait(lambda: tab.name == "edited.pth")
    assert torch.load("edited.pth")["param_groups"][2]["lr"] == 0.5
    assert len(tab.document.checkpoint.parts) == 2


def test_nothing_is_replaced_or_discarded_unasked(user, tab):
    user.edit_cell(tab.optimizer.table, 2, LR_MULT, "5")
    Path("old.pth").write_text("old")
    user.choose_file("old.pth")
    questions = [user.answer("Cancel")]
    user.pick("File", "Save As")
    user.wait(lambda: questions[0])
    for command in ("Close Tab", "Quit"):
        questions.append(user.answer("Cancel"))
        user.pick("File", command)
    assert [
        words in asked[0] for words, asked in zip(("Replace", "unsaved", "not saved"), questions, strict=True)
    ] == [True] * 3
    assert Path("old.pth").read_text() == "old"
    assert tab.modified
    assert user.window.isVisible()
    user.choose_file("new.pth")
    user.answer("Save As…")
    user.pick("File", "Close Tab")
    user.wait(lambda: user.window.tab is None)
    assert torch.load("new.pth")["optimizer"]["param_groups"][2]["lr"] == 0.5
