"""A checkpoint's rows: their order, their folded blocks, and what edits have dropped."""

import random

import pytest
import torch

import explorer
from explorer.documents.blocks import Repeated
from explorer.documents.outline import outline
from explorer.documents.rows import descendants
from explorer.edits.apply import apply_edits
from explorer.edits.renaming import Rename
from explorer.edits.shaping import Drop, Pick
from tests.support import lenet, save_run


def outline_of(shapes):
    torch.save({key: torch.zeros(shape) for key, shape in shapes.items()}, "in.pt")
    return outline(explorer.open("in.pt"), [])


def folded_rows(shapes):
    return [(row.name, row.note) for row in descendants(outline_of(shapes).folded)]


@pytest.mark.parametrize("key", ["h.{}.w", "model.layers.{}.mlp.w", "{}.w", "blocks_{}.attn.w", "w{}"])
def test_sorted_blocks_are_listed_in_number_order(key):
    keys = [key.format(number) for number in range(12)]
    assert [row.path for row in outline_of(dict.fromkeys(sorted(keys), 1)).listed] == keys


def test_numbered_layers_keep_their_places_among_the_others():
    keys = ["conv1.w", "bn1.w", "conv10.w", "bn10.w", "fc.w"]
    assert [row.path for row in outline_of(dict.fromkeys(keys, 1)).listed] == keys


def test_blocks_fold_and_so_do_the_experts_in_them():
    shapes = {f"layers.{block}.router.w": 3 for block in range(4)}
    shapes |= {f"layers.{b}.experts.{e}.{w}.w": 2 for b in range(4) for e in range(8) for w in ("down", "up")}
    assert folded_rows(shapes) == [
        ("layers", "×4"),
        ("router.w", ""),
        ("experts", "×8"),
        ("down.w", ""),
        ("up.w", ""),
    ]


def test_a_few_numbered_roles_do_not_fold():
    shapes = {f"experts.{expert}.w{role}.weight": 2 for expert in range(9) for role in (1, 2, 3)}
    assert folded_rows(shapes) == [("experts", "×9"), *((f"w{role}.weight", "") for role in (1, 2, 3))]


def test_a_sorted_block_folds_into_the_usual_order():
    roles = ["q_proj.weight", "k_proj.weight", "v_proj.weight", "o_proj.weight"]
    keys = sorted(f"layers.{block}.self_attn.{role}" for block in range(3) for role in roles)
    assert [name for name, _ in folded_rows(dict.fromkeys(keys, 2))][-4:] == roles


def test_a_layer_that_only_some_blocks_have_says_so():
    shapes = {f"stage.{block}.conv{n}.w": 4 for block in range(3) for n in (1, 2)} | {"stage.0.skip.w": 2}
    assert ("skip.w", "in 1 of 3") in folded_rows(shapes)


def test_the_layers_of_a_sequential_do_not_fold():
    sizes = (3, 8, 8, 8, 2)
    result = outline_of({f"net.{n}.{leaf}": size for n, size in enumerate(sizes) for leaf in "wb"})
    assert result.folded is result.roots


@pytest.mark.parametrize("seed", range(25))
def test_folding_keeps_every_tensor_once_and_every_total(seed):
    rng = random.Random(seed)

    def keys(depth):
        if not depth:
            return ["w"]
        inner = keys(depth - 1)
        names = rng.choice([range(rng.randint(1, 5)), ["a", "b"], ["l1", "l2", "l10", "x"]])
        return [f"{name}.{key}" for name in names for key in inner if rng.random() < 0.95] or ["w"]

    shapes = {key: rng.choice([2] * 9 + [3]) for key in keys(4)}
    result = outline_of(shapes)
    leaves = [row for row in descendants(result.folded) if not row.children]
    paths = [one.path for row in leaves for one in (row.below() if isinstance(row, Repeated) else [row])]
    assert sorted(paths) == sorted(shapes)
    assert sum(row.nbytes for row in result.folded) == 4 * sum(shapes.values())


def after(*edits):
    model = lenet(torch.nn)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    sum(one.sum() for one in model.parameters()).backward()
    optimizer.step()
    original = explorer.open(save_run("in.pt", model, optimizer))
    return outline(apply_edits(original, list(edits)).checkpoint, [], original), original


def test_dropped_weights_stay_in_place_with_the_state_that_went_too():
    whole, original = after()
    last = list(original.root["model"])[-1]
    result, _ = after(Drop((last,)))
    assert [row.path for row in result.listed] == [row.path for row in whole.listed]
    assert result.losses == (2, 1)


def test_totals_leave_out_what_was_dropped():
    whole, original = after()
    last = list(original.root["model"])[-1]
    result, _ = after(Drop((last,)))
    lost = sum(row.parameters for row in whole.roots) - sum(row.parameters for row in result.roots)
    assert lost == original.root["model"][last].numel


def test_a_renamed_weight_is_not_shown_as_dropped():
    _, original = after()
    first = next(iter(original.root["model"]))
    result, _ = after(Rename(((first, "other"),)))
    assert [row.path for row in descendants(result.roots) if row.dropped] == []


def test_picking_a_part_drops_the_rest():
    result, original = after(Pick("model"))
    assert {row.name for row in result.roots if row.dropped} == original.root.keys() - {"model"}
