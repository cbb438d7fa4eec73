"""Fusing and splitting q, k and v, and gate and up."""

import itertools
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import explorer
from explorer.convert.fitting.runs import Grouping, runs_between
from explorer.core.dtypes import DTYPES
from explorer.core.regrouped import Overlaid, Picked
from explorer.core.source import MemorySource
from explorer.core.tensor import StoredTensor
from tests.convert.fitting.models import GROUPS, HEAD_SIZE, HEADS, WIDTH, assert_holds, save, weights_of

ORDERS = ("separate", "concatenated", "interleaved")
CONFIG = {"num_attention_heads": HEADS, "num_key_value_heads": GROUPS, "hidden_size": WIDTH}


@pytest.mark.parametrize(("ours", "theirs"), list(itertools.product((".pth", ".pdparams"), repeat=2)))
@pytest.mark.parametrize(("start", "end"), list(itertools.permutations(ORDERS, 2)))
def test_every_row_order_becomes_every_other(start, end, ours, theirs):
    source = save(weights_of(start), f"in{ours}")
    like = save(weights_of(end, seed=1, root="llama"), f"like{theirs}")
    explorer.export(source, f"out{theirs}", like=like, qkv=f"{start}:{end}", heads=(HEADS, GROUPS))
    assert_holds(f"out{theirs}", weights_of(end, root="llama"))


def asked(*arguments, **options):
    with pytest.raises(explorer.ChoiceNeeded) as refusal:
        explorer.export(*arguments, **options)
    return refusal.value


def test_the_same_name_and_shape_in_another_framework_is_a_question():
    save(weights_of("concatenated"), "in.pth")
    save(weights_of("interleaved"), "like.pdparams")
    refusal = asked("in.pth", "out.pdparams", like="like.pdparams")
    assert [question.kind for question in refusal.questions] == ["qkv"]
    assert "model.layers.{0-1}.self_attn.qkv_proj.weight" in str(refusal)
    assert "--qkv concatenated:interleaved --heads Q,KV" in str(refusal)


def test_the_same_names_in_another_framework_are_regrouped_when_asked():
    save(weights_of("concatenated"), "in.pth")
    save(weights_of("interleaved", seed=1), "like.pdparams")
    explorer.export(
        "in.pth", "out.pdparams", like="like.pdparams", qkv="concatenated:interleaved", heads="4,2"
    )
    assert_holds("out.pdparams", weights_of("interleaved"))


def test_one_order_on_both_sides_needs_no_heads():
    save(weights_of("interleaved"), "in.pth")
    save(weights_of("interleaved", seed=1), "like.pdparams")
    explorer.export("in.pth", "out.pdparams", like="like.pdparams", qkv="interleaved:interleaved")
    assert_holds("out.pdparams", weights_of("interleaved"))


@pytest.mark.parametrize("root", ["model", "backbone.model"])
def test_the_same_blocks_in_one_framework_are_no_question(root):
    save(weights_of("interleaved"), "in.pth")
    save(weights_of("interleaved", seed=1, root=root), "like.pth")
    explorer.export("in.pth", "out.pth", like="like.pth")
    assert_holds("out.pth", weights_of("interleaved", root=root))


def test_blocks_under_another_name_may_be_another_authors():
    save(weights_of("concatenated"), "a/model.pth")
    save(weights_of("interleaved", seed=1, root="llama"), "b/model.pth")
    question = asked("a/model.pth", "out.pth", like="b/model.pth")
    assert question.setting == "qkv"
    assert "qkv_proj.weight of the source or " in str(question)


def test_interleaving_asks_for_the_heads():
    save(weights_of("separate"), "in.pth")
    save(weights_of("interleaved"), "like.pth")
    assert asked("in.pth", "out.pth", like="like.pth", qkv="separate:interleaved").setting == "heads"


@pytest.mark.parametrize("beside", ["a/in.pth", "b/like.pth"])
def test_a_config_beside_either_file_gives_the_heads(beside):
    for path, order in (("a/in.pth", "separate"), ("b/like.pth", "interleaved")):
        save(weights_of(order, seed=path != "a/in.pth"), path, CONFIG if path == beside else None)
    explorer.export("a/in.pth", "out.pth", like="b/like.pth", qkv="separate:interleaved")
    assert_holds("out.pth", weights_of("interleaved"))


@pytest.mark.parametrize(
    "config",
    [
        CONFIG | {"hidden_size": 99},
        CONFIG | {"num_key_value_heads": 4},
        {"n_head": "4"},
        [4],
        {"n_head": 1e99},
    ],
)
def test_the_config_of_another_model_gives_no_heads(config):
    save(weights_of("separate"), "in.pth", config)
    save(weights_of("interleaved"), "like.pth")
    assert asked("in.pth", "out.pth", like="like.pth", qkv="separate:interleaved").setting == "heads"


def test_the_model_types_of_both_sides_give_the_orders():
    save(weights_of("concatenated"), "a/pytorch_model.bin", CONFIG | {"model_type": "phi3"})
    save(weights_of("interleaved", seed=1), "b/model_state.pdparams", {"model_type": "llama"})
    explorer.export("a/pytorch_model.bin", "out.pdparams", like="b/model_state.pdparams")
    assert_holds("out.pdparams", weights_of("interleaved"))


def test_a_config_that_only_lies_beside_a_file_gives_no_order():
    save(weights_of("separate"), "in.pth", CONFIG | {"model_type": "llama"})
    save(weights_of("interleaved"), "like.pdparams")
    assert asked("in.pth", "out.pdparams", like="like.pdparams").setting == "qkv"


class TestGptBigcode:
    CONFIG = (("model_type", "gpt_bigcode"), ("n_head", 2), ("multi_query", False))

    @pytest.fixture
    def fused(self):
        save({f"attn.{name}_proj.weight": torch.randn(4, 4) for name in "qkv"}, "like.pth")
        return {"attn.c_attn.weight": torch.randn(12, 4)}

    def test_its_config_outranks_gpt2s_name(self, fused):
        explorer.export(save(fused, "a/pytorch_model.bin", dict(self.CONFIG)), "out.pth", like="like.pth")
        assert torch.equal(
            torch.load("out.pth")["attn.k_proj.weight"], fused["attn.c_attn.weight"][[2, 3, 8, 9]]
        )

    def test_a_config_that_only_lies_beside_the_file_makes_it_a_question(self, fused):
        assert asked(save(fused, "in.pth", dict(self.CONFIG)), "out.pth", like="like.pth").setting == "qkv"


def test_torchs_own_attention_splits_without_a_question():
    fused = nn.ModuleDict({"attn": nn.MultiheadAttention(8, 2)})
    apart = nn.ModuleDict({name: nn.Linear(8, 8) for name in ("q_proj", "k_proj", "v_proj", "out_proj")})
    torch.save(fused.state_dict(), "in.pth")
    torch.save(nn.ModuleDict({"attn": apart}).state_dict(), "like.pth")
    explorer.export("in.pth", "out.pth", like="like.pth")
    assert torch.equal(torch.load("out.pth")["attn.k_proj.weight"], fused.attn.in_proj_weight[8:16])


def test_q_beside_a_fused_kv_is_interleaved_with_it():
    weights = {}
    for key, one in weights_of("concatenated").items():
        if "qkv" in key:
            weights |= {
                key.replace("qkv", "q"): one[:WIDTH].clone(),
                key.replace("qkv", "kv"): one[WIDTH:].clone(),
            }
        else:
            weights[key] = one
    save(weights, "in.pth")
    save(weights_of("interleaved", seed=1), "like.pth")
    explorer.export("in.pth", "out.pth", like="like.pth", qkv="concatenated:interleaved", heads="4,2")
    assert_holds("out.pth", weights_of("interleaved"))


def test_halves_that_the_name_does_not_order_are_a_question_whose_answers_work():
    fused = {key.replace("gate_up_proj", "fc1"): one for key, one in weights_of("concatenated").items()}
    save(weights_of("separate"), "in.pth")
    save(fused, "like.pth")
    options = {"like": "like.pth", "qkv": "separate:concatenated"}
    outputs = []
    for answer in asked("in.pth", "out.pth", **options).answers:
        explorer.export("in.pth", "out.pth", force=True, pair=answer.value, **options)
        outputs.append(torch.load("out.pth")["model.layers.1.mlp.fc1.weight"].tolist())
    gate, up = fused["model.layers.1.mlp.fc1.weight"].chunk(2)
    assert sorted(outputs) == sorted([torch.cat([gate, up]).tolist(), torch.cat([up, gate]).tolist()])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"qkv": "interleaved"}, "Type it like concatenated:interleaved"),
        ({"qkv": "separate:mixed"}, "It takes: concatenated, interleaved, separate"),
        ({"qkv": "interleaved:interleaved"}, "no fused weight was found"),
        ({"heads": "0"}, "Type it like 32,8"),
        ({"heads": "2,4"}, "Give the query heads first"),
        ({"qkv": "separate:interleaved", "heads": "4,4"}, r"24 \+ 12 \+ 12 rows"),
        ({"missing": "zeros"}, "It takes: template, skip"),
        ({"pair": ["lm_head"]}, "Type it like SOURCE=TARGET"),
        ({"qkv": "separate:interleaved", "like": None}, "Give one with --like"),
    ],
)
def test_an_answer_that_cannot_be_right_is_refused(options, said):
    save(weights_of("separate"), "in.pth")
    save(weights_of("interleaved"), "like.pth")
    with pytest.raises(explorer.Refused, match=said):
        explorer.export("in.pth", "out.pth", **{"like": "like.pth"} | options)
    assert not Path("out.pth").exists()


def lazy(values):
    return StoredTensor.over(MemorySource(values.astype("i8").tobytes()), DTYPES["int64"], values.shape)


def read(tensor, block):
    return np.concatenate(list(pickle.loads(pickle.dumps(tensor)).blocks(block))).reshape(tensor.shape)


@given(
    st.lists(st.integers(1, 3), min_size=2, max_size=3),
    st.integers(1, 4),
    st.integers(0, 1),
    st.integers(1, 40),
)
def test_interleaving_is_undone_in_any_block_size(shares, groups, axis, block):
    sizes = tuple(share * groups for share in shares)
    values = np.moveaxis(np.arange(sum(sizes) * 3).reshape(-1, 3), 0, axis)
    grouping, apart, together = Grouping(sizes, groups), (1,) * len(sizes), (len(sizes),)
    mixed = Picked(lazy(values), axis, runs_between(grouping, apart, together), "regroup heads")
    assert np.array_equal(
        read(Picked(mixed, axis, runs_between(grouping, together, apart), "regroup heads"), block), values
    )


@given(*[st.tuples(st.integers(1, 5), st.integers(1, 5))] * 2, st.integers(1, 30))
def test_an_overlap_has_the_corner_in_any_block_size(outer, inner, block):
    base, corner = np.zeros(outer, "i8"), np.arange(1, 1 + inner[0] * inner[1]).reshape(inner)
    found = read(Overlaid(lazy(base), lazy(corner)), block)
    base[: inner[0], : inner[1]] = corner[: outer[0], : outer[1]]
    assert np.array_equal(found, base)


class TestRotaryRows:
    @pytest.fixture(autouse=True)
    def metas(self, in_scratch_folder):
        """The rows as transformers' script for Meta's weights takes them to be."""
        weights = {}
        for key, one in weights_of("separate", bias=False).items():
            if key.endswith(("q_proj.weight", "k_proj.weight")):
                one = one.view(-1, 2, HEAD_SIZE // 2, WIDTH).transpose(1, 2).reshape(one.shape)
            weights[re.sub(r"([qkvo])_proj", r"w\1", key)] = one
        save(weights, "meta/consolidated.00.pth")
        save(weights_of("separate", bias=False), "halves.pth")
        Path("meta/params.json").write_text(json.dumps({"dim": WIDTH, "n_heads": HEADS}))
        return weights

    def test_metas_own_weights_are_a_question(self):
        refusal = asked("meta/consolidated.00.pth", "out.pth", like="halves.pth")
        assert refusal.answers[0].value == "pairs:halves"

    def test_pairs_become_halves_before_they_are_fused(self):
        like = save(weights_of("interleaved", bias=False, seed=1), "like.pdparams")
        options = {"rotary": "pairs:halves", "qkv": "separate:interleaved"}
        explorer.export("meta/consolidated.00.pth", "out.pdparams", like=like, **options)
        assert_holds("out.pdparams", weights_of("interleaved", bias=False))

    def test_the_names_alone_are_a_question(self, metas):
        refusal = asked(save(metas, "in.pth"), "out.pth", like="halves.pth")
        assert "--rotary pairs:halves --heads Q,KV" in str(refusal)

    def test_a_model_with_a_table_of_positions_turns_nothing(self, metas):
        table = {"model.position_embeddings.weight": torch.zeros(5, WIDTH)}
        like = save(weights_of("separate", bias=False) | table, "like.pth")
        assert explorer.export(save(metas | table, "in.pth"), "out.pth", like=like).plan.fit.loads_strictly

    def test_a_fused_wqkv_is_split_and_reordered(self, metas):
        fused = {key: one for key, one in metas.items() if not re.search(r"\.w[qkv]\.", key)}
        for key in (key for key in metas if ".wq." in key):
            fused[key.replace("wq", "wqkv")] = torch.cat(
                [metas[key.replace("wq", f"w{one}")] for one in "qkv"]
            )
        options = {"qkv": "concatenated:separate", "rotary": "pairs:halves", "heads": HEADS}
        explorer.export(save(fused, "in.pth"), "out.pth", like="halves.pth", **options)
        assert_holds("out.pth", weights_of("separate", bias=False))

    def test_halves_become_pairs(self, metas):
        explorer.export("halves.pth", "out.pth", like="meta/consolidated.00.pth", rotary="halves:pairs")
        assert_holds("out.pth", metas)
