"""The inspector beside the tree."""

import math

import pytest
import torch
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication

from explorer.core.resources import resource
from tests.gui.actions import select

SAMPLE = resource("samples/epoch_2.pth")


HEATMAP, VALUES = 1, 2
MATRIX = torch.arange(12.0).reshape(3, 4) / 7
KERNELS = torch.randn(6, 4, 3, 3)
KERNELS[5, 3, 2, 2] = math.nan


@pytest.fixture
def tab(user):
    """With the kernels selected, and their histogram drawn."""
    torch.save({"model": {"conv.weight": KERNELS, "fc.weight": MATRIX}}, "in.pt")
    tab = user.open("in.pt")
    pictures = select(user, tab, "model/conv.weight").pictures
    user.wait(lambda: pictures.histogram.made)
    return tab


def test_a_nan_is_counted_left_out_of_the_histogram_and_marked_in_the_tree(tab):
    inspector, tree = tab.tensors.inspector, tab.tensors.tree
    assert inspector.numbers.labels["nan"].text() == "1"
    assert inspector.pictures.histogram.made.histograms[""].counts.sum() == 215
    assert tree.badges(tree.rows[0]) == [("NaN", "error")]


def test_a_histogram_on_the_log_scale_is_saved_as_a_picture(user, tab):
    histogram = tab.tensors.inspector.pictures.histogram
    histogram.made.log.click()
    user.choose_file("picture.png")
    user.press(histogram, "Save PNG…")
    assert QImage("picture.png").width() > 200


def test_kernels_are_shown_as_tiles_or_one_at_a_time(user, tab):
    pictures = tab.tensors.inspector.pictures
    pictures.tabs.setCurrentIndex(HEATMAP)
    user.wait(lambda: pictures.heatmap.made and not pictures.busy)
    heatmap = pictures.heatmap.made
    assert heatmap.thumbnails[0].values.shape == (18, 12)
    assert "Magenta" in heatmap.readout.text()
    pictures.slicing.tiles.click()
    pictures.slicing.indices[0].setValue(2)
    user.wait(lambda: heatmap.thumbnails[0].values.tolist() == KERNELS[2, 0].tolist())


def test_copied_values_are_exact(user, tab):
    pictures = tab.tensors.inspector.pictures
    pictures.tabs.setCurrentIndex(VALUES)
    select(user, tab, "model/fc.weight")
    view = pictures.values.made.view
    user.wait(lambda: view.model().columnCount() == 4)
    view.selectAll()
    user.wait(lambda: user.cells(view, 0)[:2] == ["0.0", "0.5714286"])
    user.press(pictures.values, "Copy")
    user.wait(lambda: "\t" in QApplication.clipboard().text())
    lines = QApplication.clipboard().text().split("\n")
    assert torch.equal(torch.tensor([[float(cell) for cell in line.split("\t")] for line in lines]), MATRIX)


def test_a_weight_links_to_its_buffer_which_carries_its_name(user):
    tab = user.open(SAMPLE)
    inspector = select(user, tab, "model/module.classifier.weight")
    user.press(inspector, "momentum_buffer")
    user.wait(lambda: inspector.title.text() == "optimizer/state/10/momentum_buffer")
    assert tab.tensors.tree.current().detail == "module.classifier.weight"
    assert "momentum" in inspector.facts.text()


def test_a_buffer_links_to_its_group(user):
    tab = user.open(SAMPLE)
    user.press(select(user, tab, "optimizer/state/10/momentum_buffer"), "group 2 · lr 0.09891")
    assert tab.optimizer.isVisible()
    assert tab.optimizer.table.current().first.number == 2


def test_a_plain_value_is_edited_in_the_inspector(user):
    tab = user.open(SAMPLE)
    user.type_into(select(user, tab, "epoch").value.field, "7")
    assert tab.document.checkpoint["epoch"] == 7
    assert "•" in user.window.windowTitle()
