"""Which checkpoints of a run an average takes."""

import shutil
from pathlib import Path

import pytest
import torch

import explorer
from tests import paddle_runs
from tests.hugging_face import language_model
from tests.output.runs import trainer_folder


def save(name, epoch, **more):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    torch.save({"model": {"fc.weight": torch.full((2, 2), float(epoch))}, "epoch": epoch, **more}, name)


@pytest.fixture
def run():
    for epoch in (8, 9, 10):
        save(f"run/epoch_{epoch}.pth", epoch)


def planned(source="run", **options):
    return explorer.average(source, "out.pth", dry_run=True, **options).plan


def taken(source="run", **options):
    return [one.path.name for one in planned(source, **options).averaged]


def test_the_last_checkpoints_go_by_step_and_are_named(ckpt, run):
    said = ckpt("average", "run", "-o", "out.pth", "--last", "2", "--weights", "1,3").out
    assert torch.load("out.pth")["fc.weight"][0, 0] == 9.75
    assert "epoch_9.pth" in said


def test_the_last_of_named_files_go_by_step_however_the_shell_sorted_them(run):
    assert taken(sorted(Path("run").iterdir()), last=2) == ["epoch_9.pth", "epoch_10.pth"]


def test_no_step_counts_twice(run):
    shutil.copy("run/epoch_10.pth", "run/last.pth")
    shutil.copy("run/epoch_9.pth", "run/best_epoch_9.pth")
    Path("run/latest.pth").symlink_to("epoch_10.pth")
    assert taken() == ["epoch_8.pth", "epoch_9.pth", "epoch_10.pth"]
    assert "best_epoch_9.pth, last.pth" in planned().notes[-1]


def test_a_last_that_is_a_further_step_is_taken(run):
    save("run/last.pth", 11)
    assert taken(last=2) == ["epoch_10.pth", "last.pth"]


def test_an_earlier_average_in_the_folder_is_not_taken(run):
    for name in ("run/mean.pth", "run/mean_20.pth"):
        explorer.average("run", name)
    assert taken() == ["epoch_8.pth", "epoch_9.pth", "epoch_10.pth"]


def test_an_unfinished_save_is_left_out_with_a_warning(run):
    Path("run/epoch_11.pth").write_bytes(Path("run/epoch_10.pth").read_bytes()[:-300])
    assert taken(last=2) == ["epoch_9.pth", "epoch_10.pth"]
    assert "epoch_11.pth is left out" in planned().warnings[0]


@pytest.mark.parametrize("name", ["run/ema_{}.pth", "run/again/epoch_{}.pth"])
def test_two_series_in_one_folder_are_not_mixed(run, name):
    for epoch in (9, 10):
        save(name.format(epoch), epoch)
    with pytest.raises(explorer.Refused, match="more than one series"):
        taken()


def test_metrics_in_the_names_do_not_split_a_run():
    names = ["epoch=0-loss=0.5.ckpt", "epoch=1-loss=-0.25.ckpt", "epoch=2-loss=3.ckpt"]
    for epoch, name in enumerate(names):
        save(f"run/{name}", epoch)
    assert taken() == names


def test_a_folder_without_steps_has_no_last_unless_its_files_are_named_in_order():
    Path("run").mkdir()
    for name in ("red", "green", "blue"):
        torch.save({"fc.weight": torch.ones(2, 2)}, f"run/{name}.pth")
    assert taken() == ["blue.pth", "green.pth", "red.pth"]
    with pytest.raises(explorer.Refused, match="shows no step"):
        taken(last=2)
    assert taken(["run/red.pth", "run/green.pth", "run/blue.pth"], last=2) == ["green.pth", "blue.pth"]


@pytest.mark.parametrize(("last", "cause"), [(4, "only 3"), (0, "above 0"), ("x", "above 0")])
def test_an_impossible_last_is_refused(run, last, cause):
    with pytest.raises(explorer.Refused, match=cause):
        taken(last=last)


def test_one_checkpoint_is_no_average(run):
    with pytest.raises(explorer.Refused, match="at least two"):
        taken("run/epoch_8.pth")


def test_a_trainers_folders_are_checkpoints():
    Path("run").mkdir()
    for step in (500, 1000, 1500):
        trainer_folder(f"run/checkpoint-{step}", step)
    assert taken(last=2) == ["checkpoint-1000", "checkpoint-1500"]


def test_a_paddle_set_with_an_ema_file_asks_which_weights_are_meant():
    Path("run").mkdir()
    for epoch in (1, 2):
        paddle_runs.detection_set(f"run/{epoch}", epoch)
    with pytest.raises(explorer.ChoiceNeeded, match=r"1\.pdema"):
        taken()
    explorer.average("run", "run.pdparams", pick="1.pdema")
    explorer.average(["run/1.pdema", "run/2.pdema"], "named.pdparams")
    assert explorer.diff("run.pdparams", "named.pdparams")["same"]


def test_finished_runs_in_a_soup_give_their_final_models():
    for name in ("a", "b"):
        language_model(name)
        for step in (1, 2):
            language_model(f"{name}/checkpoint-{step}")
    assert taken(["a", "b"]) == ["a", "b"]
    assert taken("a") == ["checkpoint-1", "checkpoint-2"]
