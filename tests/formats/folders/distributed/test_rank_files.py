"""Folders in which each rank saved its own files with torch.save."""

import pickle
import random
import shutil
from math import prod
from pathlib import Path

import pytest
import torch
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.placement_types import _StridedShard
from torch.testing import assert_close

import explorer
from explorer.core.errors import Refused, Unreadable
from explorer.formats.failures import Unsupported
from tests.formats.folders.distributed.saving import Run, as_rank, rank_path, share
from tests.support import RUNS, assert_same, needs_runs

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verl")
    return folder, Run().save_as_verl(folder)


@pytest.fixture
def run(saved):
    """Three ranks have saved it in the folder `run`."""
    shutil.copytree(saved[0], "run")
    return saved[1]


def change(path, alter):
    held = torch.load(path, weights_only=False)
    alter(held)
    torch.save(held, path)


def save_ranks(mesh_shape, make, name="rank{}.pt"):
    Path("run").mkdir(exist_ok=True)
    for rank in range(prod(mesh_shape)):
        with as_rank(rank, mesh_shape) as mesh:
            torch.save(make(rank, mesh), Path("run", name.format(rank)))


@pytest.mark.parametrize("seed", range(8))
def test_any_placement_on_any_mesh_gives_the_whole(seed):
    draw = random.Random(seed)
    mesh_shape = draw.choice([(2,), (5,), (2, 2), (3, 2), (1, 3), (2, 1, 2)])
    whole, placements = {}, {}
    for key in "abcdefgh":
        shape = [draw.randint(1, 9) for _ in range(draw.randint(1, 3))]
        whole[key] = torch.randn(shape).to(draw.choice([torch.float32, torch.bfloat16]))
        choices = [Replicate(), *map(Shard, range(len(shape))), _StridedShard(0, split_factor=2)]
        placements[key] = draw.choices(choices, k=len(mesh_shape))
    save_ranks(mesh_shape, lambda _, mesh: {key: share(whole[key], mesh, placements[key]) for key in whole})
    explorer.export("run", "out.pt")
    assert_same(torch.load("out.pt"), whole)


@pytest.mark.parametrize("name", ["rank_{}.pth", "model-rank{:03}.bin", "ckpt_step5_rank{}-of-2.pt"])
def test_usual_names_of_ranks_files_are_known(name):
    save_ranks((2,), lambda _, mesh: {"w": share(torch.arange(5.0), mesh)}, name)
    assert explorer.open("run")["w"].numpy().tolist() == [0, 1, 2, 3, 4]


def test_an_export_is_what_one_process_would_have_saved(run):
    explorer.export("run", "out.pt")
    found = torch.load("out.pt")
    assert_same(found["model"], dict(run.model.state_dict()))
    assert_same(found["optimizer"], run.optimizer.state_dict())
    assert b"torch.distributed" not in Path("out.pt").read_bytes()


def test_each_ranks_random_state_is_kept_and_is_no_disagreement(run):
    assert [one["cpu"].numpy()[0] for one in explorer.open("run")["extra_state/rng"]] == [0, 1, 2]
    assert explorer.check("run").healthy


def test_tied_weights_stay_tied():
    save_ranks((2,), lambda _, mesh: dict.fromkeys("ab", share(torch.ones(4), mesh)))
    opened = explorer.open("run")
    assert opened["a"].identity == opened["b"].identity


def test_a_joined_tensor_can_be_sent_to_another_process(run):
    sent = pickle.loads(pickle.dumps(explorer.open("run")["model/head.weight"]))
    assert sent.numpy().tolist() == run.model.head.weight.tolist()


@pytest.mark.parametrize(
    ("roles", "key"), [(["actor"], "optimizer"), (["actor", "critic"], "critic_optimizer")]
)
def test_verls_step_folder_opens_with_its_models(roles, key, saved):
    for role in roles:
        shutil.copytree(saved[0], f"global_step_2/{role}")
    explorer.edit("global_step_2", "out", peak_lr=0.5, optimizer=key)
    assert torch.load(rank_path("extra_state", 2, folder=f"out/{roles[-1]}"))["lr_scheduler"]["base_lrs"] == [
        0.5,
        1,
    ]


def test_an_edit_reaches_every_rank_and_leaves_it_its_own_pieces(run):
    explorer.edit("run", "out", peak_lr=0.1)
    for rank in range(3):
        old, new = (
            torch.load(rank_path("optim", rank, folder=one), weights_only=False) for one in ("run", "out")
        )
        assert [group["initial_lr"] for group in new["param_groups"]] == [0.1, 0.2]
        assert_same(new["state"][0]["exp_avg"]._local_tensor, old["state"][0]["exp_avg"]._local_tensor)
        assert torch.load(rank_path("extra_state", rank, folder="out"))["rng"]["cpu"][0] == rank


@pytest.mark.parametrize(
    "edit", [{"lr_mult": {"*.bias": 2}}, {"reset_momentum": "head.*"}, {"set": {"amsgrad": True}}]
)
def test_editing_the_ranks_equals_editing_their_export(edit, run):
    explorer.export("run", "whole.pt")
    explorer.edit("whole.pt", "edited.pt", **edit)
    explorer.edit("run", "out", **edit)
    assert explorer.diff("out", "edited.pt").same


@pytest.fixture
def apart(run):
    change(rank_path("optim", 2), lambda held: held["param_groups"][1].update(lr=0.5))


def test_ranks_with_different_rates_are_an_error(apart, ckpt):
    assert "Rank 0 has 0.018, and rank 2 has 0.5" in ckpt("check", "run", status=1).out


def test_an_edit_that_leaves_ranks_at_different_rates_is_refused(apart):
    with pytest.raises(Refused, match="rank 2"):
        explorer.edit("run", "out", base_decay=0.1)


def test_an_edit_of_the_rate_brings_the_ranks_together(apart):
    explorer.edit("run", "out", lr_now=0.1)
    assert explorer.check("out").healthy


def test_a_rank_from_another_step_is_an_error(run, ckpt):
    Run(steps=3).save_as_verl("later")
    shutil.copy(rank_path("optim", 1, folder="later"), "run")
    assert "step is not the same on rank 1" in ckpt("check", "run", status=1).out


def test_replicas_that_differ_are_an_error(ckpt):
    save_ranks(
        (2, 2), lambda rank, mesh: {"w": share(torch.ones(4) + rank // 3, mesh, [Replicate(), Shard(0)])}
    )
    assert "w is not the same on rank 3 as on rank 1" in ckpt("check", "run", status=1).out


@pytest.mark.parametrize("rank", [0, 2])
def test_a_missing_rank_is_named(rank, run, ckpt):
    rank_path("optim", rank).unlink()
    assert rank_path("optim", rank).name in ckpt("check", "run", status=1).out


def test_the_weights_are_salvaged_without_a_rank_of_the_optimizer(run):
    rank_path("optim", 1).unlink()
    explorer.export("run", "out.pt", weights_only=True, salvage=True)
    assert_close(torch.load("out.pt"), run.model.state_dict(), rtol=0, atol=0)


def test_a_missing_last_rank_is_known_from_the_mesh():
    save_ranks((3,), lambda _, mesh: {"w": share(torch.ones(2), mesh)})
    Path("run/rank2.pt").unlink()
    with pytest.raises(Unreadable, match=r"1 rank: rank2\.pt"):
        explorer.open("run")


@pytest.mark.parametrize("kept", [0, 0.9])
def test_a_half_written_rank_is_named(kept, run):
    path = rank_path("model", 1)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(Unreadable, match=rf"{path.name} is (cut short|empty)"):
        explorer.open("run")


def test_one_ranks_file_under_anothers_name_is_named(run):
    shutil.copy(rank_path("model", 0), rank_path("model", 1))
    with pytest.raises(Unreadable, match=r"rank_1\.pt holds what rank 0 saved"):
        explorer.open("run")


def test_a_file_of_another_model_is_named(run):
    with as_rank(1, (3,)) as mesh:
        change(rank_path("model", 1), lambda held: held.update({"head.bias": share(torch.ones(9), mesh)}))
    with pytest.raises(Unreadable, match=r"rank_1\.pt .* different saves"):
        explorer.open("run")


def test_files_of_two_world_sizes_are_not_mixed(run):
    run.save_as_verl(count=2)
    with pytest.raises(Unreadable, match="mixes the files of different saves"):
        explorer.open("run")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda rank, mesh: {"w": torch.ones(2) * rank}, "nothing says how its pieces fit"),
        (lambda rank, mesh: {"_flat_param": share(torch.ones(4), mesh)}, "flat parameters"),
        (lambda rank, mesh: {f"layers.{rank}.weight": torch.ones(2)}, "stages of a pipeline"),
    ],
)
def test_pieces_whose_whole_is_not_known_are_refused_by_name(make, cause):
    save_ranks((2,), make)
    with pytest.raises(Unsupported, match=cause):
        explorer.open("run")


def test_an_optimizer_of_flat_pieces_leaves_only_the_weights_to_export(run):
    for rank in range(3):
        state = {0: {"exp_avg": torch.ones(9) * rank}}
        torch.save({"state": state, "param_groups": [{"lr": 1, "params": [0]}]}, rank_path("optim", rank))
    with pytest.raises(Refused, match=r"flat parameters.*--weights-only"):
        explorer.export("run", "out.pt")
    assert explorer.export("run", "out.pt", weights_only=True).written


@pytest.mark.parametrize("names", [("lora_rank1.pt", "lora_rank2.pt"), ("a_rank4.pt", "a_rank8.pt")])
def test_the_rank_of_an_adapter_is_not_taken_for_a_process(names):
    for name in names:
        torch.save({"w": torch.ones(1)}, name)
    with pytest.raises(Unreadable, match="not one checkpoint"):
        explorer.open(".")


@pytest.mark.parametrize("kind", ["model", "optim", "extra_state"])
def test_a_lone_ranks_file_points_to_its_folder(kind, run):
    with pytest.raises(Refused, match="Open its folder"):
        explorer.export(rank_path(kind, 1), "out.pt")


def test_many_ranks_are_not_held_open():
    for rank in range(40):
        torch.save({"w": torch.ones(2)}, rank_path("model", rank, 40))
    opened = explorer.open("run")
    assert not any(file._file for file in opened.files)


@needs_runs
def test_the_sample_of_ranks_files_equals_its_truth():
    explorer.export(RUNS / "fsdp/per_rank", "out.pt")
    truth = torch.load(RUNS / "fsdp/step4.truth.pt", weights_only=False)["model"]
    assert_close(dict(torch.load("out.pt")), truth, rtol=0, atol=0)
