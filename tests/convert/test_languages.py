"""What a conversion writes into files, and the code that it gives, is the same in every language."""

import json
import subprocess
import sys

import pytest
import torch
from torch import nn

from tests.support import save_run, train

# The language is fixed before the first message is made, so it takes a process of its own.
CONVERT = """
import json, sys
from explorer.core import messages
if sys.argv[1] == "other":
    messages._catalogue.gettext = lambda message: "§" + message
import explorer
there = explorer.export("../in.pth", "out.pdparams").plan
back = explorer.export("out.pdparams", "back.pth", set={"lr": 0.1}).plan
reasons = [row.reason for row in there.rows if row.reason]
print(json.dumps({"code": [there.code, back.code], "reasons": reasons}))
"""


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    """By language: what the conversion said, and the files that it wrote."""
    folder = tmp_path_factory.mktemp("languages")
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4), nn.LayerNorm([2, 2]))
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    save_run(folder / "in.pth", model, optimizer)
    outcomes = {}
    for language in ("english", "other"):
        (folder / language).mkdir()
        done = subprocess.run(
            [sys.executable, "-c", CONVERT, language],
            cwd=folder / language,
            check=True,
            stdout=subprocess.PIPE,
        )
        files = {path.name: path.read_bytes() for path in (folder / language).iterdir()}
        outcomes[language] = json.loads(done.stdout) | {"files": files}
    return outcomes


def test_reasons_are_translated(converted):
    assert any("§Paddle stores a LayerNorm flat" in reason for reason in converted["other"]["reasons"])


def test_what_is_noted_in_the_files_is_not_translated(converted):
    files = converted["other"]["files"]
    assert b"torch_layers" in files["out.pdparams"]
    assert b"state_matched_by" in files["out.pdopt"]
    assert files == converted["english"]["files"]


def test_code_is_not_translated(converted):
    assert converted["other"]["code"] == converted["english"]["code"]
