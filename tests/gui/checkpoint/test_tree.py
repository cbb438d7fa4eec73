"""The tree of keys: its rows, columns, order and filter."""

import pytest
import torch
from PySide6.QtCore import Qt

from explorer.core.resources import resource
from tests.gui.actions import drop, settled
from tests.support import lenet, save_run

SAMPLE = resource("samples/epoch_2.pth")


@pytest.fixture
def tree(user):
    sizes = {10: 1, 2: 9, 1: 5}
    torch.save({f"layer{n}.{leaf}": torch.ones(size) for n, size in sizes.items() for leaf in "wb"}, "in.pt")
    return user.open("in.pt").tensors.tree


def test_the_tree_is_a_sound_model_with_the_shapes(user, qtmodeltester):
    tree = user.open(SAMPLE).tensors.tree
    assert "16×3×3×3" in user.cells(tree, 1)
    qtmodeltester.check(tree.model())


def test_the_flat_list_of_a_dropped_file_has_its_keys_in_order(user):
    model = lenet(torch.nn)
    drop(user, save_run("网 络.pth", model, torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)))
    user.wait(lambda: user.window.tab.ready)
    tree = user.window.tab.tensors.tree
    user.pick("View", "Flat List")
    assert settled(user, tree) == [f"model/{key}" for key in model.state_dict()]
    assert user.cells(tree, 1)[4] == "120×400"


def test_clicks_on_a_header_sort_one_way_then_the_other_then_as_in_the_file(user, tree):
    name, size = 0, 5
    clicks = [
        (name, [1, 2, 10]),
        (name, [10, 2, 1]),
        (size, [2, 1, 10]),
        (size, [10, 1, 2]),
        (size, [10, 2, 1]),
    ]
    for column, order in clicks:
        tree.horizontalHeader().sectionClicked.emit(column)
        layers = [row for row in settled(user, tree) if row.startswith("layer")]
        assert layers == [f"layer{number}" for number in order]


def test_the_left_key_goes_to_the_parent_and_then_closes_it(user, tree):
    user.click_row(tree, 1)
    for _ in range(2):
        user.qtbot.keyClick(tree, Qt.Key.Key_Left)
    assert settled(user, tree)[:2] == ["layer10", "layer2"]


def test_the_filter_takes_globs_in_any_case_and_looks_inside_closed_branches(user, tree):
    tree.set_open(tree.roots[:1], False)
    user.type_into(user.window.commands.filter, "LAYER1*.b")
    assert settled(user, tree) == ["layer10", "b", "layer1", "b"]


def test_a_hundred_thousand_rows_scroll_and_filter(user):
    from safetensors.numpy import save_file as save_arrays

    one = torch.ones(1).numpy()
    save_arrays({f"block{number // 10}.w{number % 10}": one for number in range(100_000)}, "many.safetensors")
    tab = user.open("many.safetensors")
    tree = tab.tensors.tree
    user.press(tab.tensors, "Expand all")
    user.wait(lambda: len(tree.rows) == 110_000)
    user.qtbot.keyClick(tree, Qt.Key.Key_End)
    assert tree.visible_rows().stop == 110_000
    user.type_into(user.window.commands.filter, "block777.w3")
    assert settled(user, tree) == ["block777", "w3"]


def test_statistics_columns_fill_in(user):
    tab = user.open(SAMPLE)
    user.pick("View", "Statistics Columns")
    user.wait(lambda: len(tab.tensors.statistics_cache.known) == 30 and not tab.tensors.tree.busy)
    row = user.cells(tab.tensors.tree, 1).index("16×3×3×3")
    expected = float(torch.load(SAMPLE)["model"]["module.backbone.stem.conv.weight"].max())
    assert float(user.cells(tab.tensors.tree, 4)[row]) == pytest.approx(expected, rel=0.01)


def test_the_tree_counts_quantized_weights_as_the_summary_does(user):
    codes = {
        "fc.weight": torch.ones(3, 4, dtype=torch.int8),
        "fc.SCB": torch.ones(3),
        "fc.bias": torch.ones(3),
    }
    torch.save({"model": codes}, "in.pth")
    tab = user.open("in.pth")
    assert user.cells(tab.tensors.tree, 4)[0] == "15"
