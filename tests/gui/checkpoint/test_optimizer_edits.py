"""Edits that are made on the Optimizer page."""

import pytest
import torch
from PySide6.QtWidgets import QPushButton
from torch import nn

from explorer.core.resources import resource
from explorer.gui.checkpoint.optimizer.groups import DECAY, DECAY_MULT, LR, LR_MULT, MOMENTUM
from tests.gui.checkpoint.editing import on_optimizer_page, save_as
from tests.support import Small, save_run, three_group_run, train, two_groups


@pytest.fixture
def tab(user):
    model, optimizer = three_group_run()
    train(model, optimizer)
    return on_optimizer_page(user, save_run("in.pth", model, optimizer))


def warming_up(user, steps):
    """So far into a warm-up of twenty steps."""
    model = Small()
    optimizer = torch.optim.SGD(two_groups(model, lr=1.0), 0.1)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, step / 20))
    train(model, optimizer, steps, scheduler)
    return on_optimizer_page(user, save_run("in.pth", model, optimizer, scheduler)).optimizer


def test_a_multiplier_moves_its_rate_and_is_listed_as_a_change(user, tab):
    table = tab.optimizer.table
    assert user.cells(table, LR_MULT) == ["1", "1", "10"]
    user.edit_cell(table, 2, LR_MULT, "5")
    assert user.cells(table, LR) == ["0.1", "0.1", "0.5"]
    assert user.window.tabs.tabText(0) == "in.pth •"
    changes = tab.optimizer.changes
    user.wait(lambda: changes.lines.text() == "1 tensor: lr 1 → 0.5")
    user.press(changes, "Fields")
    assert user.cells(changes.fields.made, 0) == ["optimizer/param_groups/2/lr"]


def test_an_edit_is_undone_and_redone(user, tab):
    table = tab.optimizer.table
    user.edit_cell(table, 2, LR_MULT, "5")
    user.pick("Edit", "Undo")
    assert user.cells(table, LR_MULT)[2] == "10"
    assert not tab.modified
    user.pick("Edit", "Redo")
    assert user.cells(table, LR_MULT)[2] == "5"


def test_a_multiplier_set_in_the_window_is_obeyed_by_torch(user, tab):
    user.edit_cell(tab.optimizer.table, 2, LR_MULT, "5")
    _, resumed = three_group_run()
    resumed.load_state_dict(save_as(user, "out.pth")["optimizer"])
    assert [group["lr"] for group in resumed.param_groups] == [0.1, 0.1, 0.5]
    assert user.window.windowTitle().startswith("out.pth –")


@pytest.mark.parametrize(("typed", "cause"), [("abc", "not a number"), ("nan", "finite"), ("-1", "negative")])
def test_a_bad_number_is_refused_at_the_field(typed, cause, user, tab):
    field = user.edit_cell(tab.optimizer.table, 0, LR, typed)
    assert field.isVisible()
    assert field.property("invalid")
    assert cause in tab.optimizer.banner.message.text()
    user.type_into(tab.optimizer.bases.lr_now, typed)
    assert tab.optimizer.bases.lr_now.property("invalid")
    assert not tab.modified


def test_a_base_typed_with_a_decimal_comma_carries_the_multipliers(user, tab):
    page = tab.optimizer
    user.type_into(page.bases.lr_now, "0,01")
    user.edit_cell(page.table, 0, LR_MULT, "2")
    assert user.cells(page.table, LR) == ["0.02", "0.01", "0.1"]
    assert user.cells(page.table, LR_MULT) == ["2", "1", "10"]


def test_a_setting_goes_to_every_selected_group(user, tab):
    page, settings = tab.optimizer, tab.optimizer.selection.settings
    page.table.select_ranges([(1, 2)])
    user.edit_cell(page.table, 1, MOMENTUM, "0.5", select=False)
    page.selection.setCurrentWidget(settings)
    user.edit_cell(settings, user.cells(settings, 0).index("nesterov"), 1, "true")
    groups = tab.document.checkpoint["optimizer/param_groups"]
    assert [group["momentum"] for group in groups] == [0.9, 0.5, 0.5]
    assert [group["nesterov"] for group in groups] == [False, True, True]


def test_a_glob_previews_its_matches_splits_and_gives_the_script(user, tab):
    def fill(dialog):
        user.qtbot.keyClicks(dialog.glob, "neck.*.bias")
        user.wait(lambda: user.cells(dialog.matches, 0) == ["neck.0.bias", "neck.1.bias"])
        user.type_into(dialog.decay_mult, "0")

    user.in_next_dialog(fill)
    user.press(tab.optimizer, "Edit by name…")
    assert user.cells(tab.optimizer.table, DECAY) == ["5e-4", "5e-4", "0"]
    user.press(tab.optimizer, "Show script")
    user.wait(lambda: "name.startswith('neck.') and p.ndim <= 1" in tab.optimizer.script.code.toPlainText())


def test_two_ticks_give_four_groups_that_are_described_by_rule(user):
    model = nn.ModuleDict({"stem": nn.Linear(2, 3), "layer1": Small().backbone, "fc": nn.Linear(5, 7)})
    train(model, optimizer := torch.optim.AdamW(model.parameters()))
    page = on_optimizer_page(user, save_run("in.pth", model, optimizer)).optimizer
    rows = (page.choices.backbone, page.choices.no_decay)
    user.wait(rows[0].tick.isEnabled)
    for row in rows:
        row.tick.click()
    user.wait(lambda: all(row.tick.isChecked() for row in rows))
    assert user.cells(page.table, 1) == [
        "1 tensor: fc.weight",
        "3 tensors: all but fc · without norms or biases",
        "1 tensor: fc.bias",
        "5 tensors: all but fc · norms and biases",
    ]
    assert user.cells(page.table, LR_MULT) == ["1", "0.1", "1", "0.1"]
    assert user.cells(page.table, DECAY) == ["0.01", "0.01", "0", "0"]
    for row in rows:
        row.tick.click()
    user.settle()
    assert not user.window.tab.modified


def test_a_remedy_that_needs_a_value_opens_the_dialog_for_it(user):
    model = Small()
    train(model, optimizer := torch.optim.SGD(two_groups(model), 0.1))
    page = on_optimizer_page(user, save_run("in.pth", model, optimizer)).optimizer
    user.edit_cell(page.table, 1, DECAY_MULT, "2")
    user.in_next_dialog(lambda dialog: user.type_into(dialog.value, "0.5"))
    user.press(page.banner, "Set a value")
    assert user.cells(page.table, DECAY) == ["0", "0.5"]


def test_a_thousand_groups_fold_and_are_edited_together(user):
    parameters = [torch.nn.Parameter(torch.ones(1)) for _ in range(1000)]
    optimizer = torch.optim.AdamW(
        [{"params": [one], "lr": 0.1 if at % 4 else 0.2} for at, one in enumerate(parameters)]
    )
    torch.save(optimizer.state_dict(), "in.pth")
    tab = user.open("in.pth")
    user.pick("View", "Optimizer")
    user.wait(lambda: user.cells(tab.optimizer.table, 0) == ["250 groups", "750 groups"])
    user.edit_cell(tab.optimizer.table, 1, LR_MULT, "3")
    assert len(tab.document.edited.changes) == 750
    tab.optimizer.groups.fold.click()
    assert user.cells(tab.optimizer.table, LR)[-2:] == ["0.6", "0.6"]
    assert len(tab.optimizer.table.rows) == 1000


def test_an_edit_that_cannot_hold_is_refused_with_code(user):
    tab = on_optimizer_page(user, resource("samples/epoch_2.pdparams"))
    user.edit_cell(tab.optimizer.table, 0, LR, "0.5")
    assert not tab.modified
    buttons = tab.optimizer.banner.findChildren(QPushButton)
    assert "Show the code that does it" in [button.text() for button in buttons]


@pytest.mark.parametrize(("field", "shown"), [("peak_lr", ["0.05", "0.5"]), ("lr_now", ["0.5", "5"])])
def test_the_rate_now_and_the_peak_move_together(field, shown, user):
    bases = warming_up(user, 2).bases
    user.type_into(getattr(bases, field), "0.5")
    assert [bases.lr_now.text(), bases.peak_lr.text()] == shown


def test_a_base_rate_that_is_refused_at_zero_is_offered_as_the_peak(user):
    page = warming_up(user, 0)
    user.type_into(page.bases.lr_now, "0.5")
    assert "--" not in page.banner.message.text()
    user.press(page.banner, "Peak lr: 0.5")
    assert page.bases.peak_lr.text() == "0.5"


def test_the_backbones_multiplier_is_the_same_once_saved(user):
    user.edit_cell(warming_up(user, 2).table, 0, LR_MULT, "0.1")
    save_as(user, "out.pth")
    assert user.window.windowTitle().startswith("out.pth –")
    assert user.cells(user.window.tab.optimizer.table, LR_MULT) == ["0.1", "10"]
