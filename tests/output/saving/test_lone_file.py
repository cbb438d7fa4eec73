"""One file of a gathered checkpoint, edited by its own name, holds on a resume or is refused."""

from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp

import explorer
from explorer.core.errors import Refused, WouldNotHold
from tests.formats.folders.deepspeed.saves import MODEL_FILE, small_run
from tests.formats.folders.deepspeed.test_scatter import under_trainer
from tests.formats.folders.distributed.saving import Run
from tests.paddle_runs import nlp_folder

pytestmark = pytest.mark.filterwarnings("ignore")


def refused_for(folder):
    return pytest.raises(Refused, match=rf"other files of \S*{folder}, .* Edit that folder")


@pytest.fixture
def state():
    Path("run").mkdir()
    state = Run().state(flat=False)
    torch.save(state["model"], "run/pytorch_model_fsdp.bin")
    torch.save(state["scheduler"], "run/scheduler.bin")
    return state


def test_fsdps_whole_optimizer_takes_no_key_that_a_resume_passes_over(state):
    torch.save(state["optimizer"], "run/optimizer.bin")
    with pytest.raises(WouldNotHold, match="max_exp_avg_sq"):
        explorer.edit("run/optimizer.bin", "out.bin", set={"amsgrad": True})


def test_fsdps_whole_optimizer_is_written_as_an_edit_of_its_folder_would_be(state):
    torch.save(state["optimizer"], "run/optimizer.bin")
    explorer.edit("run/optimizer.bin", "out.bin", reset_momentum="head.*")
    explorer.edit("run", "out", reset_momentum="head.*")
    assert Path("out.bin").read_bytes() == Path("out/optimizer.bin").read_bytes()


def test_a_scheduler_is_not_edited_without_its_distributed_optimizer(state):
    dcp.save({"optimizer": state["optimizer"]}, checkpoint_id="run/optimizer_0", no_dist=True)
    with refused_for("run"):
        explorer.edit("run/scheduler.bin", "out.bin", set={"last_epoch": 9})


def test_a_scheduler_is_not_edited_without_deepspeeds_ranks():
    under_trainer()
    with refused_for("run"):
        explorer.edit("run/scheduler.pt", "out.pt", set={"last_epoch": 9})


def test_deepspeeds_model_file_is_not_edited_without_its_ranks():
    with refused_for("run"):
        explorer.edit(small_run() / MODEL_FILE, "out.pt", set={"lr_scheduler/last_epoch": 9})


def test_a_scheduler_that_is_saved_twice_is_not_edited_in_one_file():
    run = Run()
    Path("run").mkdir()
    saved = {"pytorch_model.bin": run.model, "optimizer.bin": run.optimizer, "scheduler.bin": run.scheduler}
    for name, one in (saved | {"custom_checkpoint_0.pkl": run.scheduler}).items():
        torch.save(one.state_dict(), f"run/{name}")
    with refused_for("run"):
        explorer.edit("run/custom_checkpoint_0.pkl", "out.pkl", set={"last_epoch": 9})


def test_one_of_paddles_shards_is_not_edited_alone():
    nlp_folder("run", form="shards")
    with pytest.raises(Refused, match="would not reach the other ranks"):
        explorer.edit("run/optimizer.shard01.pdopt", "out.pdopt", set={"LR_Scheduler/last_epoch": 9})


def test_a_file_that_only_lies_in_such_a_folder_is_edited():
    torch.save(Run().save_as_verl().optimizer.state_dict(), "run/mine.pt")
    assert explorer.edit("run/mine.pt", "out.pt", base_decay=0.3).written
