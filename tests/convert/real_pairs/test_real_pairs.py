"""A model that is fitted to another library's code computes there what it did in its own."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import PROJECT

pytestmark = pytest.mark.frameworks


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    environment = os.environ | {"PYTHONPATH": str(PROJECT), "PPNLP_HOME": str(folder / "home")}
    command = [sys.executable, "-m", "tests.convert.real_pairs.trials"]
    subprocess.run(command, check=True, cwd=folder, env=environment)
    return json.loads((folder / "trials.json").read_text())


def test_both_models_give_the_same_outputs(trials):
    assert [one for one in trials if not one.get("error", 1) < 1e-4] == []


def test_only_the_order_of_rows_is_asked_about(trials):
    assert [one for one in trials if one["asked"] != one["unknown"]] == []
