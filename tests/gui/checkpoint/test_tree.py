"""The tree of keys: its rows, columns, order and filter."""

import pytest
import torch
from PySide6.QtCore import Qt

from explorer.core.resources import resource
from tests.gui.actions import drop, from_menu, select, settled
from tests.support import lenet, save_run

SAMPLE = resource("samples/epoch_2.pth")


@pytest.fixture
def tree(user):
    sizes = {10: 3, 2: 9, 1: 1}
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


def test_clicks_on_a_header_sort_one_way_then_the_other_then_not_at_all(user, tree):
    name, size = 0, 4
    clicks = [
        (name, [1, 2, 10]),
        (name, [10, 2, 1]),
        (size, [2, 10, 1]),
        (size, [1, 10, 2]),
        (size, [1, 2, 10]),
    ]
    for column, order in clicks:
        tree.horizontalHeader().sectionClicked.emit(column)
        layers = [row for row in settled(user, tree) if row.startswith("layer")]
        assert layers == [f"layer{number}" for number in order]


def test_the_left_key_goes_to_the_parent_and_then_closes_it(user, tree):
    user.click_row(tree, 1)
    for _ in range(2):
        user.qtbot.keyClick(tree, Qt.Key.Key_Left)
    assert settled(user, tree)[:2] == ["layer1", "layer2"]


def test_the_filter_takes_globs_in_any_case_and_looks_inside_closed_branches(user, tree):
    tree.set_open(tree.roots[:1], False)
    user.type_into(user.window.commands.filter, "LAYER1*.b")
    assert settled(user, tree) == ["layer1", "b", "layer10", "b"]


def test_a_hundred_thousand_rows_scroll_and_filter(user):
    from safetensors.numpy import save_file as save_arrays

    one = torch.ones(1).numpy()
    save_arrays({f"block{number // 10}.w{number % 10}": one for number in range(100_000)}, "many.safetensors")
    tab = user.open("many.safetensors")
    tree = tab.tensors.tree
    user.press(tab.tensors, "Tree")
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


def test_a_folded_row_has_the_statistics_of_all_its_blocks(user):
    blocks = torch.randn(6, 5, 7) + torch.arange(6).view(6, 1, 1)
    torch.save({f"layers.{at}.fc.weight": block.clone() for at, block in enumerate(blocks)}, "in.pth")
    tab = user.open("in.pth")
    user.pick("View", "Statistics Columns")
    user.wait(lambda: len(tab.tensors.statistics_cache.known) == 6 and not tab.tensors.tree.busy)
    row = user.cells(tab.tensors.tree, 1).index("5×7")
    shown = [float(user.cells(tab.tensors.tree, column)[row]) for column in range(3, 7)]
    values = blocks.numpy()
    assert shown == pytest.approx([values.min(), values.max(), values.mean(), values.std()], rel=0.01)


def test_the_tree_counts_quantized_weights_as_the_summary_does(user):
    codes = {
        "fc.weight": torch.ones(3, 4, dtype=torch.int8),
        "fc.SCB": torch.ones(3),
        "fc.bias": torch.ones(3),
    }
    torch.save({"model": codes}, "in.pth")
    tab = user.open("in.pth")
    assert user.cells(tab.tensors.tree, 3)[0] == "15"


@pytest.fixture
def deep(user):
    """Twelve blocks with sorted keys, a frozen stem, and a head with optimizer state."""
    nn = torch.nn
    blocks = [nn.ModuleDict({"mix": nn.Linear(2, 2, False), "up": nn.Linear(2, 3, False)}) for _ in range(12)]
    model = nn.ModuleDict({"stem": nn.Linear(7, 2), "layers": nn.ModuleList(blocks), "head": nn.Linear(3, 5)})
    optimizer = torch.optim.SGD(list(model.named_parameters())[2:], lr=0.1, momentum=0.9)
    sum(one.sum() for one in model.parameters()).backward()
    optimizer.step()
    torch.save({"model": dict(sorted(model.state_dict().items())), "opt": optimizer.state_dict()}, "deep.pt")
    return user.open("deep.pt")


def test_a_tensor_of_a_folded_block_can_be_reached(user, deep):
    select(user, deep, "model/layers.11.up.weight")
    rows = settled(user, deep.tensors.tree)
    assert rows[rows.index("up.weight") :][:13] == ["up.weight", *(f"layers.{n}" for n in range(12))]


def test_revealing_one_block_unfolds_them(user, deep):
    select(user, deep, "model/layers.10")
    assert deep.tensors.keys.views.current == "tree"


def test_an_untrained_module_is_marked(user, deep):
    tree = deep.tensors.tree
    marked = {row.name for row in tree.rows if ("frozen", "muted") in tree.badges(row) and row.is_module}
    assert marked == {"stem"}


def test_the_filter_takes_kinds_and_all_but(user, deep):
    user.type_into(user.window.commands.filter, "@bias !stem")
    assert settled(user, deep.tensors.tree) == ["model", "head", "bias"]


def test_dropping_a_folded_row_drops_it_from_every_block(user, deep):
    tree = deep.tensors.tree
    user.click_row(tree, settled(user, tree).index("up.weight"))
    user.pick("Drop", menu=deep.tensors.keys.row_actions().menu())
    kept = [key for key in deep.document.checkpoint.root["model"] if key.startswith("layers")]
    assert kept == sorted(f"layers.{n}.mix.weight" for n in range(12))


def test_a_dropped_row_stays_struck_through_until_undone(user, deep):
    tree = deep.tensors.tree
    from_menu(user, deep, "model/head", "Drop")
    settled(user, tree)
    assert [row.name for row in tree.rows if tree.is_struck(row)][:1] == ["head"]
    user.pick("Edit", "Undo")
    settled(user, tree)
    assert not any(map(tree.is_struck, tree.rows))


@pytest.fixture
def nan_dropped(user):
    torch.save({"model": {"good": torch.ones(3), "bad": torch.full((3,), torch.nan)}}, "in.pth")
    tab = user.open("in.pth")
    from_menu(user, tab, "model/bad", "Drop")
    settled(user, tab.tensors.tree)
    user.wait(lambda: not tab.health_monitor.running)
    return tab


def test_inspecting_a_dropped_nan_does_not_mark_its_model(user, nan_dropped):
    select(user, nan_dropped, "model/good")
    inspector = select(user, nan_dropped, "model/bad")
    user.wait(lambda: inspector.numbers.labels["nan"].text() == "3")
    assert not nan_dropped.tensors.statistics_cache.paths_with_nan()


def test_the_statistics_columns_pass_over_a_dropped_nan(user, nan_dropped):
    statistics = nan_dropped.tensors.statistics_cache
    user.pick("View", "Statistics Columns")
    user.wait(lambda: not statistics.busy)
    assert not statistics.paths_with_nan()
