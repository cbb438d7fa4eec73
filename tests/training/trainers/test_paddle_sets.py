"""The sets of PaddleDetection, PaddleOCR and PaddleClas: several files with one prefix."""

from pathlib import Path

import numpy as np
import paddle
import pytest
import torch

import explorer
from tests.paddle_runs import clas_set, detection_set, ocr_set, trained
from tests.training.runs import names_in

SETS = {
    "PaddleDetection": (detection_set, {"epoch": 2, "step": 6}),
    "PaddleOCR": (ocr_set, {"epoch": 2, "step": 20}),
    "PaddleClas": (clas_set, {"epoch": 4}),
}
each_trainer = pytest.mark.parametrize("trainer", SETS)


def kinds(path):
    return {one["path"]: one["kind"] for one in explorer.info(path)["weights"]}


@each_trainer
@pytest.mark.parametrize("path", ["run/best_model", "run/best_model.pdparams", "run/best_model.pdopt", "run"])
def test_a_set_shows_its_trainer_and_counters_by_any_name(trainer, path):
    save, counters = SETS[trainer]
    save("run/best_model")
    assert explorer.info(path).items() >= (counters | {"layout": trainer}).items()


@each_trainer
def test_the_optimizer_is_named(trainer):
    SETS[trainer][0]("latest")
    assert names_in("latest.pdopt") == list(trained(0)[0].state_dict())


@pytest.mark.parametrize(("averaged", "raw"), [(".pdparams", ".pdema"), (".ema.pdparams", ".pdparams")])
def test_the_average_is_told_from_the_raw_weights(averaged, raw):
    clas_set("latest", averaged, raw)
    assert kinds("latest") == {f"latest{averaged}": "averaged", f"latest{raw}": "raw"}
    assert kinds(f"latest{raw}") == {"": "raw"}


@pytest.mark.parametrize("source", ["1", "1.pdparams", "1.pdema", "1.pdopt"])
def test_a_converted_optimizer_comes_with_the_raw_weights_and_the_average_beside_them(source):
    raw, average = detection_set("1")
    explorer.export(source, "out.pth")
    saved = torch.load("out.pth")
    assert np.array_equal(saved["model"]["fc2.weight"], raw["fc2.weight"].numpy().T)
    assert np.array_equal(saved["model_ema"]["fc2.weight"], average["fc2.weight"].numpy().T)
    assert len(saved["optimizer"]["state"]) == 6


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_weights_alone_are_those_of_the_named_file(dtype):
    _, average = detection_set("1", dtype=dtype)
    explorer.export("1.pdparams", "out.pth", weights_only=True)
    assert np.array_equal(
        torch.load("out.pth")["fc2.weight"].float(), average["fc2.weight"].astype("float32").numpy().T
    )


def test_a_conversion_keeps_the_epoch_and_the_metric():
    ocr_set("latest")
    explorer.export("latest", "out.pth")
    saved = torch.load("out.pth")
    assert (saved["epoch"], saved["best_acc"]) == (2, 0.75)


def test_history_has_a_row_for_each_set_with_its_metric():
    ocr_set("run/iter_epoch_1", 1, 0.5)
    ocr_set("run/latest", 2, 0.75)
    rows = explorer.history("run")["checkpoints"]
    assert [(row["step"], row["metrics"]) for row in rows] == [
        (1, {"best_acc": 0.5}),
        (2, {"best_acc": 0.75}),
    ]


def test_history_places_the_final_model_after_the_numbered_ones():
    for epoch, name in ((3, "model_final"), (1, "0"), (2, "1")):
        detection_set(f"run/{name}", epoch)
    assert [row["step"] for row in explorer.history("run")["checkpoints"]] == [0, 1, 2]


@pytest.mark.parametrize("source", ["run/1", "run/1.pdparams"])
def test_an_edit_into_a_folder_writes_the_whole_set_and_no_other(source):
    detection_set("run/0")
    detection_set("run/1")
    explorer.edit(source, "out/", set={"last_epoch": 1})
    assert sorted(path.name for path in Path("out").iterdir()) == ["1.pdema", "1.pdopt", "1.pdparams"]
    assert paddle.load("out/1.pdopt")["last_epoch"] == 1


@each_trainer
def test_a_new_peak_is_refused_with_the_key_of_the_config(trainer):
    SETS[trainer][0]("latest")
    with pytest.raises(explorer.WouldNotHold, match=r"-o \w+\.(base_lr|lr\.learning_rate)=0\.5"):
        explorer.edit("latest", "out", peak_lr=0.5)


@pytest.mark.parametrize(
    ("save", "prefix", "suffix"),
    [
        (ocr_set, "iter_epoch_2", ".states"),
        (clas_set, "latest", ".pdstates"),
        (detection_set, "1", ".pdparams"),
    ],
)
def test_check_names_the_file_that_a_set_lacks(ckpt, save, prefix, suffix):
    save(prefix)
    Path(prefix + suffix).unlink()
    assert f"{prefix}{suffix} is missing" in ckpt("check", prefix, status=1).out


@each_trainer
def test_check_says_that_a_whole_set_resumes(ckpt, trainer):
    SETS[trainer][0]("latest")
    assert "Will it resume? Yes." in ckpt("check", "latest").out


def test_check_doubts_a_set_that_has_lost_its_raw_weights(ckpt):
    detection_set("0")
    detection_set("1")
    Path("1.pdema").unlink()
    assert "Will it resume? Not known. 1.pdema is missing" in ckpt("check", "1.pdparams").out


def test_a_diff_of_two_files_compares_each_other_file_with_its_like(ckpt):
    detection_set("0", 1)
    detection_set("1", 2)
    printed = ckpt("diff", "0.pdparams", "1.pdparams", "--json", status=1).out
    assert "the .pdopt/last_epoch" in printed
    assert "the .pdema/fc1.weight" in printed
