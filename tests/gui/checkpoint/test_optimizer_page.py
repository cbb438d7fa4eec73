"""What the Optimizer page shows."""

import pytest
import torch

from explorer.core.resources import resource
from explorer.gui.checkpoint.optimizer.groups import LR_MULT
from tests.gui.checkpoint.editing import on_optimizer_page
from tests.support import lenet, save_run


@pytest.fixture
def page(user):
    return on_optimizer_page(user, resource("samples/epoch_2.pth")).optimizer


def test_a_fresh_optimizer_has_parameters_but_no_state(user):
    model = lenet(torch.nn)
    path = save_run("in.pth", model, torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9))
    page = on_optimizer_page(user, path).optimizer
    assert user.cells(page.table, 1)[0].startswith("14 tensors")
    assert "empty state" in page.facts.text()


def test_a_paddle_pair_opens_as_one(user):
    page = on_optimizer_page(user, resource("samples/epoch_2.pdparams")).optimizer
    assert "12 of 12 named" in page.facts.text()


def test_the_schedule_is_plotted_before_and_after_an_edit_that_holds(user, page):
    user.edit_cell(page.table, 2, LR_MULT, "5")
    user.wait(lambda: page.charts.schedule.made and len(page.charts.schedule.made.series) == 2)
    before, after = page.charts.schedule.made.series
    assert after.values == pytest.approx([rate / 2 for rate in before.values])
    assert "Yes" in page.banner.message.text()


def test_the_plot_follows_an_edit_of_the_scheduler(user, page):
    page.selection.setCurrentWidget(page.selection.scheduler)
    user.edit_cell(page.selection.scheduler, 0, 1, "60")
    user.wait(lambda: page.charts.schedule.made and len(page.charts.schedule.made.series[-1].values) == 59)


def test_the_layers_chart_has_three_curves_over_the_parameters(user, page):
    page.charts.setCurrentWidget(page.charts.layers)
    user.wait(lambda: page.charts.layers.made)
    assert [len(series.values) for series in page.charts.layers.made.series] == [12] * 3


def test_the_chosen_kind_of_script_stays_through_an_edit(user, page):
    page.outcome.turn_to_script()
    script = page.outcome.script
    script.which.setCurrentIndex(script.which.findData("paddle"))
    user.edit_cell(page.table, 2, LR_MULT, "5")
    assert script.which.currentData() == "paddle"
    assert "In Paddle" in script.code.toPlainText()
