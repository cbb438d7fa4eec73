"""The pickles that we write."""

import os
import subprocess
import sys
from pathlib import Path

import torch


def test_a_set_is_written_as_the_same_bytes_in_every_process():
    saved = {"names": {*"abcdefgh", None, 1, ("i", 2), ("j", 2)}, "frozen": frozenset("klmnop")}
    torch.save(saved, "in.pt")
    code = "import sys, explorer; explorer.export('in.pt', sys.argv[1])"
    for seed in "12":
        subprocess.run(
            [sys.executable, "-c", code, f"{seed}.pt"], env=os.environ | {"PYTHONHASHSEED": seed}, check=True
        )
    assert Path("1.pt").read_bytes() == Path("2.pt").read_bytes()
    assert torch.load("1.pt", weights_only=False) == saved
