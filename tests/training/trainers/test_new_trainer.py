"""A new trainer takes one module and one line in the list. These tests add one to a copy of the program."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import explorer
from tests.training.runs import parts

MODULE = '''"""A trainer that saves <step>.state.pt with <step>.weights.pt."""

from explorer.core.errors import WouldNotHold
from explorer.training.trainers.base import Trainer


class Toy(Trainer):
    name = "Toy"
    marks = frozenset({"toy_version"})
    step_keys = ("batches_seen",)
    run_subfolders = ("snapshots",)

    @staticmethod
    def companion_paths(path):
        if Toy.resumes_by_name(path):
            yield path.with_name(path.name.replace(".state.", ".weights."))

    @staticmethod
    def resumes_by_name(path):
        return path.name.endswith(".state.pt")

    def check_rates(self, change):
        raise WouldNotHold("Toy takes its rates from toy.ini.", f"factors = {change.factors}")
'''
LINE = '    "toy:Toy",\n'

PROBE = """
import json
from pathlib import Path

import explorer
from explorer.training.files.names import is_resumed_by_name, run_folder_of

state = Path("run/snapshots/7.state.pt")
try:
    explorer.edit(state, "out.pt", lr_mult={1: 2})
    refusal = None
except explorer.WouldNotHold as error:
    refusal = [error.reason, error.code]
print(json.dumps({
    "info": explorer.info(state),
    "refusal": refusal,
    "resumed_from": [path.name for path in state.parent.iterdir() if is_resumed_by_name(path)],
    "run_folder": run_folder_of(state).name,
}))
"""


@pytest.fixture(scope="module")
def with_toy(tmp_path_factory):
    """What the program with the toy trainer says of that trainer's checkpoint."""
    folder = tmp_path_factory.mktemp("toy")
    trainers = shutil.copytree(Path(explorer.__file__).parent, folder / "explorer") / "training" / "trainers"
    (trainers / "toy.py").write_text(MODULE)
    listed = trainers / "__init__.py"
    listed.write_text(listed.read_text("utf-8").replace("_TRAINERS = (\n", "_TRAINERS = (\n" + LINE), "utf-8")

    model, optimizer, _ = parts()
    snapshots = folder / "run" / "snapshots"
    snapshots.mkdir(parents=True)
    torch.save(model, snapshots / "7.weights.pt")
    torch.save({"toy_version": 1, "batches_seen": 7, "optimizer": optimizer}, snapshots / "7.state.pt")
    environment = {**os.environ, "PYTHONPATH": str(folder)}
    return json.loads(subprocess.check_output([sys.executable, "-c", PROBE], cwd=folder, env=environment))


def test_it_is_recognised_by_its_key(with_toy):
    assert with_toy["info"]["layout"] == "Toy"


def test_its_counter_is_read(with_toy):
    assert with_toy["info"]["step"] == 7


def test_its_companion_file_names_the_parameters(with_toy):
    assert with_toy["info"]["optimizers"][0]["groups"][1]["params"] == ["head.weight", "head.bias"]


def test_its_resume_rule_is_followed(with_toy):
    assert with_toy["resumed_from"] == ["7.state.pt"]


def test_its_run_folder_is_found(with_toy):
    assert with_toy["run_folder"] == "run"


def test_a_rate_that_it_overrules_is_refused_with_its_code(with_toy):
    assert with_toy["refusal"] == ["Toy takes its rates from toy.ini.", "factors = [1.0, 2.0]"]


def test_nothing_outside_the_trainers_package_imports_one_trainer():
    package = Path(explorer.__file__).parent
    one_trainer = re.compile(r"training\.trainers\.(?!configs|files|base\b)")
    outside = (path for path in package.rglob("*.py") if path.parent.name != "trainers")
    assert [path.name for path in outside if one_trainer.search(path.read_text("utf-8"))] == []
