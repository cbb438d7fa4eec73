"""A part of a checkpoint is never taken for the whole."""

import argparse
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import explorer
from tests.layouts import saved
from tests.support import RUNS, Small, needs_runs

ZERO3 = "deepspeed/z3_fp32_w2/global_step4/zero_pp_rank_0_mp_rank_00_"


ZERO2 = "deepspeed/z2_bf16_w2/global_step4/"


RANK_FILES = [
    ZERO3 + "model_states.pt",
    ZERO3 + "optim_states.pt",
    ZERO2 + "bf16_zero_pp_rank_1_mp_rank_00_optim_states.pt",
    "fsdp/per_rank/model_world_size_3_rank_2.pt",
]


def real_ranks_file(name):
    """Under a name that does not give it away."""
    return pytest.param(lambda path: path.write_bytes((RUNS / name).read_bytes()), marks=needs_runs, id=name)


def other_trainers_part(root):
    return pytest.param(lambda path: torch.save(root, path), id=next(iter(root)))


@pytest.fixture(
    params=[
        *map(real_ranks_file, RANK_FILES),
        other_trainers_part(
            {"model": Small().state_dict(), "args": argparse.Namespace(tensor_model_parallel_size=2)}
        ),
        other_trainers_part({"module": Small().state_dict(), "mp_world_size": 4}),
        other_trainers_part({"_fsdp_wrapped_module._flat_param": torch.ones(9)}),
        other_trainers_part({"a.weight": torch.ones(0), "a.bias": torch.ones(3)}),
    ]
)
def part(request):
    request.param(Path("alone.pt"))
    return "alone.pt"


@pytest.mark.parametrize("options", [{}, {"weights_only": True, "salvage": True}])
def test_a_part_is_not_exported(part, options):
    with pytest.raises(explorer.Refused, match=r"rank|empty"):
        explorer.export(part, "out.pth", **options)


def test_a_part_is_not_edited(part):
    with pytest.raises(explorer.Refused, match=r"rank|empty"):
        explorer.edit(part, "out.pth", lr_now=1e-5)


def test_every_report_on_a_part_names_the_other_ranks(part):
    for found in (explorer.info(part), explorer.check(part), explorer.diff(part, part)):
        assert "the other ranks" in found.unread[0]["path"]


def test_weights_that_were_saved_without_gathering_are_an_error():
    save_file({"q.lora_A.weight": torch.ones(0)}, "adapter.safetensors")
    assert not explorer.check("adapter.safetensors").healthy


def test_an_empty_buffer_is_no_sign_of_a_part():
    torch.save({"a.weight": torch.ones(2), "observer.min_val": torch.ones(0)}, "in.pth")
    assert explorer.export("in.pth", "out.pth", weights_only=True).written


@needs_runs
def test_a_zero2_model_file_gives_no_whole_checkpoint():
    with pytest.raises(explorer.Refused, match="--weights-only"):
        explorer.export(RUNS / ZERO2 / "mp_rank_00_model_states.pt", "out.pth")


@needs_runs
def test_a_zero2_model_file_gives_its_weights():
    path = RUNS / ZERO2 / "mp_rank_00_model_states.pt"
    assert explorer.export(path, "out.pth", weights_only=True, pick="module").written


@needs_runs
@pytest.mark.parametrize("name", ["deepspeed/z3_fp32_w2", "deepspeed/z2_bf16_w2", "hf_trainer/zero2"])
def test_history_finds_the_last_save_of_all_ranks_sound(name):
    found = explorer.history(RUNS / name)
    assert found.latest_sound == found.latest


def test_one_shard_is_not_exported_as_a_model():
    with pytest.raises(explorer.Refused, match="one shard of a model"):
        explorer.export(saved("shards") / "model-00001-of-00002.safetensors", "model.pth", weights_only=True)


def test_one_shard_is_exported_as_a_shard():
    shard = saved("shards") / "model-00001-of-00002.safetensors"
    assert explorer.export(shard, shard.name, dtype="bfloat16").written
