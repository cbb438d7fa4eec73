"""Quantized codes are never taken for values."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import explorer
from tests.support import RUNS, assert_same, needs_runs


def codes(*shape, dtype=torch.uint8):
    return torch.randint(0, 100, shape).to(dtype)


# Each stands for a weight of 8 × 32.
SCHEMES = {
    "float8": {"weight": codes(8, 32, dtype=torch.float8_e4m3fn), "weight_scale": torch.ones(())},
    "float8 blocks": {
        "weight": codes(8, 32, dtype=torch.float8_e4m3fn),
        "weight_scale_inv": torch.ones(1, 1),
    },
    "ComfyUI": {"weight": codes(8, 32, dtype=torch.float8_e5m2), "scale_weight": torch.ones(1)},
    "int8": {"weight": codes(8, 32, dtype=torch.int8), "SCB": torch.ones(8)},
    "4-bit in bfloat16": {
        "weight": torch.full([64, 1], torch.nan, dtype=torch.bfloat16),
        "weight.absmax": torch.ones(4),
        "weight.quant_map": torch.ones(16),
        "weight.quant_state.bitsandbytes__nf4": codes(9),
    },
    "GPTQ": {
        "qweight": codes(4, 8, dtype=torch.int32),
        "qzeros": codes(1, 1, dtype=torch.int32),
        "scales": torch.ones(1, 8),
        "g_idx": codes(32, dtype=torch.int32),
    },
    "AWQ": {
        "qweight": codes(32, 1, dtype=torch.int32),
        "qzeros": codes(1, 1, dtype=torch.int32),
        "scales": torch.ones(1, 8),
    },
    "MXFP4": {"up_blocks": codes(8, 1, 16), "up_scales": codes(8, 1)},
    "quanto": {"weight._data": codes(8, 32, dtype=torch.int8), "weight._scale": torch.ones(8, 1)},
}


# No rule is known for the first four, and the last has settings that are no JSON.
UNDECODED = ["GPTQ", "AWQ", "MXFP4", "quanto", "4-bit in bfloat16"]


def quantized_file(scheme, name="in.safetensors"):
    tensors = {f"fc.{key}": value for key, value in SCHEMES[scheme].items()} | {"norm.weight": torch.ones(8)}
    if name.endswith(".pth"):
        torch.save(tensors, name)
    else:
        save_file(tensors, name, {"format": "pt"})
    return tensors


@pytest.mark.parametrize("scheme", SCHEMES)
def test_codes_count_as_their_values(scheme):
    quantized_file(scheme)
    assert explorer.info("in.safetensors").parameters == 8 * 32 + 8


@pytest.mark.parametrize("scheme", UNDECODED)
def test_codes_have_no_statistics(scheme):
    quantized_file(scheme)
    tensors = explorer.info("in.safetensors", stats=True).tensors
    assert [tensor["stats"] for tensor in tensors if "form" in tensor] == [None]


@pytest.mark.parametrize("scheme", UNDECODED[:4])
def test_a_check_does_not_read_codes_as_numbers_and_says_so(scheme):
    quantized_file(scheme)
    found = explorer.check("in.safetensors")
    assert found.findings == []
    assert [one["path"] for one in found.unread] == ["the values of 1 quantized tensor"]


@pytest.mark.parametrize("scheme", UNDECODED)
@pytest.mark.parametrize(
    ("out", "options"),
    [
        ("out.safetensors", {"dtype": "bfloat16"}),
        ("out.pth", {"dtype": "float32", "weights_only": True}),
        ("out.pth", {"dtype": "float16", "keep": "fc.*weight"}),
        ("out.pdparams", {"layer": {"*": "linear"}}),
    ],
)
def test_codes_are_never_cast_or_converted(scheme, out, options):
    quantized_file(scheme)
    with pytest.raises(explorer.Refused, match=r"quantized|matches no weight"):
        explorer.export("in.safetensors", out, **options)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("source", ["in.safetensors", "in.pth"])
def test_codes_are_copied_bit_for_bit(scheme, source):
    tensors = quantized_file(scheme, source)
    explorer.export(source, "out.pth", weights_only=True)
    explorer.export("out.pth", "out.safetensors")
    for loaded in (torch.load("out.pth"), load_file("out.safetensors")):
        assert_same({key: loaded[key] for key in tensors}, tensors)


def test_codes_are_not_parted_from_their_scales():
    quantized_file("float8")
    with pytest.raises(explorer.Refused, match="together"):
        explorer.export("in.safetensors", "out.pth", drop="*_scale")


def test_the_plain_rest_of_a_quantized_model_can_be_cast():
    quantized_file("float8")
    explorer.export("in.safetensors", "out.pth", drop="fc", dtype="float16")
    assert torch.load("out.pth")["norm.weight"].dtype == torch.float16


def test_float8_without_scales_is_plain_values():
    save_file({"fc.weight": torch.full([2, 2], 0.5).to(torch.float8_e4m3fn)}, "in.safetensors")
    explorer.export("in.safetensors", "out.safetensors", dtype="float32")
    assert load_file("out.safetensors")["fc.weight"].tolist() == [[0.5, 0.5]] * 2


def test_a_diff_compares_codes_by_their_bytes_and_gives_no_figures():
    tensors = quantized_file("4-bit in bfloat16")
    other_nan = (tensors["fc.weight"].view(torch.int16) + 1).view(torch.bfloat16)
    save_file(tensors | {"fc.weight": other_nan}, "b.safetensors")
    (changed,) = (
        one for one in explorer.diff("in.safetensors", "b.safetensors").tensors if one["status"] != "same"
    )
    assert (changed["a"], changed["rel_l2"]) == ("fc.weight", None)


def test_nan_in_a_scale_is_an_error():
    save_file(quantized_file("int8") | {"fc.SCB": torch.full([8], torch.nan)}, "in.safetensors")
    assert not explorer.check("in.safetensors").healthy


@needs_runs
@pytest.mark.parametrize("name", ["int8", "nf4_double", "nf4_bf16_storage"])
def test_real_quantized_models_have_the_parameters_of_their_base(name):
    assert (
        explorer.info(RUNS / "quantized" / name).parameters
        == explorer.info(RUNS / "quantized/base").parameters
    )


@needs_runs
@pytest.mark.parametrize("name", ["int8", "nf4_double", "nf4_bf16_storage"])
def test_real_quantized_models_are_healthy(name):
    assert explorer.check(RUNS / "quantized" / name).healthy


@needs_runs
@pytest.mark.parametrize("name", ["bnb_adamw8", "ao_adamw4", "ao_adamwfp8"])
def test_low_bit_optimizer_state_is_checked_in_full(name):
    found = explorer.check(RUNS / f"optimizers/{name}.pt")
    assert found.healthy
    assert found.unread == []


@pytest.fixture
def uint16_weights():
    Path("in.pkl").write_bytes(pickle.dumps({"norm.weight": np.full(2, 0x3F80, "u2")}))
    return "in.pkl"


def test_weights_that_may_be_paddles_bfloat16_are_asked_about(uint16_weights):
    with pytest.raises(explorer.ChoiceNeeded, match="--from-layout paddle"):
        explorer.export(uint16_weights, "out.safetensors")


def test_uint16_weights_from_paddle_are_bfloat16(uint16_weights):
    explorer.export(uint16_weights, "out.safetensors", from_layout="paddle")
    assert load_file("out.safetensors")["norm.weight"].tolist() == [1, 1]
