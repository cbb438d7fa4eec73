"""A tab's health: when it is checked, its badge, its findings and their fixes, and the Files page."""

import math

import pytest
import torch
from safetensors.torch import save_file

from explorer.gui.checkpoint.health import monitor
from explorer.gui.checkpoint.pages import Page
from tests.gui.actions import settled
from tests.gui.exporting import shown_dialog
from tests.gui.inputs import SAMPLE
from tests.layouts import saved
from tests.support import Small, save_run, train


def badge(tab):
    return tab.pages.chips.chips[Page.HEALTH].text()


def checked(user, tab):
    user.pick("View", "Health")
    user.wait(lambda: not tab.health_monitor.running and not tab.health.table.busy)
    return tab.health.headline.title.text()


@pytest.fixture
def tab(user):
    """With a NaN in one parameter's state."""
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    optimizer.state[model.head.bias]["exp_avg"][1] = math.nan
    return user.open(save_run("in.pth", model, optimizer))


def test_a_small_file_is_checked_and_badged_unasked(user, tab):
    user.wait(lambda: not tab.health_monitor.running)
    assert badge(tab) == "Health ✖ 1"


def test_a_large_file_is_checked_only_when_asked(user, monkeypatch):
    monkeypatch.setattr(monitor, "CHEAP_BYTES", 1000)
    tab = user.open(SAMPLE)
    assert not tab.health_monitor.running
    assert badge(tab) == "Health"
    assert checked(user, tab) == "No faults"


def test_a_finding_jumps_to_its_place(user, tab):
    checked(user, tab)
    user.press(tab.health, "Show in the tree")
    user.wait(lambda: tab.tensors.inspector.title.text() == "optimizer/state/7/exp_avg")


def test_a_findings_fix_clears_it(user, tab):
    checked(user, tab)
    user.press(tab.health, "Reset this parameter's state")
    user.wait(lambda: badge(tab) == "Health ✓")
    assert tab.edits.status.text() == "● 1 unsaved edit"


def test_findings_stand_under_their_modules_in_number_order(user):
    keys = [f"blocks.{block}.{leaf}" for block in (10, 2) for leaf in ("bias", "weight")]
    save_file({f"module.{key}": torch.full((2,), math.nan) for key in keys}, "in.safetensors")
    tab = user.open("in.safetensors")
    assert checked(user, tab) == "4 errors"
    user.press(tab.health, "4 errors")
    rows = ["module.blocks", "blocks.2", "bias", "weight", "blocks.10", "bias", "weight"]
    assert settled(user, tab.health.table) == rows


def test_what_was_not_read_is_listed_and_not_called_faultless(user):
    save_file(
        {"fc.qweight": torch.ones(2, 2, dtype=torch.int32), "fc.scales": torch.ones(2)}, "in.safetensors"
    )
    tab = user.open("in.safetensors")
    assert checked(user, tab) == "Not all was read"
    assert user.cells(tab.health.table, 1) == ["○ Not read"]
    assert badge(tab) == "Health ○"


def test_a_folder_with_a_broken_part_opens_and_says_so_on_each_page(user):
    folder = saved("trainer")
    (folder / "scheduler.pt").write_bytes(b"garbled")
    tab = user.open("a")
    assert "scheduler.pt is not" in tab.banner.message.text()
    assert checked(user, tab) == "1 error"
    user.pick("View", "Files")
    user.wait(lambda: tab.files.table.rows)
    sizes = {file.name: file.stat().st_size for file in folder.iterdir()}
    assert {row.name: row.size for row in tab.files.table.rows} == sizes
    user.press(tab.files, "1 needed, not read")
    assert user.cells(tab.files.table, 0) == ["scheduler.pt"]


def test_a_ruined_model_leads_with_its_weights_and_offers_to_go_back(user):
    model = torch.nn.Sequential(*(torch.nn.Linear(2, 2) for _ in range(4)))
    optimizer = torch.optim.Adam([{"params": model[at::2].parameters()} for at in range(2)])
    model(torch.full([2], math.nan)).square().sum().backward()
    optimizer.step()
    tab = user.open(save_run("in.pth", model, optimizer))
    checked(user, tab)
    roots = tab.health_monitor.findings.roots
    assert [row.name.partition(".")[0] for row in roots] == ["0", "1", "2", "3", "(optimizer state)"]
    assert {row.remark.fix.title for row in roots} == {"Find the last sound checkpoint"}


def test_the_export_dialog_warns_of_the_nan_that_it_would_write(user):
    torch.save({"model": {"fc.weight": torch.full([2, 2], math.nan), "fc.bias": torch.ones(2)}}, "in.pth")
    tab = user.open("in.pth")
    checked(user, tab)
    tab.export()
    dialog = shown_dialog(user)
    user.wait(lambda: dialog.plan)
    assert dialog.warning.message.text() == "The output will hold NaN, in fc.weight."
    dialog.reject()
