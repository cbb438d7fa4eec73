"""What is fused, split, tied, transposed, counted and dropped, key by key."""

import pytest

from explorer.convert.matching.matcher import match
from explorer.convert.matching.model import Model
from explorer.convert.matching.results import Match, Parts
from explorer.convert.matching.roles import attention_roles
from explorer.convert.matching.rows import questions_of
from tests.convert.matching.models import NARROW, SQUARE, WIDE, layer, matched, model, sources

APART = {"attn.v_proj": (4, 8), "attn.k_proj": (4, 8), "attn.q_proj": SQUARE, "attn.o_proj": SQUARE}
FUSED = {"attn.qkv": (16, 8), "attn.proj": SQUARE}
GROUPED = Parts(("q", "k", "v"), (8, 4, 4))


def test_projections_are_fused_in_the_order_of_their_roles():
    keys = tuple(f"attn.{name}_proj.bias" for name in "qkv")
    assert matched(APART, FUSED).weights["attn.qkv.bias"] == Match(
        "attn.qkv.bias", keys, "fuse", parts=GROUPED
    )


def test_a_fused_weight_is_split_by_the_sizes_of_its_parts():
    found = matched(FUSED, model(APART, is_paddle=True)).weights["attn.v_proj.weight"]
    assert (found.how, found.parts, found.part, found.fits) == ("split", GROUPED, 2, True)


def test_a_copied_attention_weight_is_marked_as_fused():
    assert matched(FUSED, FUSED).weights["attn.qkv.weight"].parts.is_attention


def test_a_model_may_fuse_its_self_attention_and_only_part_of_its_cross_attention():
    target = {f"{module}.{name}": SQUARE for module in ("attn", "cross_attn") for name in "qkv"}
    found = sources(
        matched({"attn.qkv": (24, 8), "cross_attn.to_q": SQUARE, "cross_attn.to_kv": (16, 8)}, target)
    )
    assert list(found.values()) == ["attn.qkv"] * 3 + ["cross_attn.to_q"] + ["cross_attn.to_kv"] * 2


def test_numbered_gates_are_known_by_their_shapes():
    matching = matched({"w1": WIDE, "w2": NARROW, "w3": WIDE}, {"gate_up_proj": (64, 8), "down_proj": NARROW})
    assert sources(matching) == {"gate_up_proj": "w1+w3", "down_proj": "w2"}


@pytest.mark.parametrize("is_fused_in_target", [True, False])
def test_parts_without_roles_are_asked_about(is_fused_in_target):
    sides = [{"mlp.a": WIDE, "mlp.b": WIDE, "mlp.c": NARROW}, {"mlp.gate_up": (64, 8), "mlp.down": NARROW}]
    sides = sides if is_fused_in_target else sides[::-1]
    first, second, _ = questions_of(matched(*sides))[0].candidates
    answers = [matched(*sides, *one.pins) for one in (first, second)]
    assert [questions_of(one) for one in answers] == [[], []]
    assert answers[0].weights != answers[1].weights


def test_one_bias_serves_projections_of_different_widths():
    torch = Model(
        {
            "a.q_proj_weight": SQUARE,
            "a.k_proj_weight": (8, 5),
            "a.v_proj_weight": (8, 6),
            "a.in_proj_bias": (24,),
        }
    )
    paddle = model({"a.q_proj": SQUARE, "a.k_proj": (8, 5), "a.v_proj": (8, 6)}, is_paddle=True)
    assert match(torch, paddle).weights["a.k_proj.bias"][1:3] == (("a.in_proj_bias",), "split")
    assert match(paddle, torch).weights["a.in_proj_bias"].sources == tuple(
        f"a.{one}_proj.bias" for one in "qkv"
    )


def test_biases_beside_a_fused_weight_go_to_their_projections():
    fused = Model({"attn.q_bias": (8,), "attn.v_bias": (8,), "attn.qkv.weight": (24, 8)})
    apart = Model(
        {f"attn.{name}.weight": SQUARE for name in "qkv"} | {"attn.q.bias": (8,), "attn.v.bias": (8,)}
    )
    assert match(fused, apart).weights["attn.v.bias"].sources == ("attn.v_bias",)
    assert match(apart, fused).weights["attn.v_bias"].sources == ("attn.v.bias",)


def test_a_head_that_the_source_does_not_store_is_tied_to_its_embedding():
    source = model({"embed_tokens": (100, 8)})
    target = model({"embed_tokens": (100, 8), "lm_head": (100, 8)}, bias=False, is_paddle=True)
    found = layer(match(source, target), "lm_head")
    assert found.certainty == "inferred"
    assert found.weights == (Match("lm_head.weight", ("embed_tokens.weight",), "tie", transposed=True),)


def test_a_tie_of_the_template_is_exact():
    target = model({"a": WIDE, "b": WIDE}, bias=False, ties={"b.weight": "a.weight"})
    assert layer(match(model({"x": WIDE}, bias=False), target), "b")[1:4] == (("x",), "tie", "exact")


def test_a_pointwise_convolution_stands_for_paddles_linear():
    found = matched({"reduce": (4, 8, 1, 1)}, model({"fc": (4, 8)}, is_paddle=True)).weights["fc.weight"]
    assert (found.fits, found.transposed) == (True, True)


def test_a_table_of_paddles_needs_no_telling_name():
    source = Model({"lookup.weight": (100, 8), "fc.weight": (8, 3), "fc.bias": (3,)}, is_paddle=True)
    found = match(source, model({"embed": (100, 8), "fc": (3, 8)})).weights["embed.weight"]
    assert found == Match("embed.weight", ("lookup.weight",), "copy")


def test_statistics_are_matched_and_only_torch_counts_batches():
    leaves = ("weight", "bias", "running_mean", "running_var")
    torch = Model({f"bn.{leaf}": (8,) for leaf in leaves} | {"bn.num_batches_tracked": ()})
    paddle = Model(
        {f"norm.{leaf}": (8,) for leaf in ("weight", "bias", "_mean", "_variance")}, is_paddle=True
    )
    assert list(match(torch, paddle).dropped) == ["bn.num_batches_tracked"]
    assert [one.how for one in match(paddle, torch).weights.values()] == ["copy"] * 4 + ["counter"]


def test_a_bias_that_the_source_lacks_is_missing_from_a_matched_layer():
    found = layer(matched(model({"fc": WIDE}, bias=False), {"fc": WIDE}), "fc")
    assert [one.how for one in found.weights] == ["copy", "missing"]


@pytest.mark.parametrize(
    ("name", "roles"),
    [
        ("h.0.attn.c_attn.weight", "qkv"),
        ("attention.query_key_value", "qkv"),
        ("attn.in_proj_bias", "qkv"),
        ("self_attn.W_pack.weight", "qkv"),
        ("attn.to_kv", "kv"),
        ("attn.q_proj.weight", ""),
        ("attn.qk_norm.weight", ""),
        ("mixer.in_proj.weight", ""),
    ],
)
def test_fused_attention_is_known_by_its_name(name, roles):
    assert attention_roles(name) == tuple(roles)


def test_a_second_set_of_projections_in_one_module_is_fused_by_itself():
    apart = {f"attn.{name}": SQUARE for role in "qkv" for name in (f"to_{role}", f"add_{role}_proj")}
    found = sources(matched(apart, {"context.qkv": (24, 8), "x.qkv": (24, 8)}))
    assert found["context.qkv"] == "attn.add_q_proj+attn.add_k_proj+attn.add_v_proj"
