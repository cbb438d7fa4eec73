"""A comparison claims nothing that is out of date."""

import json
from pathlib import Path

import torch

from explorer.documents.comparison import ComparisonInput
from explorer.edits.settings import SetValue
from explorer.gui.tasks import watcher
from tests.gui.actions import compared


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
    assert tab.lists.view.rows == []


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
    assert "epoch 1 → 8" in compared(user).header.details.text()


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
