"""Which layer goes to which, and what is asked instead."""

import pytest

from explorer.convert.matching.matcher import match
from explorer.convert.matching.model import Model
from tests.convert.matching.models import NARROW, NORM, SQUARE, WIDE, blocks, layer, matched, model, sources

MLP = {"fc1": WIDE, "fc2": NARROW, "norm": NORM}
MLP_ENDS = {"up": WIDE, "down": NARROW}
RENAMED_MLP = {"widen": WIDE, "narrow": NARROW, "ln": NORM}


def test_the_same_name_is_exact_whatever_wraps_it():
    found = layer(matched({"module.fc": SQUARE}, {"_orig_mod.fc": SQUARE}), "_orig_mod.fc")
    assert (found.sources, found.certainty) == (("module.fc",), "exact")


def test_a_wrapped_backbone_gets_its_new_head_as_misshapen():
    body = blocks("layer{}", 3, MLP)
    wrapped = {f"backbone.{name}": shape for name, shape in body.items()}
    matching = matched(body | {"fc": (1000, 8)}, wrapped | {"classifier": (37, 8)})
    assert [(one.target, one.sources) for one in matching.layers if not one.fits] == [("classifier", ("fc",))]


def test_a_head_of_two_new_layers_takes_neither_from_the_old_one():
    matching = matched(MLP | {"fc": (1000, 8)}, MLP | {"head.0": (16, 8), "head.2": (37, 16)})
    assert [sources(matching)[name] for name in ("head.0", "head.2")] == ["missing", "missing"]


def test_a_grown_vocabulary_is_matched_under_other_names():
    source = model({"embed_tokens": (100, 8), "lm_head": (100, 8)}, bias=False)
    target = model({"word_embeddings": (104, 8), "output": (104, 8)}, bias=False, is_paddle=True)
    found = {
        key: (one.sources, one.fits, one.transposed) for key, one in matched(source, target).weights.items()
    }
    assert found == {
        "word_embeddings.weight": (("embed_tokens.weight",), False, False),
        "output.weight": (("lm_head.weight",), False, True),
    }


@pytest.mark.parametrize("numbers", [(0, 3, 6), (1, 2, 3), (0, 4, 8)])
def test_equal_names_do_not_count_where_a_sequential_has_shifted(numbers):
    matching = matched({f"net.{n}": SQUARE for n in (0, 2, 4)}, {f"net.{n}": SQUARE for n in numbers})
    assert list(sources(matching).values()) == ["net.0", "net.2", "net.4"]


def test_equal_names_do_not_count_where_one_author_counts_from_zero():
    matching = matched({"conv1": SQUARE, "conv2": SQUARE}, {"conv0": SQUARE, "conv1": SQUARE})
    assert sources(matching) == {"conv0": "conv1", "conv1": "conv2"}


def test_equal_names_do_not_count_where_the_first_layer_has_lost_its_number():
    source, target = (
        dict.fromkeys(names, SQUARE) for names in (("fc1", "fc2", "fc3"), ("first", "fc1", "fc2"))
    )
    assert sources(matched(MLP_ENDS | source, MLP_ENDS | target))["fc1"] == "fc2"


def test_a_module_put_between_blocks_moves_the_later_ones():
    target = blocks("net.{}", (0,), MLP) | {"net.1.gate": (4, 8)} | blocks("net.{}", (2, 3), MLP)
    found = sources(matched(blocks("net.{}", 3, MLP), target))
    assert [found[name] for name in ("net.1.gate", "net.2.fc1", "net.3.norm")] == [
        "missing",
        "net.1.fc1",
        "net.2.norm",
    ]


def test_a_layer_put_among_its_like_is_asked_about():
    source = {"net.0": SQUARE, "net.2": SQUARE, "net.4": (3, 8)}
    found = sources(matched(source, {"net.0": SQUARE, "net.2": SQUARE, "net.4": SQUARE, "net.6": (3, 8)}))
    assert found == {"net.0": "open", "net.2": "open", "net.4": "open", "net.6": "net.4"}


def test_a_layer_that_ends_a_stage_there_and_starts_one_here_follows_its_order():
    stages = {f"stages.{n}.fc": (n + 2, 5) for n in range(3)}
    ends, starts = (blocks("stages.{}", numbers, {"merge": SQUARE}) for numbers in ((0, 1), (1, 2)))
    assert sources(matched(stages | ends, stages | starts))["stages.1.merge"] == "stages.0.merge"


@pytest.mark.parametrize("depth", [1, 2, 5])
def test_models_of_different_depths_pair_their_first_blocks(depth):
    source = model(blocks("h.{}", 3, MLP) | {"ln_f": NORM}, is_sorted=True)
    found = sources(matched(source, blocks("layers.{}", depth, RENAMED_MLP) | {"last": NORM}))
    norms = [found[f"layers.{n}.ln"] for n in range(depth)]
    assert norms == [f"h.{n}.norm" if n < 3 else "missing" for n in range(depth)]
    assert found["last"] == "ln_f"


def test_roles_outweigh_the_order():
    source = {f"attn.{name}_proj": SQUARE for name in ("k", "v", "q", "out")}
    target = {f"attention.{name}": SQUARE for name in ("query", "key", "value", "dense")}
    assert list(sources(matched(source, target)).values()) == [
        f"attn.{name}_proj" for name in ("q", "k", "v", "out")
    ]


def test_the_order_does_not_say_which_projection_is_the_query():
    matching = matched(
        dict.fromkeys(("attn.q", "attn.k", "attn.v"), SQUARE), dict.fromkeys(("g", "theta", "phi"), SQUARE)
    )
    assert set(sources(matching).values()) == {"open"}


def test_the_names_of_norms_give_their_order_in_sorted_files():
    source = model(
        blocks("l.{}", 2, {"input_layernorm": NORM, "post_attention_layernorm": NORM}), is_sorted=True
    )
    target = model(blocks("l.{}", 2, {"attention_norm": NORM, "ffn_norm": NORM}), is_sorted=True)
    assert sources(matched(source, target))["l.1.attention_norm"] == "l.1.input_layernorm"


UNNAMED = {"zeta": SQUARE, "alpha": SQUARE, "wide": WIDE, "back": NARROW}
OTHERWISE = {"one": SQUARE, "other": SQUARE, "grow": WIDE, "shrink": NARROW}


def test_a_kept_order_decides_where_the_names_do_not():
    assert list(sources(matched(UNNAMED, OTHERWISE)).values()) == list(UNNAMED)


@pytest.mark.parametrize("facts", [{"is_sorted": True}, {"keeps_order": False}])
def test_a_lost_order_decides_nothing(facts):
    assert layer(matched(model(UNNAMED, **facts), OTHERWISE), "one").certainty == "open"


def test_the_order_decides_nothing_once_the_files_disagree_elsewhere():
    target = {"one": SQUARE, "other": SQUARE, "shrink": NARROW, "grow": WIDE}
    assert layer(matched(UNNAMED, target), "one").candidates == ("zeta", "alpha")


def test_paddles_internal_names_keep_the_order_of_sorted_keys():
    internal = {f"{name}.weight": f"linear_{number}.w_0" for number, name in enumerate(UNNAMED)}
    source = model(UNNAMED, is_sorted=True, is_paddle=True, internal_names=internal)
    assert sources(matched(source, OTHERWISE))["one"] == "zeta"


@pytest.mark.parametrize("depth", [2, 4])
def test_lists_of_layers_are_not_dealt_out_to_blocks_in_order(depth):
    source = {f"convs{kind}.{n}": SQUARE for kind in (1, 2) for n in range(depth)}
    assert set(
        sources(matched(source, blocks("units.{}", depth, {"fc1": SQUARE, "fc2": SQUARE}))).values()
    ) == {"open"}


def test_a_head_that_merely_has_the_shape_is_asked_about():
    source = MLP | {"aux.relation": (2, 8), "aux.mix": (5, 8), "aux.norm": (5,)}
    assert sources(matched(source, MLP | {"classifier": (2, 8)}))["classifier"] == "open"


def test_a_language_models_transform_is_no_pooler():
    source = MLP | {"cls.predictions.transform.dense": SQUARE}
    assert sources(matched(source, MLP | {"pooler.dense": SQUARE}))["pooler.dense"] == "missing"


def test_a_first_norm_is_not_taken_for_a_last_one():
    body = {"fc1": WIDE, "fc2": NARROW}
    assert sources(matched(body | {"final_norm": NORM}, body | {"input_norm": NORM}))["input_norm"] == "open"


def test_unrelated_models_share_no_layer():
    source = {"mlp.fc1": WIDE, "mlp.fc2": NARROW, "a": (3, 5), "b": (5, 7), "c": (7, 9)}
    target = {"unit.x": (*WIDE, 1, 1), "unit.y": (*NARROW, 1, 1)} | {
        name: (n, 2, 3, 3) for n, name in enumerate("def", 2)
    }
    assert set(sources(matched(source, target)).values()) == {"missing"}


@pytest.mark.parametrize(
    "key", ["", ".", "a..b", "weight", "a." * 5000 + "b", "9" * 5000, "{i}*+=", "x\0.²", "a.0.cell.b"]
)
def test_any_key_is_matched_to_itself_and_to_another(key):
    shapes = {key: (2, 3), f"{key}.weight": (), "other.bias": (0,)}
    assert all(one.sources == (key,) for key, one in match(Model(shapes), Model(shapes)).weights.items())
    assert list(match(Model({"fc.weight": (2, 3)}), Model(shapes)).weights) == list(shapes)


def test_empty_models_match():
    assert match(Model({}), Model({})) == ((), {}, {})


def decoders(stages):
    """One counts its stages from the output, and the other from the input."""
    layers = [(n, name, shape) for n, stage in enumerate(stages) for name, shape in stage.items()]
    source = {f"up.{len(stages) - 1 - n}.{name}": shape for n, name, shape in layers}
    return source, {f"up.{n}.{name}": shape for n, name, shape in layers}


def test_blocks_whose_shapes_fit_only_backwards_are_paired_backwards():
    source, target = decoders([{"a": SQUARE, "b": (8, 3)}] * 2 + [{"a": (4, 8)}, {"a": (2, 4)}])
    assert list(sources(matched(source, target)).values()) == list(source)


def test_blocks_that_may_run_either_way_are_asked_about():
    source, target = decoders([{"a": SQUARE, "upsample": WIDE}] * 2 + [{"a": SQUARE}])
    assert sources(matched(model(source, is_sorted=True), target))["up.0.a"] == "open"


def test_numbers_do_not_count_beside_a_list_that_runs_the_other_way():
    source = {f"lateral.{n}": (8, n + 2) for n in range(3)} | {f"out.{n}": SQUARE for n in range(3)}
    target = {f"inner.{n}": (8, 4 - n) for n in range(3)} | {f"smooth.{n}": SQUARE for n in range(3)}
    assert sources(matched(source, target))["smooth.0"] == "open"


def test_the_later_blocks_of_a_pipeline_are_not_taken_for_the_first():
    matching = matched(blocks("h.{}", 6, MLP), blocks("layers.{}", (3, 4, 5), RENAMED_MLP))
    assert set(sources(matching).values()) == {"open"}


def test_the_order_does_not_say_which_head_is_the_mean():
    assert sources(matched({"fc21": WIDE, "fc22": WIDE}, {"logvar": WIDE, "mu": WIDE}))["mu"] == "open"


def test_numbered_norms_are_asked_about_where_the_cross_attention_comes_first():
    named = {"self_attn.q": SQUARE, "self_attn_norm": NORM, "cross_attn.q": SQUARE, "cross_attn_norm": NORM}
    numbered = {"cross_attn.q": SQUARE, "norm1": NORM, "self_attn.q": SQUARE, "norm2": NORM}
    assert sources(matched(blocks("l.{}", 2, named), blocks("l.{}", 2, numbered)))["l.0.norm1"] == "open"


def test_a_list_that_has_lost_its_first_block_keeps_its_numbers():
    source = blocks("layers.{}", (1, 2), MLP)
    assert sources(matched(source, blocks("layers.{}", 3, MLP)))["layers.1.fc1"] == "layers.1.fc1"
    assert set(sources(matched(source, blocks("h.{}", 3, RENAMED_MLP))).values()) == {"open"}


def test_the_order_decides_nothing_where_nothing_else_shows_it_to_hold():
    assert sources(matched({"zoo": SQUARE, "bar": SQUARE}, {"x": SQUARE, "m": SQUARE}))["x"] == "open"


def test_the_order_does_not_outweigh_an_abbreviation():
    matching = matched(MLP_ENDS | {"left": SQUARE, "right": SQUARE}, MLP_ENDS | {"r": SQUARE, "l": SQUARE})
    assert sources(matching)["r"] == "open"


def test_a_number_that_the_user_typed_is_not_taken_for_shifted():
    source = model({"net.1": SQUARE, "net.2": SQUARE}, given_names=("net.1", "net.2"))
    found = sources(matched(source, {f"net.{n}": SQUARE for n in range(3)}))
    assert found == {"net.0": "missing", "net.1": "net.1", "net.2": "net.2"}


def test_blocks_of_one_name_that_start_at_another_number_are_asked_about():
    assert sources(matched(blocks("s{}", (1, 2), MLP), blocks("s{}", 3, MLP)))["s1.fc1"] == "open"


def test_a_grown_table_is_not_taken_from_another_of_its_new_size():
    sides = {"tok": (16, 8), "pos": (12, 8)}, {"wte": (20, 8), "wpe": (16, 8)}
    assert sources(matched(*(model(one, bias=False) for one in sides))) == {"wte": "tok", "wpe": "pos"}


def test_the_first_attention_of_a_block_is_its_self_attention():
    source = model(blocks("b.{}", 2, {"attn1.to_q": SQUARE, "attn2.to_q": SQUARE}), is_sorted=True)
    target = model(blocks("b.{}", 2, {"self_attn.q": SQUARE, "cross_attn.q": SQUARE}), is_sorted=True)
    assert sources(matched(source, target))["b.1.cross_attn.q"] == "b.1.attn2.to_q"


def test_the_order_does_not_count_where_norms_are_declared_out_of_turn():
    names = "input_norm", "post_attention_norm", "pre_feedforward_norm", "post_feedforward_norm"
    others = "sa_norm", "mlp_norm", "sa_scale", "mlp_scale"
    source, target = (blocks("l.{}", 2, MLP_ENDS | dict.fromkeys(one, NORM)) for one in (names, others))
    assert sources(matched(source, target))["l.0.sa_scale"] == "open"


@pytest.mark.parametrize(("name", "found"), [("class_embedding", "cls_token"), ("mask_token", "open")])
def test_a_lone_parameter_is_asked_about_if_it_is_named_for_something_else(name, found):
    assert sources(matched(MLP | {"cls_token!": (1, 1, 8)}, MLP | {f"{name}!": (8,)}))[name] == found
