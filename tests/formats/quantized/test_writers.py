"""Outputs hold codes with their scales, or else values without them."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import explorer
from tests.formats.quantized.layouts import eight_bit_run, float8, four_bit, in_layer, int8
from tests.support import assert_same

KINDS = {
    "4-bit": lambda: four_bit((8, 16), nested=True, storage=torch.bfloat16),
    "int8": lambda: int8((8, 16)),
    "float8": lambda: float8((8, 16), (4, 4)),
}
each_kind = pytest.mark.parametrize("kind", KINDS)
BIAS = {"fc.bias": torch.ones(8)}


def model_file(kind):
    saved, values = KINDS[kind]()
    save_file(in_layer(saved) | BIAS, "in.safetensors", {"format": "pt"})
    return saved, values


def assert_holds(path, wanted):
    loaded = load_file(path)
    assert_same(dict(sorted(loaded.items())), dict(sorted(wanted.items())))


@each_kind
@pytest.mark.parametrize("weights_only", [True, False])
def test_dtype_gives_the_values_without_scales(kind, weights_only):
    _, values = model_file(kind)
    explorer.export("in.safetensors", "out.pth", dtype="bfloat16", weights_only=weights_only)
    wanted = {"fc.bias": torch.ones(8).bfloat16(), "fc.weight": values.bfloat16()}
    assert_same(dict(sorted(torch.load("out.pth").items())), wanted)


def test_dtype_leaves_out_all_that_only_a_float8_model_has():
    others = {"fc.scale_input": torch.ones(1), "attn.k_scale": torch.ones(()), "scaled_fp8": torch.ones(0)}
    save_file(in_layer(float8((4, 4), (4, 4), "scale_weight")[0]) | others, "in.safetensors")
    explorer.export("in.safetensors", "out.safetensors", dtype="float16")
    assert list(load_file("out.safetensors")) == ["fc.weight"]


def test_the_plan_says_what_becomes_of_codes_and_scales():
    model_file("float8")
    rows = explorer.export("in.safetensors", "out.pth", dtype="float16", dry_run=True).plan.rows
    actions = {row.source: row.action for row in rows}
    assert actions["fc.weight"] == "dequantize, cast to float16"
    assert actions["fc.weight_scale_inv"] == "leave out"


@each_kind
def test_values_are_converted_for_paddle(kind):
    _, values = model_file(kind)
    explorer.export("in.safetensors", "out.pdparams", dtype="float32", layer={"fc": "linear"})
    with explorer.open("out.pdparams") as output:
        assert np.array_equal(output["fc.weight"].numpy(), values.float().T)


def test_a_conversion_asks_for_a_dtype():
    model_file("int8")
    with pytest.raises(explorer.ChoiceNeeded, match="--dtype float32"):
        explorer.export("in.safetensors", "out.pdparams")


def test_one_weight_can_be_picked_as_values():
    _, values = model_file("4-bit")
    explorer.export("in.safetensors", "out.npy", pick="fc.weight", dtype="float32")
    assert np.array_equal(np.load("out.npy"), values.float())


@each_kind
def test_scales_are_dropped_with_their_codes(kind):
    model_file(kind)
    explorer.export("in.safetensors", "out.safetensors", drop="fc.weight")
    assert_holds("out.safetensors", BIAS)


@each_kind
def test_scales_are_kept_with_their_codes(kind):
    saved, _ = model_file(kind)
    explorer.export("in.safetensors", "out.safetensors", keep="*.weight")
    assert_holds("out.safetensors", in_layer(saved))


@each_kind
def test_scales_are_renamed_with_their_codes(kind):
    saved, _ = model_file(kind)
    explorer.export("in.safetensors", "out.safetensors", rename={"fc.weight": "head.weight"})
    assert_holds("out.safetensors", in_layer(saved, "head") | BIAS)


def test_a_name_that_would_lose_the_scales_is_refused():
    model_file("int8")
    with pytest.raises(explorer.Refused, match="part them"):
        explorer.export("in.safetensors", "out.safetensors", rename={"fc.weight": "fc.kernel"})


@each_kind
def test_scales_share_the_shard_of_their_codes(kind):
    saved, _ = model_file(kind)
    explorer.export("in.safetensors", "out", max_shard_size=40)
    shards = json.loads(Path("out/model.safetensors.index.json").read_text())["weight_map"]
    assert len({shards[key] for key in in_layer(saved)}) == 1


def test_a_saved_edit_copies_codes_and_scales():
    run, _ = eight_bit_run((20, 20))
    run["frozen"] = in_layer(KINDS["4-bit"]()[0], "base")
    torch.save(run, "in.pth")
    explorer.edit("in.pth", "out.pth", lr_now=0.5)
    run["optimizer"]["param_groups"][0]["lr"] = 0.5
    assert_same(torch.load("out.pth"), run)


def test_a_narrow_dtype_copies_low_bit_state():
    run, _ = eight_bit_run((20, 20))
    torch.save(run, "in.pth")
    explorer.export("in.pth", "out.pth", dtype="float16")
    assert_same(torch.load("out.pth")["optimizer"], run["optimizer"])


def test_float32_gives_the_values_of_low_bit_state():
    run, moments = eight_bit_run((20, 20), nested=False)
    torch.save(run, "in.pth")
    explorer.export("in.pth", "out.pth", dtype="float32")
    assert_same(torch.load("out.pth")["optimizer"]["state"][0], {"step": 3, **moments})


def test_a_shard_is_not_cast_without_the_scales_in_another():
    name = "model-00001-of-00002.safetensors"
    save_file({"fc.weight": KINDS["float8"]()[0]["weight"]}, name)
    with pytest.raises(explorer.Refused, match="scales may be"):
        explorer.export(name, "out.safetensors", dtype="float16", keep="fc")


def test_a_pickled_layer_with_its_scale_among_the_buffers_is_not_cast():
    layer = torch.nn.Module()
    layer.weight = torch.nn.Parameter(KINDS["float8"]()[0]["weight"], requires_grad=False)
    layer.register_buffer("weight_scale", torch.tensor(2.0))
    torch.save(layer, "in.pth")
    with pytest.raises(explorer.Refused, match="quantized"):
        explorer.export("in.pth", "out.pth", dtype="float16", weights_only=True)
