"""What the Optimizer page shows."""

import pytest
import torch

from explorer.core.resources import resource
from explorer.gui.checkpoint.optimizer.groups import LR_MULT
from tests.gui.actions import cell_of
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
    assert "empty state" in page.headline.subtitle.text()


def test_a_paddle_pair_opens_as_one(user):
    page = on_optimizer_page(user, resource("samples/epoch_2.pdparams")).optimizer
    assert "12 of 12 named" in page.headline.subtitle.text()


def test_the_schedule_is_plotted_before_and_after_an_edit_that_holds(user, page):
    user.press(page, "schedule")
    user.edit_cell(page.table, 2, LR_MULT, "5")
    user.wait(lambda: page.charts.schedule.made and len(page.charts.schedule.made.series) == 2)
    before, after = page.charts.schedule.made.series
    assert after.values == pytest.approx([rate / 2 for rate in before.values])
    assert page.headline.title.text() == "A resume will obey these edits"


def test_the_plot_follows_an_edit_of_the_scheduler(user, page):
    user.press(page, "schedule")
    page.selection.setCurrentWidget(page.selection.scheduler)
    user.edit_cell(page.selection.scheduler, 0, 1, "60")
    user.wait(lambda: page.charts.schedule.made and len(page.charts.schedule.made.series[-1].values) == 59)


def test_the_map_reads_out_each_layers_figures_and_finds_its_group(user, page):
    view = page.charts.map
    user.wait(lambda: view.canvas.map.cells)
    cell = cell_of(view.canvas, "module.classifier.weight")
    assert view.describe(cell).endswith("×10")
    view.chosen.emit(cell)
    assert page.table.current().first.number == 2
    user.press(page, "update")
    user.wait(lambda: "momentum norm" in view.describe(cell_of(view.canvas, cell.main[0]) or cell))


def test_the_windows_filter_narrows_the_groups_and_the_parameters(user, page):
    page.set_filter("classifier,!@bias")
    user.wait(lambda: len(page.table.rows) == 1)
    assert user.cells(page.selection.parameters, 0) == ["module.classifier.weight"]


def test_the_chosen_kind_of_script_stays_through_an_edit(user, page):
    user.edit_cell(page.table, 2, LR_MULT, "5")
    user.press(page, "Show script")
    user.press(page.script, "Paddle")
    user.pick("Edit", "Undo")
    user.wait(lambda: "'learning_rate': 10.0" in page.script.code.toPlainText())
