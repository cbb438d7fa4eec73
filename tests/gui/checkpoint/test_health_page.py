"""The Health page: its findings, their fixes, and what it does not cover."""

import math

import pytest
import torch
from safetensors.torch import save_file

from tests.layouts import saved
from tests.support import Small, save_run, train


@pytest.fixture
def tab(user):
    """With a NaN in one parameter's state."""
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    optimizer.state[model.head.bias]["exp_avg"][1] = math.nan
    tab = user.open(save_run("in.pth", model, optimizer))
    user.pick("View", "Health")
    user.wait(lambda: tab.health.verdict.text() == "1 error")
    return tab


def test_a_finding_jumps_to_its_place(user, tab):
    user.press(tab.health, "Show in the tree")
    user.wait(lambda: tab.tensors.inspector.title.text() == "optimizer/state/7/exp_avg")


def test_a_findings_fix_clears_it(user, tab):
    user.press(tab.health, "Reset this parameter's state")
    user.wait(lambda: tab.health.verdict.text().startswith("No errors"))
    assert tab.modified


def test_health_lists_what_was_not_read_and_does_not_say_no_errors(user):
    save_file(
        {"fc.qweight": torch.ones(2, 2, dtype=torch.int32), "fc.scales": torch.ones(2)}, "in.safetensors"
    )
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
