"""The window says what a verdict does not cover, and offers both base rates."""

import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from explorer.gui.checkpoint.optimizer.groups import LR_MULT
from explorer.gui.widgets.tab import Side
from tests.gui.test_comparing import compared
from tests.layouts import saved
from tests.support import Small, save_run, train, two_groups


@pytest.fixture
def page(user):
    """One tenth of the way through a warm-up."""
    model = Small()
    optimizer = torch.optim.SGD(two_groups(model, lr=1.0), 0.1)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, step / 20))
    train(model, optimizer, 2, scheduler)
    tab = user.open(save_run("in.pth", model, optimizer, scheduler))
    user.pick("View", "Optimizer")
    return tab.optimizer


@pytest.mark.parametrize(("field", "shown"), [("peak_lr", ["0.05", "0.5"]), ("base_lr", ["0.5", "5"])])
def test_the_rate_now_and_the_peak_move_together(field, shown, user, page):
    user.type_into(getattr(page, field), "0.5")
    assert [page.base_lr.text(), page.peak_lr.text()] == shown


def test_the_backbones_multiplier_is_the_same_once_saved(user, page):
    user.edit_cell(page.table, 0, LR_MULT, "0.1")
    user.choose_file("out.pth")
    user.pick("File", "Save As")
    user.wait(lambda: user.window.windowTitle().startswith("out.pth –"))
    assert user.cells(user.window.tab.optimizer.table, LR_MULT) == ["0.1", "10"]


def test_health_lists_what_was_not_read_and_does_not_say_no_errors(user):
    save_file({"fc.weight": torch.ones(2, 2, dtype=torch.int8), "fc.SCB": torch.ones(2)}, "in.safetensors")
    tab = user.open("in.safetensors")
    user.pick("View", "Health")
    user.wait(lambda: tab.health.table.rows)
    assert "quantized" in tab.banner.message.text()
    assert user.cells(tab.health.table, 0) == ["○ Not read"]
    assert "No errors" not in tab.health.verdict.text()


def test_a_folder_with_a_broken_part_opens_and_says_so(user):
    (saved("trainer") / "scheduler.pt").write_bytes(b"garbled")
    tab = user.open("a")
    user.pick("View", "Health")
    user.wait(lambda: tab.health.table.rows)
    assert "scheduler.pt is not" in tab.banner.message.text()
    assert tab.health.verdict.text().startswith("1 error")


def test_a_comparison_shows_a_changed_config_and_what_it_left_out(user):
    shutil.copytree(saved("adapter"), "b")
    (saved("trainer", "b/checkpoint-1").parent / "adapter_config.json").write_text('{"lora_alpha": 60}')
    user.window.compare(Side(Path("a")), Side(Path("b")))
    tab = compared(user)
    assert "adapter_config.json/lora_alpha" in [name.strip() for name in user.cells(tab.tree, 0)]
    assert "checkpoint-1/" in tab.unread.message.text()


def test_the_tree_counts_quantized_weights_as_the_summary_does(user):
    codes = {
        "fc.weight": torch.ones(3, 4, dtype=torch.int8),
        "fc.SCB": torch.ones(3),
        "fc.bias": torch.ones(3),
    }
    torch.save({"model": codes}, "in.pth")
    tab = user.open("in.pth")
    assert user.cells(tab.tensors.tree, 4)[0] == "15"


def test_a_history_gives_no_tick_to_what_it_read_in_part(user):
    Path("run").mkdir()
    for step in (1, 2):
        codes = {"fc.weight": torch.ones(2, 2, dtype=torch.int8), "fc.SCB": torch.ones(2)}
        torch.save({"model": codes, "step": step}, f"run/step_{step}.pth")
    tab = user.window.open_run(Path("run").absolute())
    user.wait(lambda: "Not read: " in tab.verdict.text() and not tab.busy)
    assert user.cells(tab.table, 4)[-1].endswith("○ partly read")
