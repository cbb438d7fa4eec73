import argparse
import math
from pathlib import Path

import pytest
import torch
from PySide6.QtCore import Qt
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication, QLabel

from explorer.core.resources import resource
from explorer.gui.widgets import theme
from tests.gui.actions import drop, select, settled  # MOVED
from tests.support import CORPUS, Small, corpus, lenet, needs_corpus, save_run, train

SAMPLE = resource("samples/epoch_2.pth")


def test_a_sample_opens_from_the_welcome_page_and_enters_the_title_only_when_filled(user, qtmodeltester):
    window = user.window
    assert window.welcome.isVisible()
    window.welcome.samples.itemClicked.emit(window.welcome.samples.item(0))
    assert window.tab.ready or "epoch_2" not in window.windowTitle()
    user.wait(lambda: "epoch_2.pth" in window.windowTitle())
    assert "30.3 k parameters" in window.tab.header.facts.text()
    assert "16×3×3×3" in user.cells(window.tab.tensors.tree, 1)
    qtmodeltester.check(window.tab.tensors.tree.model())
    user.pick("File", "Close Tab")
    assert window.welcome.recent.item(0).text().startswith("epoch_2.pth")
    window.welcome.recent.itemActivated.emit(window.welcome.recent.item(0))
    user.wait(lambda: window.tab.ready)


def test_the_network_shows_its_keys_and_a_fresh_optimizer(user):
    model = lenet(torch.nn)
    drop(user, save_run("网 络.pth", model, torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)))
    user.wait(lambda: user.window.tab.ready)
    tab, tree = user.window.tab, user.window.tab.tensors.tree
    user.pick("View", "Flat List")
    assert settled(user, tree) == [f"model/{key}" for key in model.state_dict()]
    assert user.cells(tree, 1)[4] == "120×400"
    user.pick("View", "Optimizer")
    assert user.cells(tab.optimizer.table, 1)[0].startswith("14 tensors")
    assert "empty state" in tab.optimizer.facts.text()


def test_filter_sort_and_keyboard(user):
    torch.save(
        {
            f"layer{number}.{leaf}": torch.ones(size)
            for number, size in ((10, 1), (2, 9), (1, 5))
            for leaf in ("w", "b")
        },
        "in.pt",
    )
    tree = user.open("in.pt").tensors.tree

    def layers():
        return [name for name in settled(user, tree) if name.startswith("layer")]

    for column, order in (
        (0, [1, 2, 10]),
        (0, [10, 2, 1]),
        (5, [2, 1, 10]),
        (5, [10, 1, 2]),
        (5, [10, 2, 1]),
    ):
        tree.horizontalHeader().sectionClicked.emit(column)
        assert layers() == [f"layer{number}" for number in order]
    user.click_row(tree, 1)
    for key in (Qt.Key.Key_Left, Qt.Key.Key_Left):
        user.qtbot.keyClick(tree, key)
    assert settled(user, tree)[:2] == ["layer10", "layer2"]
    user.type_into(user.window.commands.filter, "LAYER1*.b")
    assert settled(user, tree) == ["layer10", "b", "layer1", "b"]


def test_a_hundred_thousand_rows_scroll_and_filter(user):
    from safetensors.numpy import save_file

    save_file(
        {f"block{number // 10}.w{number % 10}": torch.ones(1).numpy() for number in range(100_000)},
        "many.safetensors",
    )
    tab = user.open("many.safetensors")
    tree = tab.tensors.tree
    user.press(tab.tensors, "Expand all")
    user.wait(lambda: len(tree.rows) == 110_000)
    user.qtbot.keyClick(tree, Qt.Key.Key_End)
    assert tree.visible_rows().stop == 110_000
    user.type_into(user.window.commands.filter, "block777.w3")
    assert settled(user, tree) == ["block777", "w3"]


def test_a_tensor_shows_statistics_pictures_and_exact_values(user):
    kernels = torch.randn(6, 4, 3, 3)
    kernels[5, 3, 2, 2] = math.nan
    torch.save(
        {"model": {"conv.weight": kernels, "fc.weight": torch.arange(12.0).reshape(3, 4) / 7}}, "in.pt"
    )
    tab = user.open("in.pt")
    inspector = select(user, tab, "model/conv.weight")
    pictures = inspector.pictures
    user.wait(lambda: pictures.histogram.made)
    assert inspector.numbers["NaN"].text() == "1"
    assert pictures.histogram.made.histograms[""].counts.sum() == 215
    assert tab.tensors.tree.badges(tab.tensors.tree.rows[0]) == [("NaN", "error")]
    pictures.histogram.made.log.click()
    user.choose_file("picture.png")
    user.press(pictures.histogram, "Save PNG…")
    assert QImage("picture.png").width() > 200

    pictures.tabs.setCurrentIndex(1)
    user.wait(lambda: pictures.heatmap.made and not pictures.busy)
    assert pictures.heatmap.made.overviews[0].values.shape == (18, 12)
    assert "Magenta" in pictures.heatmap.made.readout.text()
    pictures.slicing.tiles.click()
    pictures.slicing.indices[0].setValue(2)
    user.wait(lambda: pictures.heatmap.made.overviews[0].values.tolist() == kernels[2, 0].tolist())

    pictures.tabs.setCurrentIndex(2)
    select(user, tab, "model/fc.weight")
    user.wait(lambda: pictures.values.made.view.model().columnCount() == 4)
    pictures.values.made.view.selectAll()
    user.wait(lambda: user.cells(pictures.values.made.view, 0)[:2] == ["0.0", "0.5714286"])
    user.press(pictures.values, "Copy")
    user.wait(lambda: "\t" in QApplication.clipboard().text())
    copied = [
        [float(cell) for cell in line.split("\t")] for line in QApplication.clipboard().text().split("\n")
    ]
    assert torch.equal(torch.tensor(copied), torch.arange(12.0).reshape(3, 4) / 7)


def test_buffers_carry_their_parameters_name_and_link_both_ways(user):
    tab = user.open(SAMPLE)
    inspector = select(user, tab, "model/module.classifier.weight")
    user.press(inspector, "momentum_buffer")
    user.wait(lambda: inspector.title.text() == "optimizer/state/10/momentum_buffer")
    assert tab.tensors.tree.current().detail == "module.classifier.weight"
    assert "momentum" in inspector.facts.text()
    user.press(inspector, "group 2 · lr 0.09891")
    assert tab.optimizer.isVisible()
    assert tab.optimizer.table.current().first.number == 2


def test_statistics_columns_fill_in(user):
    tab = user.open(SAMPLE)
    user.pick("View", "Statistics Columns")
    user.wait(lambda: len(tab.tensors.figures.known) == 30 and not tab.tensors.tree.busy)
    row = user.cells(tab.tensors.tree, 1).index("16×3×3×3")
    expected = float(torch.load(SAMPLE)["model"]["module.backbone.stem.conv.weight"].max())
    assert float(user.cells(tab.tensors.tree, 4)[row]) == pytest.approx(expected, rel=0.01)


def test_context_menu_copies_and_shapes_with_undo(user):
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    tab = user.open(save_run("in.pth", model, optimizer))

    def choose(path, title):
        user.wait(lambda: tab.view.checkpoint is tab.document.checkpoint)
        select(user, tab, path)
        user.pick(title, menu=tab.tensors.menu_for(tab.tensors.tree.chosen()))

    choose("model/head.bias", "Copy Python line")
    scope = {}
    exec(QApplication.clipboard().text(), scope)
    assert scope["tensor"].tolist() == model.head.bias.tolist()
    user.choose_file("bias.csv")
    choose("model/head.bias", "Save tensor")
    user.finish_jobs()
    assert len(Path("bias.csv").read_text().split()) == 3

    choose("model/head", "Drop")
    assert "model/head.bias" not in tab.document.checkpoint
    assert "optimizer/state/7" not in tab.document.checkpoint
    user.in_next_dialog(lambda dialog: user.type_into(dialog.new, "trunk."))
    choose("model/backbone", "Rename prefix")
    choose("model/trunk.1", "Keep only")
    choose("model", "Pick")
    assert list(tab.document.checkpoint) == [f"trunk.1.{key}" for key in model.backbone[1].state_dict()]
    for _ in range(4):
        user.pick("Edit", "Undo")
    assert not tab.modified
    assert "model/head.bias" in tab.document.checkpoint


def test_a_plain_value_is_edited_in_the_inspector(user):
    tab = user.open(SAMPLE)
    user.type_into(select(user, tab, "epoch").field, "7")
    assert tab.document.checkpoint["epoch"] == 7
    assert "•" in user.window.windowTitle()


def test_a_bad_file_shows_its_cause_in_its_tab(user):
    Path("empty.pth").touch()
    tab = user.window.open(Path("empty.pth"))
    user.wait(lambda: "is empty" in tab.banner.message.text())
    assert "empty.pth" not in user.window.windowTitle()
    assert not user.window.commands.export.isEnabled()


def test_a_file_rewritten_while_open_offers_a_reload_that_keeps_the_edits(user):
    torch.save({"w": torch.ones(3), "epoch": 1}, "in.pt")
    tab = user.open("in.pt")
    user.type_into(select(user, tab, "epoch").field, "7")
    torch.save({"w": torch.ones(500), "epoch": 2}, "in.pt")
    select(user, tab, "w")
    user.wait(lambda: "since it was opened" in tab.banner.message.text())
    user.press(tab.banner, "Reload")
    user.wait(lambda: tab.document.checkpoint["w"].shape == (500,))
    assert tab.document.checkpoint["epoch"] == 7


def test_text_from_a_file_stays_text(user):
    markup = "<img src=x><b>&amp;"
    torch.save({markup: torch.ones(2), "args": argparse.Namespace(note=markup)}, "<i>&x.pt")
    tab = user.open("<i>&x.pt")
    inspector = select(user, tab, markup)
    shown = [label for label in user.window.findChildren(QLabel) if "<" in label.text()]
    assert inspector.title in shown
    assert {label.textFormat() for label in shown} == {Qt.TextFormat.PlainText}
    tips = [inspector.title.toolTip(), tab.tensors.tree.model().index(0, 0).data(Qt.ItemDataRole.ToolTipRole)]
    assert all("&lt;img" in tip for tip in tips)
    assert user.window.tabs.tabText(0) == "<i>&&x.pt"


def test_the_colour_scheme_reaches_the_plots(user):
    pictures = select(user, user.open(SAMPLE), "model/module.classifier.weight").pictures
    user.wait(lambda: pictures.histogram.made)
    for scheme, is_dark in (("Dark", True), ("Light", False)):
        user.pick("View", "Colours", scheme)
        assert (
            theme.is_dark()
            == is_dark
            == (pictures.histogram.made.canvas.grab().toImage().pixelColor(2, 2).lightness() < 60)
        )


@needs_corpus
@pytest.mark.parametrize("entry", corpus("torch-zip", "torch-legacy", "paddle")[::3])
def test_real_files_can_be_walked_through(entry, user):
    tab = user.open(CORPUS / entry["file"])
    tree = tab.tensors.tree
    user.press(tab.tensors, "Expand all")
    user.wait(lambda: not tree.busy)
    for number in range(0, len(tree.rows), len(tree.rows) // 25 + 1):
        user.click_row(tree, number)
        tab.tensors.menu_for(tree.chosen()).close()
    for page in ("Optimizer", "Health"):
        user.pick("View", page)
        user.window.grab()
    user.wait(lambda: "Reading" not in tab.health.verdict.text())
    assert not tab.banner.isVisible()
    assert user.window.minimumSizeHint().width() <= 1272
