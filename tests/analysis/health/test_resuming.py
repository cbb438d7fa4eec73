"""The answer to "will it resume?"."""

import os
import shutil
from pathlib import Path

import pytest
import torch

import explorer
from tests.analysis.harms import each_harm
from tests.analysis.health.checking import adam_run
from tests.analysis.runs import accelerate_run, trainer_run
from tests.formats.folders.deepspeed.saves import inner_optimizer, optimizer_file, rewrite, small_run
from tests.layouts import saved
from tests.support import RUNS, needs_runs


def answer(path):
    return explorer.check(path).resume["answer"]


def paths_of(level, path):
    return [one["path"] for one in explorer.check(path).findings if one["level"] == level]


def test_the_answer_is_printed_before_the_summary(ckpt):
    assert ckpt("check", trainer_run(2)).out.splitlines()[-2].startswith("Will it resume? Yes.")


def test_a_model_is_weights_only():
    assert answer(saved("model")) == "weights_only"


def test_data_that_is_no_model_gets_no_answer():
    torch.save([torch.ones(2)], "a.pt")
    assert explorer.check("a.pt").resume is None


@pytest.mark.parametrize(
    ("marks", "expected"), [({}, "unknown"), ({"pytorch-lightning_version": "2"}, "yes")]
)
def test_yes_is_said_only_of_a_known_trainer(marks, expected):
    torch.save(adam_run() | marks, "a.pt")
    assert answer("a.pt") == expected


def test_one_file_of_a_folder_does_not_answer_for_it():
    assert answer(trainer_run(2) / "optimizer.pt") == "unknown"


def test_only_these_harms_leave_a_trainers_folder_fit_to_resume():
    last = trainer_run(2, 4)
    assert {harm for harm in each_harm(last, "run/checkpoint-2") if answer(last) != "no"} == {
        ("model.safetensors", "swapped"),
        ("rng_state.pth", "removed"),
        ("training_args.bin", "removed"),
        ("training_args.bin", "emptied"),
        ("training_args.bin", "halved"),
    }


def test_only_these_harms_leave_accelerates_folder_fit_to_resume():
    last = accelerate_run(2, 4)
    harms = each_harm(last, "run/checkpoints/checkpoint_0")
    assert {name for name, _ in harms if answer(last) != "no"} == {"model.safetensors", "random_states_0.pkl"}


@pytest.mark.parametrize("stage", [2, 3])
def test_any_harm_to_a_zero_save_is_an_error(stage):
    earlier, last = (small_run(stage=stage, ranks=2, steps=steps) for steps in (1, 2))
    assert [harm for harm in each_harm(last, earlier) if explorer.check("run").healthy] == []


@pytest.mark.parametrize(
    ("layout", "name"),
    [
        ("shards", "model-00002-of-00002.safetensors"),
        ("shards", "model.safetensors.index.json"),
        ("distributed", ".metadata"),
        ("distributed", "__0_0.distcp"),
    ],
)
def test_a_folder_that_cannot_be_put_together_is_a_finding(layout, name, ckpt):
    (saved(layout) / name).unlink()
    assert ckpt("check", "a", "--json", status=1).json["resume"]["answer"] == "no"


@pytest.mark.parametrize("path", ["run", "run/latest"])
def test_a_latest_that_names_a_missing_tag_is_a_finding(path, ckpt):
    shutil.rmtree(small_run(ranks=1))
    assert "global_step2" in ckpt("check", path, status=1).out


def test_a_latest_that_deepspeed_would_misread_is_an_error():
    small_run(ranks=1)
    Path("run/latest").write_text("global_step2", "utf-8-sig")
    assert paths_of("error", "run") == ["latest"]


def test_a_folder_that_is_no_checkpoint_is_not_a_finding(ckpt):
    Path("empty").mkdir()
    assert "not one checkpoint" in ckpt("check", "empty", status=2).err


def test_a_layout_that_is_not_read_is_not_called_broken(ckpt):
    Path("iter_1/mp_rank_00").mkdir(parents=True)
    assert "parallel" in ckpt("check", "iter_1", status=2).err


def test_a_missing_other_half_is_not_blamed_on_the_folder(ckpt):
    assert "nowhere.pt" in ckpt("check", saved("model"), "--with", "nowhere.pt", status=2).err


def test_ranks_that_disagree_are_an_error():
    tag = small_run(ranks=2)
    rewrite(tag / optimizer_file(1), lambda saved: inner_optimizer(saved)["param_groups"][0].update(lr=5.0))
    assert paths_of("error", "run") == ["optimizer/param_groups/0/lr"]


@pytest.mark.parametrize("rank", [0, 1, 2])
def test_any_ranks_missing_random_state_is_a_warning(rank):
    last = trainer_run(2, processes=3)
    (last / f"rng_state_{rank}.pth").unlink()
    assert paths_of("warning", last) == [f"rng_state_{rank}.pth"]


def test_a_gap_in_accelerates_random_states_is_a_warning():
    last = accelerate_run(2, processes=3)
    (last / "random_states_1.pkl").unlink()
    assert paths_of("warning", last) == ["random_states_1.pkl"]


def test_without_another_save_a_missing_scheduler_leaves_doubt():
    last = accelerate_run(2)
    (last / "scheduler.bin").unlink()
    assert answer(last) == "unknown"


def test_a_save_that_stopped_after_the_weights_will_not_resume():
    last = trainer_run(2)
    for name in ("optimizer.pt", "scheduler.pt", "rng_state.pth", "trainer_state.json"):
        (last / name).unlink()
    assert answer(last) == "no"
    assert answer(last.rename("finished")) == "weights_only"


def test_the_temporary_folder_of_a_save_is_an_error():
    assert answer(trainer_run(2).rename("run/tmp-checkpoint-2")) == "no"


def test_the_mark_of_an_unfinished_save_is_an_error():
    last = trainer_run(2)
    (last / "checkpoint-is-incomplete.txt").touch()
    assert answer(last) == "no"


def test_damage_to_a_file_that_no_resume_reads_is_an_error_that_does_not_stop_it():
    last = accelerate_run(2)
    os.truncate(last / "random_states_0.pkl", 100)
    found = explorer.check(last)
    assert (found.healthy, found.resume["answer"]) == (False, "yes")


@needs_runs
@pytest.mark.parametrize(
    "pattern", ["deepspeed/*", "hf_trainer/*/checkpoint-4", "fsdp/accelerate/*", "fsdp/step?"]
)
def test_every_real_trainers_checkpoint_will_resume(pattern):
    assert {answer(path) for path in RUNS.glob(pattern)} == {"yes"}


@pytest.mark.parametrize("edit", [{"merge": ["0,1"]}, {"one_group_each": True}])
def test_groups_that_the_trainer_does_not_build_depend_on_the_script(edit):
    explorer.edit(trainer_run(2), "edited", **edit)
    assert answer("edited") == "unknown"


def test_accelerates_scheduler_is_missed_under_deepspeed_too():
    small_run(scheduler=None).rename("run/pytorch_model")
    Path("run/latest").write_text("pytorch_model")
    torch.save({}, "run/random_states_0.pkl")
    assert paths_of("warning", "run") == ["scheduler.bin"]


def test_a_runs_folder_names_its_last_checkpoint():
    trainer_run(9, 10)
    with pytest.raises(explorer.Unreadable, match="such as checkpoint-10"):
        explorer.open("run")
