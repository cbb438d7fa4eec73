"""Which checkpoint each trainer would take."""

import os
import shutil
from pathlib import Path

import pytest
import torch

import explorer
from tests.analysis.health.checking import adam_run
from tests.analysis.runs import accelerate_run, trainer_run, write_trainer_state
from tests.formats.folders.deepspeed.saves import small_run
from tests.formats.folders.distributed.saving import Run

TRACKER = Path("run/latest_checkpointed_iteration.txt")
MARKS = {
    "mmengine": {"meta": {}, "message_hub": {}},
    "detectron2": {"trainer": {}},
    "Lightning": {"pytorch-lightning_version": "2"},
}


def chosen():
    found = explorer.history("run")
    return found.latest, found.latest_sound


def warned():
    return " ".join(explorer.history("run").warnings)


def save_files(trainer, *names):
    for step, name in enumerate(names, 1):
        Path("run", name).parent.mkdir(parents=True, exist_ok=True)
        torch.save(adam_run() | MARKS.get(trainer, {}) | {"step": step}, f"run/{name}")


def test_a_sound_run_has_a_rule_and_no_warning():
    trainer_run(9, 10)
    found = explorer.history("run")
    assert (found.latest, found.warnings) == ("checkpoint-10", [])
    assert found.rule.startswith("The Trainer")


@pytest.mark.parametrize("left", [[], ["model.safetensors"], ["rng_state.pth"]])
def test_the_trainer_takes_a_half_written_save(left):
    for path in trainer_run(2, 4).iterdir():
        if path.name not in left:
            path.unlink()
    assert chosen() == ("checkpoint-4", "checkpoint-2")
    assert "and fail" in warned()


def test_the_trainer_takes_a_save_without_its_optimizer():
    last = trainer_run(2, 4)
    (last / "optimizer.pt").unlink()
    (last / "scheduler.pt").unlink()
    assert chosen() == ("checkpoint-4", "checkpoint-2")
    assert "no optimizer state" in warned()


def test_the_trainer_passes_over_a_temporary_folder():
    trainer_run(2, 4).rename("run/tmp-checkpoint-4")
    assert chosen() == ("checkpoint-2", "checkpoint-2")


def test_accelerate_takes_its_highest_folder_though_it_is_empty():
    accelerate_run(2, 4)
    Path("run/checkpoints/checkpoint_10").mkdir()
    assert chosen() == ("checkpoints/checkpoint_10", "checkpoints/checkpoint_1")


@pytest.fixture
def latest():
    for steps in (1, 2):
        small_run(ranks=1, steps=steps)
    return Path("run/latest")


@pytest.mark.parametrize("spelling", ["{}", "{}\n", " {}\r\n\r\n"])
def test_deepspeed_takes_what_latest_names_though_it_is_older(latest, spelling):
    latest.write_bytes(spelling.format("global_step1").encode())
    assert chosen() == ("global_step1", "global_step2")
    assert "not the latest" in warned()


@pytest.mark.parametrize(
    ("content", "taken", "warning"),
    [
        (b"global_step9", "global_step9", "not there"),
        ("global_step2".encode("utf-8-sig"), "global_step2", "byte order mark"),
        ("global_step2".encode("utf-16"), "global_step2", "byte order mark"),
        (b"", None, "empty"),
        (bytes(12), None, "not one line"),
        (b"global_step1\nglobal_step2", None, "not one line"),
        (b"../other/global_step2", None, "outside"),
        (None, None, "no file latest"),
    ],
)
def test_a_latest_that_deepspeed_cannot_follow_is_warned_of(latest, content, taken, warning):
    latest.unlink()
    if content is not None:
        latest.write_bytes(content)
    assert chosen() == (taken, "global_step2")
    assert warning in warned()


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_torchtitan_passes_over_a_save_without_its_index():
    for step in (9, 10, 11):
        Run().save_distributed(f"run/step-{step}")
    Path("run/step-11/.metadata").unlink()
    assert chosen() == ("step-10", "step-10")
    assert explorer.history("run").rule.startswith("torchtitan")


@pytest.mark.parametrize(
    ("text", "taken"), [("1", "global_step_1"), ("2\r\n", "global_step_2"), ("two", None)]
)
def test_verl_takes_the_step_in_its_tracker(text, taken):
    for step in (1, 2):
        Path(f"run/global_step_{step}").mkdir(parents=True)
        Run(step).save_as_verl(f"run/global_step_{step}/actor", 2)
    TRACKER.write_bytes(text.encode())
    assert chosen() == (taken, "global_step_2")


def test_megatron_takes_the_iteration_in_its_tracker():
    save_files(None, *(f"iter_{step:07}/mp_rank_00/model_optim_rng.pt" for step in (1, 2)))
    TRACKER.write_text("1")
    assert chosen()[0].startswith("iter_0000001")


@pytest.mark.parametrize("trainer", ["mmengine", "detectron2"])
def test_last_checkpoint_is_followed_in_the_name_of_the_files_trainer(trainer):
    save_files(trainer, "epoch_1.pth", "epoch_2.pth")
    Path("run/last_checkpoint").write_text(str(Path("run/epoch_1.pth").absolute()))
    assert chosen() == ("epoch_1.pth", "epoch_2.pth")
    assert explorer.history("run").rule.startswith(trainer)


def test_a_last_checkpoint_that_was_left_behind_by_a_move_is_warned_of():
    save_files("mmengine", "epoch_1.pth")
    Path("run/last_checkpoint").write_text("/elsewhere/epoch_1.pth")
    assert "not in this folder" in warned()


def test_lightning_takes_the_last_ckpt_that_was_modified_last():
    save_files("Lightning", "step=1.ckpt", "step=2.ckpt")
    for name in ("last-v1.ckpt", "last.ckpt"):
        shutil.copy("run/step=2.ckpt", f"run/{name}")
    os.utime("run/last-v1.ckpt", (1, 1))
    assert chosen() == ("last.ckpt", "last.ckpt")


def test_a_last_ckpt_that_is_a_link_stands_for_its_file():
    save_files("Lightning", "step=1.ckpt", "step=2.ckpt")
    Path("run/last.ckpt").symlink_to("step=1.ckpt")
    assert chosen() == ("step=1.ckpt", "step=2.ckpt")


def test_speechbrain_goes_by_the_saved_time_and_not_by_the_name():
    for name, time in (("CKPT+2024-01-02+10-00-00+00", 2.0), ("CKPT+2024-01-03+10-00-00+00", 1.0)):
        Path("run", name).mkdir(parents=True)
        Path("run", name, "CKPT.yaml").write_text(f"WER: 0.5\nend-of-epoch: true\nunixtime: {time}\n")
        for key, value in adam_run().items():
            torch.save(value, f"run/{name}/{key}.ckpt")
    found = explorer.history("run")
    assert found.latest == "CKPT+2024-01-02+10-00-00+00"
    assert [(one["step"], one["metrics"]) for one in found.checkpoints] == [(None, {"WER": 0.5})] * 2


@pytest.mark.frameworks
@pytest.mark.filterwarnings("ignore")
def test_the_choice_is_that_of_the_real_libraries():
    from mmengine.runner import find_latest_checkpoint
    from transformers.trainer_utils import get_last_checkpoint

    trainer_run(2, 10)
    for name in ("checkpoint-11", "checkpoint-12-old", "tmp-checkpoint-13"):
        Path("run", name).mkdir()
    assert chosen()[0] == Path(get_last_checkpoint("run")).name

    shutil.rmtree("run")
    save_files("mmengine", "epoch_1.pth", "epoch_2.pth")
    Path("run/last_checkpoint").write_bytes(b"run/epoch_1.pth\r\n")
    assert chosen()[0] == Path(find_latest_checkpoint("run")).name


def test_the_table_spends_no_column_on_what_the_step_and_the_rate_say(ckpt):
    write_trainer_state(
        trainer_run(2), 2, [{"step": 2, "total_flos": 1e9, "learning_rate": 0.1, "loss": 0.5}]
    )
    assert ckpt("history", "run").out.splitlines()[0].split()[3:] == ["lr", "loss"]
