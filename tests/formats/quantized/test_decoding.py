"""Codes read as the values that they stand for, or stay codes where the files do not settle those."""

import json
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import explorer
from explorer.formats.quantized import decoding
from tests.formats.quantized.layouts import (
    as_tensor,
    as_torch,
    eight_bit_run,
    float8,
    four_bit,
    in_layer,
    int8,
)
from tests.support import RUNS, assert_same, needs_runs

SETTINGS = "weight.quant_state.bitsandbytes__nf4"


def opened(saved):
    torch.save(in_layer(saved), "in.pth")
    return explorer.open("in.pth")


def configure(quantization):
    Path("config.json").write_text(json.dumps({"quantization_config": quantization}))


def random_case(pick):
    shape = [pick.randint(2, 70) for _ in range(pick.choice([2, 2, 3]))]
    kind = pick.choice(["4-bit", "4-bit", "int8", "float8"])
    if kind == "int8":
        return int8(shape[:2])
    if kind == "float8":
        tile = [pick.choice([1, 3, 8, 32, 128]) for _ in range(2)]
        configure({"weight_block_size": tile})
        exponents = pick.choice([None, None, torch.uint8, torch.float8_e8m0fnu])
        name = pick.choice(["weight_scale", "weight_scale_inv", "scale_weight"])
        dtype = pick.choice([torch.float8_e4m3fn, torch.float8_e5m2])
        return float8(shape, [1] * (len(shape) - 2) + tile, name, exponents, dtype)
    shape[1] = pick.choice([shape[1], 128])
    storage = pick.choice([torch.uint8, torch.bfloat16, torch.float32])
    shape[0] *= 1 if storage is torch.uint8 else 8
    dtype = pick.choice([torch.float32, torch.float16, torch.bfloat16])
    return four_bit(shape, pick.choice([32, 64, 4096]), pick.random() < 0.5, dtype, storage)


@pytest.mark.parametrize("seed", range(40))
def test_any_block_of_any_layout_has_the_bits_of_its_rule(seed, monkeypatch):
    torch.manual_seed(seed)
    pick = random.Random(seed)
    monkeypatch.setattr(decoding, "_PIECE", pick.choice([777, 4096]))
    monkeypatch.setattr(decoding, "_SPAN", 1000)
    saved, values = random_case(pick)
    with opened(saved) as checkpoint:
        weight = checkpoint["fc.weight"]
        assert_same(as_torch(weight), values)
        for whole_axes in range(values.ndim):
            box = [slice(*sorted(pick.sample(range(length + 1), 2))) for length in values.shape]
            box[values.ndim - whole_axes :] = [slice(0, n) for n in values.shape[values.ndim - whole_axes :]]
            assert np.array_equal(weight.read(tuple(box)).astype("f4"), values[tuple(box)].float())


@pytest.mark.parametrize("nested", [True, False])
@pytest.mark.parametrize(("shape", "block"), [((67, 71), 256), ((3, 5, 301), 2048), ((9,), 256)])
def test_eight_bit_moments_have_the_bits_of_their_rule(shape, block, nested):
    run, moments = eight_bit_run(shape, block, nested)
    torch.save(run, "in.pth")
    with explorer.open("in.pth") as checkpoint:
        found = {path[-6:]: as_torch(one) for path, one in checkpoint.tensors if path[-6:] in moments}
    assert_same(found, moments)


@pytest.mark.parametrize(
    ("shape", "tile"),
    [((576, 130), (128, 128)), ((200, 256), (128, 128)), ((96, 96), (1, 32)), ((480, 4), (96, 4))],
)
def test_the_shapes_settle_a_tile_without_a_config(shape, tile):
    saved, values = float8(shape, tile)
    with opened(saved) as checkpoint:
        assert_same(as_torch(checkpoint["fc.weight"]), values)


def test_one_weight_settles_the_tile_of_another():
    (clear, _), (doubtful, values) = float8((128, 128), (64, 64)), float8((96, 96), (64, 64))
    save_file(in_layer(clear, "a") | in_layer(doubtful, "b"), "in.safetensors")
    with explorer.open("in.safetensors") as checkpoint:
        assert_same(as_torch(checkpoint["b.weight"]), values)


@pytest.mark.parametrize("scale_shape", [(), (1,), (1, 1), (6,), (6, 1)])
def test_scales_may_lack_their_last_axes(scale_shape):
    saved, values = float8((6, 6), (1, 6) if 6 in scale_shape else (6, 6), "weight_scale")
    with opened(saved | {"weight_scale": saved["weight_scale"].reshape(scale_shape)}) as checkpoint:
        assert_same(as_torch(checkpoint["fc.weight"]), values)


UNSETTLED = {
    "two tiles fit": lambda: float8((96, 96), (64, 64))[0],
    "a zero point": lambda: float8((4, 4), (4, 4))[0] | {"weight_zero_point": torch.ones(())},
    "a second scale": lambda: float8((4, 4), (4, 4))[0] | {"weight_scale_2": torch.ones(())},
    "a bare scale": lambda: float8((4, 4), (4, 4), "scale")[0],
    "a scale for each fused part": lambda: float8((6, 4), (6, 4))[0] | {"weight_scale_inv": torch.ones(3)},
    "reordered scales": lambda: float8((128, 128), (1, 32))[0] | {"comfy_quant": as_tensor("{}")},
    "reordered codes": lambda: int8((4, 4))[0] | {"weight_format": torch.tensor(2, dtype=torch.uint8)},
    "reordered codes, by name": lambda: int8((4, 4))[0] | {"weight_format": "col_turing"},
}


@pytest.mark.parametrize("case", UNSETTLED)
def test_codes_stay_codes_where_the_rule_is_open(case):
    with opened(UNSETTLED[case]()) as checkpoint:
        assert checkpoint["fc.weight"].dtype.kind == "codes"


def test_scales_that_contradict_the_config_are_not_used():
    configure({"weight_block_size": [128, 128]})
    with opened(float8((128, 128), (32, 32))[0]) as checkpoint:
        assert checkpoint["fc.weight"].dtype.kind == "codes"


def with_settings(saved, **changes):
    return saved | {SETTINGS: as_tensor(json.dumps(json.loads(bytes(saved[SETTINGS].tolist())) | changes))}


DAMAGE = {
    "garbled settings": lambda saved: saved | {SETTINGS: saved[SETTINGS][:-9].clone()},
    "cast settings": lambda saved: saved | {SETTINGS: saved[SETTINGS].half()},
    "a huge shape": lambda saved: with_settings(saved, shape=[2**70, 3]),
    "a negative shape": lambda saved: with_settings(saved, shape=[-16, -16]),
    "no block": lambda saved: with_settings(saved, blocksize=0),
    "a list for a dtype": lambda saved: with_settings(saved, dtype=[]),
    "no offset": lambda saved: with_settings(saved, nested_offset=None),
    "too few scales": lambda saved: saved | {"weight.absmax": saved["weight.absmax"][1:].clone()},
    "no table": lambda saved: {key: one for key, one in saved.items() if key != "weight.quant_map"},
}


@pytest.mark.parametrize("case", DAMAGE)
def test_codes_that_their_library_could_not_decode_are_an_error(case):
    torch.save(in_layer(DAMAGE[case](four_bit((16, 16), nested=True)[0])), "in.pth")
    errors = [one for one in explorer.check("in.pth").findings if "cannot be decoded" in one["message"]]
    assert [(one["level"], one["path"]) for one in errors] == [("error", "fc.weight")]


def test_codes_and_scales_may_lie_in_different_shards():
    saved, values = four_bit((8, 16), nested=True)
    shards = {key: f"model-{at}.safetensors" for at, key in enumerate(in_layer(saved))}
    for key, tensor in in_layer(saved).items():
        save_file({key: tensor}, shards[key])
    Path("model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    with explorer.open("model.safetensors.index.json") as checkpoint:
        assert_same(as_torch(checkpoint["fc.weight"]), values)


def test_values_can_be_read_in_another_process():
    saved, values = four_bit((8, 16), nested=True)
    with opened(saved) as checkpoint:
        assert_same(as_torch(pickle.loads(pickle.dumps(checkpoint["fc.weight"]))), values)


@needs_runs
@pytest.mark.parametrize("name", ["int8", "nf4_double", "nf4_bf16_storage", "fp8.safetensors"])
def test_sample_weights_equal_their_truth(name):
    truth = load_file(RUNS / "quantized" / f"{Path(name).stem}.truth.safetensors")
    with explorer.open(RUNS / "quantized" / name) as checkpoint:
        assert_same({key: as_torch(checkpoint[key]).to(one.dtype) for key, one in truth.items()}, truth)


@needs_runs
@pytest.mark.parametrize("name", ["bnb_adamw8", "ao_adamw8", "ao_adamw4", "ao_adamwfp8"])
def test_sample_moments_equal_their_truth(name):
    truth = torch.load(RUNS / f"optimizers/{name}.truth.pt")
    with explorer.open(RUNS / f"optimizers/{name}.pt") as checkpoint:
        state = checkpoint["optimizer/state/0"]
        state = pickle.loads(pickle.dumps(state.get("__bnb_optimizer_quant_state__", state)))
        assert_same({key: as_torch(state[key]) for key in truth}, truth)
