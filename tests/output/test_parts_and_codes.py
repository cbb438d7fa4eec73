"""A part is never taken for the whole, nor quantized codes for values."""

import argparse
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import explorer
from tests.layouts import saved
from tests.support import RUNS, Small, assert_same, needs_runs

ZERO3 = "deepspeed/z3_fp32_w2/global_step4/zero_pp_rank_0_mp_rank_00_"
ZERO2 = "deepspeed/z2_bf16_w2/global_step4/"
RANK_FILES = [
    ZERO3 + "model_states.pt",
    ZERO3 + "optim_states.pt",
    ZERO2 + "bf16_zero_pp_rank_1_mp_rank_00_optim_states.pt",
    "fsdp/per_rank/model_world_size_3_rank_2.pt",
]


def assert_is_a_part(path):
    with pytest.raises(explorer.Refused, match=r"rank|empty"):
        explorer.export(path, "out.pth")
    with pytest.raises(explorer.Refused, match=r"rank|empty"):
        explorer.export(path, "out.pth", weights_only=True, salvage=True)
    with pytest.raises(explorer.Refused, match=r"rank|empty"):
        explorer.edit(path, "out.pth", lr_now=1e-5)
    for found in (explorer.info(path), explorer.check(path), explorer.diff(path, path)):
        assert "the other ranks" in found.unread[0]["path"]


@needs_runs
@pytest.mark.parametrize("name", RANK_FILES)
def test_a_real_ranks_file_is_refused_under_any_name(name):
    Path("alone.pt").write_bytes((RUNS / name).read_bytes())
    assert_is_a_part("alone.pt")


@pytest.mark.parametrize(
    "root",
    [
        {"model": Small().state_dict(), "args": argparse.Namespace(tensor_model_parallel_size=2)},
        {"module": Small().state_dict(), "mp_world_size": 4},
        {"_fsdp_wrapped_module._flat_param": torch.ones(9)},
        {"a.weight": torch.ones(0), "a.bias": torch.ones(3)},
    ],
)
def test_other_trainers_parts_are_refused(root):
    torch.save(root, "in.pth")
    assert_is_a_part("in.pth")


def test_weights_that_were_saved_without_gathering_are_an_error():
    save_file({"q.lora_A.weight": torch.ones(0)}, "adapter.safetensors")
    assert not explorer.check("adapter.safetensors").healthy


def test_an_empty_buffer_is_no_sign_of_a_part():
    torch.save({"a.weight": torch.ones(2), "observer.min_val": torch.ones(0)}, "in.pth")
    assert explorer.export("in.pth", "out.pth", weights_only=True).written


@needs_runs
def test_a_zero2_model_file_gives_its_weights_but_no_whole_checkpoint():
    path = RUNS / ZERO2 / "mp_rank_00_model_states.pt"
    with pytest.raises(explorer.Refused, match="--weights-only"):
        explorer.export(path, "out.pth")
    assert explorer.export(path, "out.pth", weights_only=True, pick="module").written


@needs_runs
@pytest.mark.parametrize("name", ["deepspeed/z3_fp32_w2", ZERO2, "fsdp/per_rank"])
def test_a_folder_of_ranks_is_refused_by_name(name):
    with pytest.raises(explorer.Unreadable, match="a file for each rank"):
        explorer.open(RUNS / name)


@needs_runs
@pytest.mark.parametrize("name", ["deepspeed/z3_fp32_w2", "deepspeed/z2_bf16_w2", "hf_trainer/zero2"])
def test_history_calls_no_partitioned_checkpoint_sound_without_saying_what_it_left_out(name):
    found = explorer.history(RUNS / name)
    assert found.latest_sound is None or found.unread


def test_one_shard_is_exported_only_as_a_shard():
    shard = saved("shards") / "model-00001-of-00002.safetensors"
    with pytest.raises(explorer.Refused, match="one shard of a model"):
        explorer.export(shard, "model.pth", weights_only=True)
    assert explorer.export(shard, shard.name, dtype="bfloat16").written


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


def quantized_file(scheme, name="in.safetensors"):
    tensors = {f"fc.{key}": value for key, value in SCHEMES[scheme].items()} | {"norm.weight": torch.ones(8)}
    if name.endswith(".pth"):
        torch.save(tensors, name)
    else:
        save_file(tensors, name, {"format": "pt"})
    return tensors


@pytest.mark.parametrize("scheme", SCHEMES)
def test_codes_count_as_their_values_and_have_no_statistics(scheme):
    quantized_file(scheme)
    found = explorer.info("in.safetensors", stats=True)
    assert found.parameters == 8 * 32 + 8
    assert [tensor["stats"] for tensor in found.tensors if "form" in tensor] == [None]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_check_does_not_read_codes_as_numbers_and_says_so(scheme):
    quantized_file(scheme)
    found = explorer.check("in.safetensors")
    assert found.findings == []
    assert [one["path"] for one in found.unread] == ["the values of 1 quantized tensor"]


@pytest.mark.parametrize("scheme", SCHEMES)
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


def test_codes_are_not_parted_from_their_scales_but_the_plain_rest_can_be_cast():
    quantized_file("float8")
    with pytest.raises(explorer.Refused, match="together"):
        explorer.export("in.safetensors", "out.pth", drop="*_scale")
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
    assert explorer.check(RUNS / "quantized" / name).healthy


@needs_runs
@pytest.mark.parametrize("name", ["bnb_adamw8", "ao_adamw4", "ao_adamwfp8"])
def test_low_bit_optimizer_state_is_known_as_codes(name):
    found = explorer.check(RUNS / f"optimizers/{name}.pt")
    assert found.healthy
    assert [one["path"] for one in found.unread] == ["the values of 2 quantized tensors"]


def test_weights_that_may_be_paddles_bfloat16_are_asked_about():
    Path("in.pkl").write_bytes(pickle.dumps({"norm.weight": np.full(2, 0x3F80, "u2")}))
    with pytest.raises(explorer.ChoiceNeeded, match="--from-layout paddle"):
        explorer.export("in.pkl", "out.safetensors")
    explorer.export("in.pkl", "out.safetensors", from_layout="paddle")
    assert load_file("out.safetensors")["norm.weight"].tolist() == [1, 1]
