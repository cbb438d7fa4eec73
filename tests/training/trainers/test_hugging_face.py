"""The folders of the Hugging Face Trainer."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import explorer
from tests.support import files_here
from tests.training.runs import parts


@pytest.fixture
def trainer():
    model, optimizer, scheduler = parts()
    folder = Path("checkpoint-1")
    folder.mkdir()
    save_file(model, folder / "model.safetensors", {"format": "pt"})
    torch.save(optimizer, folder / "optimizer.pt")
    torch.save(scheduler, folder / "scheduler.pt")
    (folder / "trainer_state.json").write_text(json.dumps({"global_step": 1, "log_history": []}))
    (folder / "config.json").write_text("{ }")
    return folder


def test_an_edit_of_two_trainer_files_needs_their_folder(trainer, ckpt):
    error = ckpt("edit", trainer / "optimizer.pt", "-o", "x.pt", "--lr-mult", "1=2", status=2).err
    assert "Give their folder" in error
    assert files_here() == ["checkpoint-1"]


def test_an_edit_of_a_trainer_folder_reaches_the_optimizer_and_the_scheduler(trainer, ckpt):
    ckpt("edit", trainer, "-o", "edited", "--lr-mult", "1=2")
    assert torch.load("edited/optimizer.pt")["param_groups"][1]["lr"] == 0.1
    assert torch.load("edited/scheduler.pt")["base_lrs"] == [0.1, 0.2]


def test_an_edited_trainer_folder_has_the_other_files_as_they_were(trainer, ckpt):
    ckpt("edit", trainer, "-o", "edited", "--lr-mult", "1=2")
    for name in ("config.json", "model.safetensors", "trainer_state.json"):
        assert Path("edited", name).read_bytes() == (trainer / name).read_bytes()


def test_an_edited_trainer_folder_is_not_overwritten_unasked(trainer, ckpt):
    ckpt("edit", trainer, "-o", "edited", "--lr-mult", "1=2")
    assert "exists already" in ckpt("edit", trainer, "-o", "edited", "--lr-mult", "1=3", status=2).err
    assert files_here() == ["checkpoint-1", "edited"]


def test_a_trainer_folder_can_be_edited_in_place(trainer, ckpt):
    ckpt("edit", trainer, "-o", trainer, "--set", "global_step=7", "--force")
    assert explorer.info(trainer)["step"] == 7
    assert files_here() == ["checkpoint-1"]


def test_an_edit_within_one_trainer_file_needs_no_folder(trainer):
    explorer.edit(trainer / "optimizer.pt", "optimizer.pt", set={"eps": 1e-6})
    assert torch.load("optimizer.pt")["param_groups"][0]["eps"] == 1e-6
