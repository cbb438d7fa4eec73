"""Files from different saves in one folder, and the sound runs that look like that."""

import shutil

import pytest
import torch

import explorer
from tests.analysis.runs import accelerate_run, trainer_run, write_trainer_state
from tests.support import RUNS, needs_runs


def levels(folder):
    return [one["level"] for one in explorer.check(folder).findings if one["level"] != "note"]


def copy_in(source, folder, *names):
    for name in names:
        shutil.copy(f"run/checkpoint-{source}/{name}", folder)


@pytest.mark.parametrize(("source", "target"), [(2, 4), (4, 2)])
@pytest.mark.parametrize(
    "names", [["optimizer.pt"], ["scheduler.pt"], ["trainer_state.json"], ["optimizer.pt", "scheduler.pt"]]
)
def test_files_of_another_step_are_an_error(source, target, names):
    trainer_run(2, 4)
    copy_in(source, f"run/checkpoint-{target}", *names)
    assert levels(f"run/checkpoint-{target}") == ["error"]


@pytest.mark.parametrize(("name", "level"), [("optimizer.pt", "warning"), ("scheduler.pt", "error")])
def test_at_a_constant_rate_an_earlier_optimizer_may_be_one_that_was_reset(name, level):
    last = trainer_run(2, 4, is_constant=True)
    copy_in(2, last, name)
    assert levels(last) == [level]


def test_steps_that_float16_skipped_are_no_finding():
    last = trainer_run(4, fp16=True)
    write_trainer_state(last, 12)
    assert levels(last) == []


def test_a_scheduler_that_steps_for_each_process_is_no_finding():
    assert levels(accelerate_run(2, processes=4)) == []


def test_an_optimizer_whose_state_was_reset_is_no_finding():
    last = trainer_run(4)
    optimizer = torch.load(last / "optimizer.pt")
    for state in optimizer["state"].values():
        state["step"] = torch.tensor(1.0)
    torch.save(optimizer, last / "optimizer.pt")
    assert levels(last) == []


def test_a_run_that_went_on_from_weights_alone_is_only_a_warning():
    last = trainer_run(2)
    write_trainer_state(last, 4, [{"learning_rate": rate} for rate in (0.1, 0.05, 0.1, 0.05)])
    assert levels(last) == ["warning"]


@pytest.mark.parametrize("edit", [{"peak_lr": 0.5}, {"lr_mult": {1: 3}}, {"reset_momentum": "0"}])
def test_an_edited_folder_is_of_one_save(edit):
    explorer.edit(trainer_run(4), "edited", **edit)
    assert levels("edited") == []


def test_a_rate_changed_in_the_optimizer_alone_is_a_warning():
    last = accelerate_run(2)
    optimizer = torch.load(last / "optimizer.bin")
    optimizer["param_groups"][0]["lr"] = 1.0
    torch.save(optimizer, last / "optimizer.bin")
    assert levels(last) == ["warning"]


@pytest.mark.parametrize("step", [None, "4", 1e300, float("nan"), [4], -1])
def test_a_garbled_step_does_not_stop_the_check(step):
    last = trainer_run(4)
    write_trainer_state(last, step, [{"step": step, "learning_rate": step}, step])
    assert explorer.check(last).resume


@needs_runs
def test_a_ranks_file_of_another_step_is_an_error_in_a_distributed_checkpoint():
    shutil.copytree(RUNS / "fsdp/step4", "a", copy_function=shutil.copyfile)
    shutil.copyfile(RUNS / "fsdp/step2/__1_0.distcp", "a/__1_0.distcp")
    assert levels("a") == ["error"]
