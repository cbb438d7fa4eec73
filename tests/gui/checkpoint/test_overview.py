import pytest
import torch
from PySide6.QtCore import Qt

from explorer.gui.checkpoint.health import monitor
from tests.gui.user import LEFT


@pytest.fixture
def blocks(tmp_path):
    weights = {f"h.{number}.{role}.weight": torch.randn(4, 4) for number in range(3) for role in "ab"}
    weights["h.2.b.bias"] = torch.full((4,), torch.nan)
    average = {key: value.nan_to_num() for key, value in weights.items()}
    torch.save({"model": weights, "ema": average}, tmp_path / "last.pth")
    return tmp_path / "last.pth"


def opened(user, path):
    tab = user.open(path)
    user.wait(lambda: not tab.health_monitor.running and not tab.tensors.overview.busy)
    return tab.tensors, tab.tensors.overview


def readings(overview):
    canvas = overview.map.view.canvas
    return [canvas.colouring.reading(cell) for cell in canvas.map.cells]


def test_the_map_shows_the_values_of_the_chosen_weights_once_health_has_read_them(user, blocks):
    _, overview = opened(user, blocks)
    assert readings(overview)[-1] == "NaN"
    overview.map.sets.chips["ema"].click()
    user.wait(lambda: not overview.busy)
    assert "NaN" not in readings(overview)


def test_a_click_on_a_cell_opens_its_faulty_tensor_and_escape_leads_back(user, blocks):
    page, overview = opened(user, blocks)
    canvas = overview.map.view.canvas
    user.qtbot.mouseClick(canvas.viewport(), LEFT, pos=canvas.box_of(canvas.map.cells[-1]).center().toPoint())
    user.wait(lambda: page.inspector.title.text() == "model/h.2.b.bias")
    user.qtbot.keyClick(page.tree, Qt.Key.Key_Escape)
    assert overview.isVisible()


def test_a_large_file_is_read_only_when_a_measure_is_chosen(user, blocks, monkeypatch):
    monkeypatch.setattr(monitor, "CHEAP_BYTES", 0)
    page, overview = opened(user, blocks)
    assert not page.statistics_cache.known
    user.press(overview, "std")
    user.wait(lambda: readings(overview)[-1] == "NaN")


def test_arrows_and_enter_choose_a_cell(user, blocks, monkeypatch):
    monkeypatch.setattr(monitor, "CHEAP_BYTES", 0)
    page, overview = opened(user, blocks)
    for key in (Qt.Key.Key_Right, Qt.Key.Key_Right, Qt.Key.Key_Down, Qt.Key.Key_Return):
        user.qtbot.keyClick(overview.map.view.canvas, key)
    user.wait(lambda: page.inspector.title.text() == "model/h.1.b.weight")


def test_folded_blocks_have_their_own_figures(user, blocks, monkeypatch):
    monkeypatch.setattr(monitor, "CHEAP_BYTES", 0)
    page, overview = opened(user, blocks)
    page.reveal("model/h.*.")
    user.wait(lambda: overview.heading.isVisible())
    assert overview.tiles.figures["Tensors"] == "7"


def test_a_module_whose_tensors_are_all_tied_has_an_overview(user):
    weights = {f"encoder.{role}.weight": torch.randn(4, 4) for role in "ab"}
    weights |= {key.replace("encoder", "decoder"): value for key, value in weights.items()}
    torch.save(weights, "tied.pth")
    page, overview = opened(user, "tied.pth")
    page.reveal("decoder.")
    user.wait(lambda: overview.heading.isVisible())
    assert overview.tiles.figures["Tensors"] == "2"
