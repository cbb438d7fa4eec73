"""Which folders are runs, which are checkpoints, and what their rows say."""

import os
import pickle
import shutil
from pathlib import Path

import pytest

import explorer
from explorer.analysis.history import saved as rows
from explorer.analysis.history.files import is_run
from tests.analysis.runs import accelerate_run, trainer_run, write_trainer_state
from tests.formats.folders.deepspeed.saves import optimizer_file, small_run
from tests.layouts import LAYOUTS, saved
from tests.support import RUNS, needs_runs


def column(key, folder="run"):
    return [entry[key] for entry in explorer.history(folder).checkpoints]


def paddle_pair(folder, stem):
    Path(folder).mkdir(parents=True)
    for path in saved("paddle").glob("[mo]*.pd*"):
        path.rename(Path(folder, stem + path.suffix))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_folder_of_any_layout_is_one_row(layout):
    for step in (10, 9):
        saved(layout, f"run/step_{step}")
    assert column("file") == ["step_9", "step_10"]
    assert (is_run(Path("run")), is_run(Path("run/step_9"))) == (True, False)


def test_a_run_with_its_final_model_is_a_run():
    shutil.copy(trainer_run(2) / "model.safetensors", "run")
    assert is_run(Path("run"))


def test_a_run_may_be_named_like_a_save():
    shutil.copy(trainer_run(2, 4) / "model.safetensors", "run")
    assert is_run(Path("run").rename("lora_steps1000"))


def test_the_first_save_in_a_subfolder_keeps_the_step_in_its_name():
    paddle_pair("run/weights", "model_100")
    assert column("step") == [100]


def test_accelerates_iteration_is_the_optimizers_count():
    accelerate_run(2, 5)
    assert column("iteration") == [2, 5]


def test_a_deepspeed_run_is_a_run_from_its_first_save():
    small_run(ranks=1)
    assert is_run(Path("run"))


def test_deepspeeds_tags_may_have_any_names():
    for steps, tag in ((1, "warm"), (2, "best")):
        small_run("runs/a", ranks=1, steps=steps).rename(f"runs/a/{tag}")
    assert column("file", "runs") == ["a/warm", "a/best"]


def test_each_groups_rate_is_given():
    trainer_run(1, 3)
    assert column("lrs") == [[0.05, 0.1], [0.025, 0.05]]


def test_a_loss_is_shown_before_other_numbers(ckpt):
    write_trainer_state(trainer_run(1), 1, [{"step": 1, "grad_norm": 2.5, "loss": 0.5}])
    assert ckpt("history", "run").out.split()[4:6] == ["loss", "grad_norm"]


def test_a_paddle_set_is_one_row_with_its_metrics():
    paddle_pair("run", "latest")
    Path("run/latest.states").write_bytes(pickle.dumps({"best_model_dict": {"acc": 0.5}, "epoch": 3}, 2))
    assert column("metrics") == [{"best_acc": 0.5}]


@pytest.fixture
def many_ranks():
    first = small_run(stage=3, ranks=17)
    shutil.copytree(first, "run/global_step3")
    Path("run/latest").write_text("global_step3")
    return first


def test_a_save_of_many_ranks_is_listed_without_opening_them_all(many_ranks, monkeypatch):
    monkeypatch.delattr(rows, "open_checkpoint")
    assert column("lrs") == [pytest.approx([0.08, 0.16])] * 2


@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, 900)])
def test_harm_to_one_of_many_ranks_shows_in_an_older_row(many_ranks, harm):
    harm(many_ranks / optimizer_file(16))
    assert optimizer_file(16) in column("problem")[0]


@needs_runs
@pytest.mark.parametrize("run", ["deepspeed/z3_bf16_w3", "hf_trainer/zero3_no_gather", "fsdp/accelerate"])
def test_a_real_run_has_rates_and_drift_in_each_row(run):
    found = explorer.history(RUNS / run, drift=True)
    saves = [one for one in found.checkpoints if not one["file"].startswith("truth")]
    assert [bool(one["lrs"] and one["drift"]) for one in saves] == [True, True]
    assert found.latest == found.latest_sound == saves[-1]["file"]
