"""Pickles that could run a command are flagged, and nothing is run."""

import io
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.formats.makers import (
    torch_bytes,
    write_zip,
)


class Command:
    def __reduce__(self):
        return os.system, ("touch ran",)


class InsideStorage:
    def __reduce__(self):
        buffer = io.BytesIO()
        torch.save(Command(), buffer, _use_new_zipfile_serialization=False)
        return torch.storage._load_from_bytes, (buffer.getvalue(),)


@pytest.fixture(params=["zip", "legacy", "paddle", "nested", "bundle"])
def kind(request):
    return request.param


@pytest.fixture
def trap(kind):
    """A pickle that would run a command. Every test that uses it also checks that nothing ran."""
    Path("run").mkdir()
    path = Path("run/epoch_1.pdparams" if kind == "paddle" else "run/epoch_1.pth")
    saved = {"w": torch.ones(2), "epoch": 1, "trap": InsideStorage() if kind == "nested" else Command()}
    if kind == "paddle":
        path.write_bytes(pickle.dumps(saved | {"w": np.ones(2)}))
    elif kind == "nested":
        path.write_bytes(pickle.dumps(saved))
    elif kind == "bundle":
        write_zip(path, {"inner.pth": torch_bytes(saved)})
    else:
        torch.save(saved, path, _use_new_zipfile_serialization=kind != "legacy")
    yield path
    assert not Path("ran").exists()


@pytest.mark.parametrize("command", ["check", "info"])
def test_a_pickle_that_would_run_a_command_opens_and_is_flagged(command, trap, ckpt):
    assert "system, which could run commands" in ckpt(command, trap).out


def test_a_diff_warns_of_a_command(trap, ckpt):
    assert "could run commands" in ckpt("diff", trap, trap, "--html", "report.html").out


def test_a_history_warns_of_a_command(trap, ckpt):
    assert "could run commands" in ckpt("history", "run", "--drift").out


@pytest.mark.parametrize("kind", ["zip", "legacy", "paddle"])
def test_an_edit_warns_of_a_command(trap, ckpt):
    assert "could run commands" in ckpt("edit", trap, "-o", f"edited{trap.suffix}", "--set", "epoch=2").out


def test_an_export_warns_of_a_command(trap, kind, ckpt):
    verify = ["--verify"] if kind in ("paddle", "nested") else []
    assert "could run commands" in ckpt("export", trap, "-o", f"out{trap.suffix}", *verify).out


def test_clean_weights_leave_a_command_behind(trap, ckpt):
    assert "could run commands" not in ckpt("export", trap, "-o", f"clean{trap.suffix}", "--weights-only").out
