"""Ranks that are missing, that do not belong together, or that hold other things are never joined."""

import shutil
from pathlib import Path

import pytest
import torch

import explorer
from explorer.formats.failures import Unsupported
from tests.formats.folders.deepspeed.saves import (
    MODEL_FILE,
    inner_optimizer,
    model_file,
    optimizer_file,
    rewrite,
    small_run,
)
from tests.support import raw_bytes

both_stages = pytest.mark.parametrize("stage", [2, 3])


def errors(path="run"):
    return " ".join(one["message"] for one in explorer.check(path)["findings"] if one["level"] == "error")


def refused(match):
    return pytest.raises(explorer.Unreadable, match=match)


@both_stages
def test_a_whole_save_has_no_errors(stage):
    small_run(stage=stage)
    found = explorer.check("run")
    assert not errors()
    assert not found["unread"]


@both_stages
@pytest.mark.parametrize("rank", [0, 2])
def test_a_missing_rank_is_named(stage, rank):
    (small_run(stage=stage) / optimizer_file(rank)).unlink()
    with refused(f"lacks {optimizer_file(rank)}"):
        explorer.open("run")
    assert optimizer_file(rank) in errors()


@pytest.mark.parametrize(("stage", "name"), [(2, MODEL_FILE), (3, model_file(0)), (3, model_file(1))])
def test_a_missing_model_file_is_named(stage, name):
    (small_run(stage=stage) / name).unlink()
    with refused(f"lacks {name}"):
        explorer.open("run")


def test_the_16_bit_weights_can_be_salvaged_without_a_rank():
    (small_run() / optimizer_file(1)).unlink()
    with explorer.open("run", salvage=True) as checkpoint:
        assert checkpoint["model/head.weight"].dtype.name == "bfloat16"
        assert "optimizer" not in checkpoint


@pytest.mark.parametrize("name", [optimizer_file(1), model_file(0), model_file(2)])
@pytest.mark.parametrize("size", [0, 200, -30])
def test_a_half_written_file_is_named(name, size):
    path = small_run(stage=3) / name
    path.write_bytes(path.read_bytes()[:size])
    with refused(f"{name} is (empty|cut short)"):
        explorer.open("run")


@pytest.mark.parametrize(
    ("stage", "name"), [(2, optimizer_file(1)), (3, optimizer_file(1)), (3, model_file(2))]
)
def test_a_rank_from_another_step_is_refused(stage, name):
    shutil.copy(small_run("other", stage, steps=1) / name, small_run(stage=stage))
    with refused(f"{name} is at step 1"):
        explorer.open("run")


@both_stages
def test_a_rank_of_another_world_size_is_refused(stage):
    shutil.copy(small_run("other", stage, ranks=2) / optimizer_file(1), small_run(stage=stage))
    with refused("from another save"):
        explorer.open("run")


@both_stages
def test_ranks_that_swapped_names_are_refused(stage):
    folder = small_run(stage=stage)
    for old, new in ((0, 9), (1, 0), (9, 1)):
        (folder / optimizer_file(old)).rename(folder / optimizer_file(new))
    with refused("was saved by rank 1"):
        explorer.open("run")


def test_a_rank_of_another_run_is_shown_by_the_16_bit_weights():
    shutil.copy(small_run("other", settings={"eps": 1e-8, "maximize": True}) / MODEL_FILE, small_run())
    assert "different saves" in errors()


@both_stages
def test_ranks_whose_rates_differ_are_an_error(stage):
    path = small_run(stage=stage) / optimizer_file(2)
    rewrite(path, lambda saved: inner_optimizer(saved)["param_groups"][1].update(lr=0.5))
    assert "optimizer/param_groups/1/lr: rank 0 has 0.16, and rank 2 has 0.5" in errors()


def test_ranks_whose_schedulers_differ_are_an_error():
    rewrite(small_run(stage=3) / model_file(1), lambda saved: saved["lr_scheduler"].update(last_epoch=9))
    assert "lr_scheduler/last_epoch" in errors()


def test_damage_to_the_16_bit_weights_is_an_error():
    path = small_run() / MODEL_FILE
    bias = (
        torch.load(path, map_location="cpu")["module"]["backbone.2.bias"].view(torch.uint8).numpy().tobytes()
    )
    path.write_bytes(path.read_bytes().replace(bias, bias[::-1]))
    assert "checksum" in errors()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("global_step9", "names global_step9"),
        ("", "is empty"),
        ("../other", "outside"),
        (None, "no file latest"),
    ],
)
def test_a_latest_that_names_no_save_is_refused(content, cause):
    small_run()
    Path("run/latest").unlink() if content is None else Path("run/latest").write_text(content)
    with refused(cause):
        explorer.open("run")


@pytest.mark.parametrize(
    "garbled",
    [
        {"dp_world_size": 10**30},
        {"dp_world_size": "3"},
        {"module": 3},
        {"buffer_names": 3},
        {"param_shapes": [3, None]},
        {"param_shapes": [{"a": (-1,)}, {}]},
        {"param_shapes": [{"a": (2**70,)}, {"b": (1,)}]},
        {"param_shapes": []},
    ],
    ids=str,
)
@both_stages
def test_a_garbled_model_file_is_refused(stage, garbled):
    small_run(stage=stage, ranks=1, **garbled)
    with refused(r"\.pt"):
        explorer.open("run")


@pytest.mark.parametrize(
    ("kind", "marks"),
    [
        ("tensor parallelism", {"mp_world_size": 2}),
        ("tensor parallelism", {"checkpoint_parallel_dimensions": {"pp_degree": 1, "tp_degree": 2}}),
        ("tensor parallelism", {"config": {"tensor_parallel": {"autotp_size": 2}}}),
        ("pipeline parallelism", {"module": None}),
        ("MoE", {"ds_autoep_layers": [{}]}),
        ("MiCS", {"config": {"zero_optimization": {"stage": 2, "mics_shard_size": 2}}}),
    ],
)
def test_a_model_that_was_split_is_refused_by_name(kind, marks):
    small_run(ranks=1, **marks)
    with pytest.raises(Unsupported, match=kind):
        explorer.open("run")


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("tensor parallelism", "mp_rank_01_model_states.pt"),
        ("pipeline parallelism", "layer_01-model_00-model_states.pt"),
        ("MoE", "layer_0_expert_1_mp_rank_00_model_states.pt"),
        ("NVMe", "offloaded_tensors"),
    ],
)
def test_the_files_of_a_split_model_are_refused_by_name(kind, name):
    (small_run(ranks=1) / name).touch()
    with pytest.raises(Unsupported, match=kind):
        explorer.open("run")


def test_a_universal_checkpoint_is_refused_by_name():
    folder = small_run(ranks=1)
    (folder / optimizer_file(0)).unlink()
    (folder / "zero").mkdir()
    with pytest.raises(Unsupported, match="universal"):
        explorer.open(folder)


@both_stages
def test_a_damaged_share_is_not_exported(stage):
    path = small_run(stage=stage) / optimizer_file(1)
    moment = raw_bytes(inner_optimizer(torch.load(path, map_location="cpu"))["state"][0]["exp_avg"])
    path.write_bytes(path.read_bytes().replace(moment, moment[::-1]))
    with refused("checksum"):
        explorer.export("run", "whole.pt")


@both_stages
def test_the_files_that_macos_adds_are_no_ranks(stage):
    for path in list(small_run(stage=stage).iterdir()):
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\x16\7")
    assert not errors()


def test_accelerates_save_needs_no_latest():
    small_run().rename("run/pytorch_model")
    Path("run/latest").unlink()
    assert explorer.check("run").resume["answer"] == "yes"


def test_a_zip_of_a_save_is_to_be_unpacked():
    small_run()
    with refused("DeepSpeed save. Unpack it"):
        explorer.open(shutil.make_archive("packed", "zip", "run"))


@pytest.fixture
def disagreeing():
    path = small_run() / optimizer_file(1)
    shutil.copytree("run", "sound")
    rewrite(path, lambda saved: inner_optimizer(saved)["param_groups"][0].update(lr=0.5))
    return "run"


def test_ranks_that_disagree_are_not_the_same_as_their_first_rank(disagreeing):
    assert not explorer.diff(disagreeing, "sound").same


def test_an_export_says_whose_rate_it_took(disagreeing):
    assert any("The ranks disagree" in one for one in explorer.export(disagreeing, "whole.pt").plan.warnings)


def test_the_fix_for_a_spoilt_moment_works_as_typed(ckpt):
    path = small_run() / optimizer_file(0)
    rewrite(path, lambda saved: inner_optimizer(saved)["state"][0]["exp_avg"][:1].fill_(torch.nan))
    fix = explorer.check("run").findings[0]["fix"]
    ckpt(*fix.replace("FILE", "run").split()[1:])
    assert explorer.check("OUT").healthy
