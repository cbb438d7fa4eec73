"""The real PaddleNLP, PaddleDetection and PaddleOCR resume what was edited, and obey what is advised."""

import json
import os
import re
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

import explorer
from explorer.edits.renaming import Rename
from tests.paddle_runs import saved_with
from tests.training.runs import names_in

pytestmark = pytest.mark.frameworks

NLP = {"library": "paddlenlp"}
# How each run is made, the checkpoint that it saves early on, and the argument that gives its rate.
RUNS = {
    "plain": (NLP, "checkpoint-2", "learning_rate"),
    "unified": (NLP | {"unified_checkpoint": True}, "checkpoint-2", "learning_rate"),
    "lora": (NLP | {"lora": True}, "checkpoint-2", "learning_rate"),
    "unified-lora": (NLP | {"lora": True, "unified_checkpoint": True}, "checkpoint-2", "learning_rate"),
    "detection": ({"library": "detection"}, "0", "base_lr"),
    "ocr": ({"library": "ocr"}, "iter_epoch_1", "learning_rate"),
}
each_run = pytest.mark.parametrize("run", RUNS)


def train(jobs):
    Path("jobs.json").write_text(json.dumps(jobs))
    script = Path(__file__).with_name("paddle_libraries.py")
    home = {"PPNLP_HOME": str(Path("home").absolute())}
    subprocess.run([sys.executable, script, "jobs.json"], check=True, env=os.environ | home)


def resumes_of(run):
    """The same run resumed as it is, after edits that cancel out, after a reset, and at half the rate."""
    job, name, rate_argument = RUNS[run]
    source = f"{run}/{name}"

    def resumed(label, **more):
        path = (
            source if label == "same" else f"{run}-{label}-in" + ("" if "checkpoint" in name else f"/{name}")
        )
        return job | {"out": f"{run}-{label}", "resume": path} | more

    first = names_in(source)[0].partition(".")[0]
    saved_with(source, f"{run}-away", Rename(((first, "away"),)))
    away = f"{run}-away" + ("" if "checkpoint" in name else f"/{name}")
    saved_with(away, f"{run}-back-in", Rename((("away", first),)))
    explorer.edit(source, f"{run}-reset-in", reset_momentum="*")
    half = explorer.info(source)["optimizers"][0]["groups"][0]["lr"] / 2
    with pytest.raises(explorer.WouldNotHold) as refusal:
        explorer.edit(source, "unwritten", lr_now=half)
    target, value = re.search(r"--set (\S+)=(\S+)", refusal.value.reason).groups()
    explorer.edit(source, f"{run}-half-in", set={target: value})
    advised = float(refusal.value.code.split()[-1].rstrip("."))
    rate = advised if job["library"] == "paddlenlp" else advised * {"detection": 0.1, "ocr": 0.01}[run]
    return [resumed("same"), resumed("back"), resumed("reset"), resumed("half", **{rate_argument: rate})]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("paddle")):
        train([job | {"out": run} for run, (job, _, _) in RUNS.items()])
        train([job for run in RUNS for job in resumes_of(run)])
        return Path.cwd()


def rates(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def weights(folder, name):
    with np.load(folder / f"{name}.npz") as arrays:
        return np.concatenate([array.ravel() for array in arrays.values()])


@each_run
def test_check_says_that_it_resumes(folder, ckpt, run):
    assert "Will it resume? Yes." in ckpt("check", folder / run / RUNS[run][1]).out


@each_run
def test_every_parameter_is_named(folder, run):
    assert None not in names_in(folder / run / RUNS[run][1])


@each_run
def test_rewritten_files_resume_as_the_saved_ones_do(folder, run):
    assert np.array_equal(weights(folder, f"{run}-back"), weights(folder, f"{run}-same"))


@each_run
def test_a_reset_changes_the_steps_and_keeps_their_rates(folder, run):
    assert not np.array_equal(weights(folder, f"{run}-reset"), weights(folder, f"{run}-same"))
    assert rates(folder, f"{run}-reset") == rates(folder, f"{run}-same")


@each_run
def test_the_advice_for_a_new_rate_gives_it_at_every_step(folder, run):
    assert rates(folder, f"{run}-half") == pytest.approx([rate / 2 for rate in rates(folder, f"{run}-same")])
