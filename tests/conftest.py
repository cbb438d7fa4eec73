import json
import os
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
# The program takes its language as it is imported.
os.environ["LANGUAGE"] = "en"

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not strict JSON")

        return json.loads(self.out, parse_constant=refuse)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ckpt(capsys):
    """Runs the command line in this process, and checks its exit status."""
    from explorer.cli.main import run

    def invoke(*arguments, status=0):
        capsys.readouterr()
        outcome = Outcome(run([str(argument) for argument in arguments]), *capsys.readouterr())
        assert outcome.status == status, outcome.out + outcome.err
        return outcome

    return invoke
