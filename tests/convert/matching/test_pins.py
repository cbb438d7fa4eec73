"""The user's choices, and the rows, questions and recipes that are made of them."""

import pytest

from explorer.convert.matching.recipe import recipe_of
from explorer.convert.matching.results import Pin
from explorer.convert.matching.rows import candidates_for, questions_of, rows_of
from explorer.core.errors import Refused
from tests.convert.matching.models import NARROW, NORM, SQUARE, WIDE, blocks, layer, matched, model, sources


def twins(depth):
    """Two models in whose blocks nothing tells two layers apart."""
    source = blocks("h.{}", depth, {"foo": SQUARE, "bar": SQUARE, "up": WIDE})
    target = blocks("net.block{}", range(1, depth + 1), {"one": SQUARE, "two": SQUARE, "grow": WIDE})
    return model(source, is_sorted=True), model(target, is_sorted=True)


def stages(*depths):
    """A nested and a flat spelling of one network."""
    nested, flat = {}, {}
    for stage, depth in enumerate(depths, 1):
        shape = (stage + 1,) * 2
        nested |= blocks(f"layer{stage}.{{}}", depth, {"foo": shape, "bar": shape})
        flat |= blocks("blocks.{}", range(len(flat) // 2, len(nested) // 2), {"one": shape, "two": shape})
    return model(nested, is_sorted=True), model(flat, is_sorted=True)


def test_a_pattern_is_asked_about_once():
    asked = [(row.target, [one.source for one in found]) for row, found in questions_of(matched(*twins(12)))]
    assert asked == [(f"net.block{{i}}.{name}", ["h.*.bar", "h.*.foo", ""]) for name in ("one", "two")]


def test_one_answer_settles_every_block_and_the_rival_too():
    pins = questions_of(matched(*twins(12)))[0].candidates[1].pins
    assert pins == (Pin("h.{i}.foo", "net.block{i+1}.one"),)
    assert sources(matched(*twins(12), *pins))["net.block11.two"] == "h.10.bar"


def test_the_other_blocks_follow_a_choice_for_one():
    assert sources(matched(*twins(3), "h.0.foo=net.block1.one"))["net.block3.one"] == "h.2.foo"


def test_the_candidates_of_an_open_layer_are_not_called_dropped():
    assert matched(*twins(2)).dropped == {}


def test_one_answer_chooses_between_two_copies_of_a_model():
    body = blocks("layers.{}", 3, {"fc1": WIDE, "fc2": NARROW, "norm": NORM}) | {"stem": (8, 3)}
    source = {f"{copy}.{name}": shape for copy in ("student", "teacher") for name, shape in body.items()}
    (question,) = questions_of(matched(source, body))
    pins = question.candidates[1].pins
    assert sources(matched(source, body, *pins)) == {name: f"teacher.{name}" for name in body}


def test_picking_a_source_that_is_in_use_trades_places():
    sides = [
        model(blocks("h.{}", 3, dict.fromkeys(names, SQUARE))) for names in (("q", "k"), ("query", "key"))
    ]
    matching = matched(*sides)
    picked = candidates_for(rows_of(matching)[0], matching, *sides)[0]
    found = sources(matched(*sides, *picked.pins))
    assert (picked.source, found["h.2.query"], found["h.2.key"]) == ("h.*.k", "h.2.k", "h.2.q")


def test_rows_fold_numbers_inside_names_and_letters():
    source = {f"layer{stage}.{n}.conv": (stage + 1, 3) for stage in (1, 2) for n in range(3)}
    target = {f"res{stage + 1}{letter}.conv": (stage + 1, 3) for stage in (1, 2) for letter in "abc"}
    (row,) = rows_of(matched(source, target))
    assert (row.sources, row.target) == (("layer{i}.{j}.conv",), "res{i+1}{j:a}.conv")
    assert {one.certainty for one in matched(source, target, Pin(*row.sources, row.target)).layers} == {
        "chosen"
    }


def test_a_later_pin_wins():
    assert (
        sources(matched(*twins(2), "h.0.foo=net.block1.one", "h.0.bar=net.block1.one"))["net.block1.one"]
        == "h.0.bar"
    )


def test_a_pinned_module_keeps_its_layers_to_itself():
    source = {f"{tower}.{name}": WIDE for tower in ("a", "b") for name in ("x",)}
    found = sources(matched(model(source, is_sorted=True), {"left.fc": WIDE, "right.fc": WIDE}, "b=left"))
    assert found == {"left.fc": "b.x", "right.fc": "a.x"}


def test_pins_fuse_and_split_in_the_order_given():
    apart, fused = {"a": WIDE, "b": (16, 8)}, {"both": (48, 8)}
    assert matched(apart, fused, "b+a=both").weights["both.bias"].sources == ("b.bias", "a.bias")
    assert matched(fused, apart, "both=b+a").weights["a.weight"].part == 1


def test_a_pin_with_an_empty_side_drops_or_leaves_out():
    both = {"fc": WIDE, "head": NARROW}
    assert list(matched(both, both, "head=").dropped) == ["head.weight", "head.bias"]
    assert layer(matched(both, both, "=head"), "head")[2:4] == ("missing", "chosen")


def test_a_pin_may_name_one_key():
    both = {"a": WIDE, "b": WIDE}
    assert matched(both, both, "a.bias=b.bias").weights["b.bias"].sources == ("a.bias",)


@pytest.mark.parametrize(
    ("pin", "cause"),
    [
        ("h.0.fo=net.block1.one", 'source has no layer "h.0.fo"'),
        ("h.*.foo=net.*.three", 'template has no layer "net.*.three"'),
        ("h.0.foo=net.*.one", "repeats nothing"),
        ("h.*.foo=net.block1.one", "would put both"),
        ("h.{i}.foo=net.block{i+9}.one", "pairs nothing"),
        ("=", "pairs nothing"),
    ],
)
def test_a_pin_that_cannot_apply_is_refused_with_the_cause(pin, cause):
    with pytest.raises(Refused) as refusal:
        matched(*twins(2), pin)
    assert cause in str(refusal.value)


def test_a_new_prefix_is_one_pin_of_the_recipe():
    body = blocks("layers.{}", 3, {"fc1": WIDE, "fc2": NARROW})
    sides = model(body), model({f"backbone.{name}": shape for name, shape in body.items()})
    assert recipe_of(matched(*sides), *sides) == [Pin("*", "backbone.*")]


def test_a_recipe_works_on_a_deeper_model():
    recipe = recipe_of(matched(*twins(3), "h.0.foo=net.block1.one"), *twins(3))
    assert len(recipe) == 3
    assert sources(matched(*twins(12), *recipe))["net.block12.one"] == "h.11.foo"


def test_a_recipe_has_no_offset_that_depends_on_the_depth():
    shallow, deep = stages(2, 2, 2), stages(3, 5, 4)
    recipe = recipe_of(matched(*shallow, "layer1.0.foo=blocks.0.one"), *shallow)
    assert sources(matched(*deep, *recipe)) == sources(matched(*deep, "layer1.0.foo=blocks.0.one"))


def test_one_module_may_go_to_two():
    target = {"left.fc": WIDE, "right.fc": WIDE}
    assert sources(matched({"fc": WIDE}, target, "*=left.*", "*=right.*")) == dict.fromkeys(target, "fc")
