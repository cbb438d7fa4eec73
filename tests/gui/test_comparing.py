import json
import math
import time
from pathlib import Path

import torch

from explorer.core.resources import resource
from explorer.gui.tasks import watcher
from tests.analysis.test_history import basicsr_run
from tests.gui.actions import compared, drop, select, settled  # MOVED
from tests.support import Small, save_run, train


def test_two_dropped_files_are_compared_filtered_stepped_through_and_saved(user):
    model = Small()
    torch.save({"model": model.state_dict(), "epoch": 9}, "epoch_9.pth")
    model.head.weight.data += 0.1
    model.backbone[2].bias.data *= 1.001
    torch.save({"model": model.state_dict(), "epoch": 10}, "epoch_10.pth")
    drop(user, "epoch_10.pth", "epoch_9.pth")
    tab = compared(user)
    assert user.window.tabs.count() == 3
    assert tab.name == "epoch_9 ↔ epoch_10"
    assert "epoch 9 → 10" in tab.summary.text()
    assert tab.tree.current().path == "model/backbone.2.bias"
    user.press(tab, "Next")
    user.wait(lambda: tab.tree.current().path == "model/head.weight" and not tab.pictures.busy)
    a, b, difference = (one.values for one in tab.pictures.heatmap.made.overviews)
    assert (difference == b - a).all()
    assert difference.shape == (3, 5)
    tab.pictures.tabs.setCurrentIndex(1)
    user.wait(
        lambda: tab.pictures.histogram.made and list(tab.pictures.histogram.made.histograms) == ["A", "B"]
    )
    tab.chart.made.clicked.emit(0)
    user.wait(lambda: tab.tree.current().path == "model/backbone.0.weight")

    tab.status.setCurrentText("Changed")
    tab.tree.horizontalHeader().sectionClicked.emit(2)
    assert [name for name in settled(user, tab.tree) if name in ("head", "backbone")] == ["head", "backbone"]
    assert sum(node.pair is not None for node in tab.tree.rows) == 2
    for name in ("report.json", "report.html"):
        user.choose_file(name)
        user.press(tab, "Save report…")
        user.wait(Path(name).exists)
    assert json.loads(Path("report.json").read_text())["same"] is False
    user.type_into(tab.atol, "0.01")
    assert compared(user).summary.text().startswith("backbone identical")


def test_two_tabs_and_two_subtrees_are_compared(user):
    for epoch in (2, 1):
        user.open(resource(f"samples/epoch_{epoch}.pth"))
    user.in_next_dialog(lambda dialog: user.press(dialog, "Compare"))
    user.pick("Tools", "Compare")
    assert compared(user).name == "epoch_1 ↔ epoch_2"
    torch.save({"model": Small().state_dict(), "ema": Small().state_dict()}, "in.pth")
    tab = user.open("in.pth")
    select(user, tab, "model")
    user.pick("Compare with ema", menu=tab.tensors.menu_for(tab.tensors.tree.chosen()))
    assert compared(user).name == "model ↔ ema"
    assert "head changed" in user.window.tab.summary.text()


def test_a_finding_jumps_to_its_place_and_its_fix_clears_it(user):
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    optimizer.state[model.head.bias]["exp_avg"][1] = math.nan
    tab = user.open(save_run("in.pth", model, optimizer))
    user.pick("View", "Health")
    user.wait(lambda: tab.health.verdict.text() == "1 error")
    user.press(tab.health, "Show in the tree")
    user.wait(lambda: tab.tensors.inspector.title.text() == "optimizer/state/7/exp_avg")
    user.pick("View", "Health")
    user.press(tab.health, "Reset this parameter's state")
    user.wait(lambda: tab.health.verdict.text().startswith("No errors"))
    assert tab.modified


def test_a_run_folder_follows_training_and_two_clicks_compare(user, monkeypatch):
    monkeypatch.setattr(watcher, "POLL_MILLISECONDS", 30)
    basicsr_run(500, 9000)
    tab = user.open(".")
    user.wait(lambda: "9000.state, which is sound" in tab.verdict.text() and tab.drift.made)
    Path("training_states/10000.state").write_bytes(b"PK\x03\x04")
    user.wait(lambda: "The latest that is sound is 9000.state" in tab.verdict.text())
    assert user.cells(tab.table, 0) == ["500", "9,000", "10,000"]
    assert tab.metrics.made.series[0].values[:2] == [5, 90]
    for number in (0, 1):
        user.click_row(tab.table, number)
    user.press(tab, "Compare")
    assert compared(user).summary.text().startswith("backbone identical; head changed")


def test_a_comparison_can_be_cancelled_and_started_again(user, monkeypatch):
    def until_cancelled(comparison, tolerance, progress, on_pair):
        while True:
            progress.check()
            time.sleep(0.01)

    for name in ("a.pth", "b.pth"):
        torch.save(Small().state_dict(), name)
    with monkeypatch.context() as slow:
        slow.setattr("explorer.gui.compare.tab.measure", until_cancelled)
        drop(user, "a.pth", "b.pth")
        tab = user.window.tab
        user.wait(lambda: tab.ready and tab.running.cancel.isVisible())
        user.press(tab, "Cancel")
    assert "did not finish" in tab.summary.text()
    assert not tab.save_button.isEnabled()
    user.press(tab, "Start again")
    assert "changed" in compared(user).summary.text()
