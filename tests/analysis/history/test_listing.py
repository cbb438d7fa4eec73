"""Which files make up each checkpoint of a run."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import explorer
from explorer.core.resources import resource
from tests.analysis.runs import basicsr_run
from tests.support import CORPUS, Small, needs_corpus


@needs_corpus
def test_mmcv_mnist_has_a_history_of_three():
    found = explorer.history(CORPUS / "mmcv-mnist")
    assert ([entry["step"] for entry in found.checkpoints], found.latest) == ([1, 2, 5], "epoch_5.pth")


@pytest.fixture
def basicsr(ckpt):
    basicsr_run(500, 9000, 10000)
    return ckpt("history", ".", "--json").json


def test_steps_sort_as_numbers(basicsr):
    assert [entry["step"] for entry in basicsr["checkpoints"]] == [500, 9000, 10000]


def test_weights_pair_with_the_state_of_their_step(basicsr):
    assert [(entry["weights"], entry["lr"], entry["metrics"]) for entry in basicsr["checkpoints"]] == [
        ([f"models/net_g_{step}.pth"], 0.1, {"psnr": step / 100}) for step in (500, 9000, 10000)
    ]


def test_a_pair_goes_by_the_file_that_auto_resume_looks_for(basicsr):
    assert basicsr["latest"] == basicsr["latest_sound"] == "training_states/10000.state"


def test_the_table_marks_what_auto_resume_takes(basicsr, ckpt):
    assert "auto-resume" in ckpt("history", ".", "--drift").out


def test_a_link_to_a_checkpoint_is_not_listed_twice():
    torch.save(Small().state_dict(), "last.pth")
    Path("latest.pth").symlink_to("last.pth")
    assert [entry["file"] for entry in explorer.history(".").checkpoints] == ["last.pth"]


def test_a_trainer_folder_is_one_checkpoint():
    for step in (1000, 500):
        folder = Path(f"checkpoint-{step}")
        folder.mkdir()
        save_file(Small().state_dict(), folder / "model.safetensors")
        torch.save(torch.optim.SGD(Small().parameters()).state_dict(), folder / "optimizer.pt")
        state = {"global_step": step, "log_history": [{"loss": 1 / step}]}
        (folder / "trainer_state.json").write_text(json.dumps(state))
    assert [(entry["file"], entry["metrics"]) for entry in explorer.history(".").checkpoints] == [
        ("checkpoint-500", {"loss": 0.002}),
        ("checkpoint-1000", {"loss": 0.001}),
    ]


def test_a_paddle_pair_is_one_checkpoint():
    states = {entry["file"]: entry["state"] for entry in explorer.history(resource("samples")).checkpoints}
    assert states == {
        "epoch_1.pth": "epoch_1.pth",
        "epoch_2.pth": "epoch_2.pth",
        "epoch_2.pdparams": "epoch_2.pdopt",
    }


def test_a_folder_without_checkpoints_says_so(ckpt):
    assert "holds no checkpoints" in ckpt("history", ".", status=2).err


def test_a_folder_that_is_not_there_cannot_be_listed(ckpt):
    assert "Cannot list" in ckpt("history", "nowhere", status=2).err


@pytest.fixture
def with_shards(ckpt):
    torch.save({name: torch.ones(100) for name in "abc"}, "step_5.pth")
    ckpt("export", "step_5.pth", "-o", "step_20.safetensors", "--max-shard-size", "500")
    return ckpt("history", ".", "--json").json["checkpoints"]


def test_shards_are_listed_once_by_their_index(with_shards):
    assert [(one["file"], one["step"]) for one in with_shards] == [
        ("step_5.pth", 5),
        ("step_20.safetensors.index.json", 20),
    ]


def test_the_size_of_an_index_counts_its_shards(with_shards):
    assert with_shards[1]["size"] > 1200
