"""Each plot spells out the values under the cursor."""

import torch
from PySide6.QtCore import QPointF

from explorer.core.resources import resource
from tests.gui.actions import select


def hover(plot, x, y):
    plot.canvas.grab()
    plot.canvas.scene().sigMouseMoved.emit(plot.items[0].vb.mapViewToScene(QPointF(x, y)))


def pictures_of(user, tensor):
    torch.save({"w": tensor}, "in.pt")
    return select(user, user.open("in.pt"), "w").pictures


def test_a_histogram_gives_a_bins_range_and_count(user):
    place = pictures_of(user, torch.tensor([0, 1, 1, 1, 2])).histogram
    user.wait(lambda: place.made)
    hover(place.made, 1, 1)
    assert place.made.readout.text() == "0.5 to 1.5: 3"


def test_a_heatmap_gives_an_elements_index_and_value(user):
    pictures = pictures_of(user, torch.arange(12.0).reshape(3, 4))
    pictures.tabs.setCurrentWidget(pictures.heatmap)
    user.wait(lambda: pictures.heatmap.made and pictures.heatmap.made.thumbnails)
    hover(pictures.heatmap.made, 3.5, 1.5)
    user.wait(lambda: pictures.heatmap.made.readout.text() == "[1, 3]  = 7.0")


def test_a_curve_gives_the_value_at_the_nearest_step(user):
    tab = user.open(resource("samples/epoch_2.pth"))
    user.pick("View", "Optimizer")
    user.press(tab.optimizer, "schedule")
    place = tab.optimizer.charts.schedule
    user.wait(lambda: place.made)
    hover(place.made, 0.2, 0)
    assert place.made.readout.text() == "0: lr 0.009891"
