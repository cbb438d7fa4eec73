"""Plots follow the window's colour scheme."""

from explorer.core.resources import resource
from explorer.gui.widgets import theme
from tests.gui.actions import select

SAMPLE = resource("samples/epoch_2.pth")


def test_the_colour_scheme_reaches_the_plots(user):
    histogram = select(user, user.open(SAMPLE), "model/module.classifier.weight").pictures.histogram
    user.wait(lambda: histogram.made)
    for scheme, is_dark in (("Dark", True), ("Light", False)):
        user.pick("View", "Colours", scheme)
        background = histogram.made.canvas.grab().toImage().pixelColor(2, 2)
        assert theme.is_dark() == is_dark
        assert (background.lightness() < 60) == is_dark
