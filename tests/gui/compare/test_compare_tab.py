"""The Compare tab: its tree, pictures, filters and report."""

import json
import shutil
import time
from pathlib import Path

import pytest
import torch
from PySide6.QtCore import Qt

from explorer.core.resources import resource
from explorer.documents.comparison import ComparisonInput
from tests.gui.actions import cell_of, compared, drop, select, settled
from tests.layouts import saved
from tests.support import (
    Small,
)


def title(user):
    return compared(user).header.headline.title.text()


@pytest.fixture
def tab(user):
    """Of two dropped files. The head has moved much, and one bias of the backbone a little."""
    model = Small()
    torch.save({"model": model.state_dict(), "epoch": 9}, "epoch_9.pth")
    model.head.weight.data += 0.1
    model.backbone[2].bias.data *= 1.001
    torch.save({"model": model.state_dict(), "epoch": 10}, "epoch_10.pth")
    drop(user, "epoch_10.pth", "epoch_9.pth")
    return compared(user)


def test_two_dropped_files_are_compared_in_order_from_their_largest_change(user, tab):
    assert user.window.tabs.count() == 3
    assert tab.name == "epoch_9 ↔ epoch_10"
    assert tab.header.headline.title.text() == "Only backbone.2.bias and head.weight changed"
    assert "epoch 9 → 10" in tab.header.details.text()
    assert tab.lists.current.path == "model/head.weight"


def test_the_next_difference_is_pictured_as_a_b_and_b_minus_a(user, tab):
    pictures = tab.pictures
    user.press(tab, "Next")
    user.wait(lambda: tab.lists.current.path == "model/backbone.2.bias" and not pictures.busy)
    a, b, difference = (one.values for one in pictures.heatmap.made.thumbnails)
    assert (difference == b - a).all()
    assert difference.shape == (1, 5)
    pictures.tabs.setCurrentWidget(pictures.histogram)
    user.wait(lambda: pictures.histogram.made and list(pictures.histogram.made.histograms) == ["A", "B"])


def test_a_click_on_the_map_selects_the_layers_most_changed_tensor(user, tab):
    canvas = tab.map.view.canvas
    middle = canvas.box_of(cell_of(canvas, "backbone.2.weight")).center().toPoint()
    user.qtbot.mouseClick(canvas.viewport(), Qt.MouseButton.LeftButton, pos=middle)
    user.wait(lambda: tab.lists.current.path == "model/backbone.2.bias")


def test_a_count_narrows_both_lists(user, tab):
    user.press(tab, "2 changed")
    assert settled(user, tab.lists.ranked) == ["head.weight", "backbone.2.bias"]
    user.press(tab, "1 setting")
    user.press(tab, "Tree")
    user.wait(lambda: not tab.lists.busy)
    assert "epoch" in user.cells(tab.lists.tree, 0)


def test_the_filter_knows_kinds_under_a_wrapper(user):
    for name in ("a.pth", "b.pth"):
        torch.save({f"module.{key}": value for key, value in Small().state_dict().items()}, name)
    drop(user, "a.pth", "b.pth")
    tab = compared(user)
    tab.set_filter("@bias head")
    assert settled(user, tab.lists.ranked) == ["head.bias"]


def test_a_report_is_saved_as_json_or_html(user, tab):
    for name in ("report.json", "report.html"):
        user.choose_file(name)
        user.press(tab, "Save report…")
        user.wait(Path(name).exists)
    assert json.loads(Path("report.json").read_text())["same"] is False


def test_a_change_within_the_tolerance_does_not_count(user, tab):
    user.type_into(tab.atol, "0.01")
    assert title(user) == "Only head.weight changed"


def test_two_open_tabs_are_offered_in_the_order_of_their_names(user):
    for epoch in (2, 1):
        user.open(resource(f"samples/epoch_{epoch}.pth"))
    user.in_next_dialog(lambda dialog: user.press(dialog, "Compare"))
    user.pick("Tools", "Compare")
    assert compared(user).name == "epoch_1 ↔ epoch_2"


def test_one_open_checkpoint_is_offered_with_the_previous_one_of_its_run(user):
    def when_offered(dialog):
        user.wait(lambda: "previous in this run" in dialog.boxes[0].currentText())
        user.press(dialog, "Compare")

    user.open(resource("samples/epoch_2.pth"))
    user.in_next_dialog(when_offered)
    user.pick("Tools", "Compare")
    assert compared(user).name == "epoch_1 ↔ epoch_2"


def test_choosing_the_average_on_one_side_compares_weights_with_weights(user):
    average = Small().state_dict()
    torch.save({"model": Small().state_dict(), "ema": average, "epoch": 3}, "run.pth")
    torch.save({"model": average, "epoch": 4}, "released.pth")
    user.window.tabs.compare(ComparisonInput(Path("run.pth")), ComparisonInput(Path("released.pth")))
    weights = compared(user).header.sides[0].weights
    weights.setCurrentText("ema (averaged)")
    weights.activated.emit(weights.currentIndex())
    assert title(user).startswith("No differences")


def test_two_models_in_one_file_are_compared(user):
    torch.save({"model": Small().state_dict(), "ema": Small().state_dict()}, "in.pth")
    tab = user.open("in.pth")
    select(user, tab, "model")
    user.pick("Compare with ema", menu=tab.tensors.keys.row_actions().menu())
    assert compared(user).name == "model ↔ ema"
    assert "changed" in title(user)


def test_a_comparison_can_be_cancelled_and_started_again(user, monkeypatch):
    def until_cancelled(comparison, tolerance, progress, on_pair):
        while True:
            progress.check()
            time.sleep(0.01)

    for name in ("a.pth", "b.pth"):
        torch.save(Small().state_dict(), name)
    with monkeypatch.context() as slow:
        slow.setattr("explorer.gui.compare.measuring.measure", until_cancelled)
        drop(user, "a.pth", "b.pth")
        tab = user.window.tab
        user.wait(lambda: tab.ready and tab.running.cancel.isVisible())
        user.press(tab, "Cancel")
    assert "did not finish" in tab.header.headline.title.text()
    assert not tab.save_button.isEnabled()
    user.press(tab, "Start again")
    assert "changed" in title(user)


def test_a_comparison_shows_a_changed_config_and_what_it_left_out(user):
    shutil.copytree(saved("adapter"), "b")
    (saved("trainer", "b/checkpoint-1").parent / "adapter_config.json").write_text('{"lora_alpha": 60}')
    user.window.tabs.compare(ComparisonInput(Path("a")), ComparisonInput(Path("b")))
    tab = compared(user)
    assert "adapter_config.json/lora_alpha" in [name.strip() for name in user.cells(tab.lists.tree, 0)]
    assert "checkpoint-1/" in tab.header.unread.message.text()
