"""A command's work and status do not depend on who reads what it prints."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

CKPT = str(Path(sys.executable).with_name("ckpt"))
EDIT = "edit a.pth -o new.pth --set epoch=2"


@pytest.fixture(autouse=True)
def sources(in_scratch_folder):
    torch.save({"w": torch.ones(2), "epoch": 1}, "a.pth")
    torch.save({"w": torch.full((2,), torch.nan), "epoch": 1}, "nan.pth")


def in_shell(command, **streams):
    unbuffered = {**os.environ, "PYTHONUNBUFFERED": "1"}
    return subprocess.run(
        ["sh", "-c", f'"$0" {command}', CKPT], stderr=subprocess.PIPE, text=True, env=unbuffered, **streams
    )


def into_closed_pipe(command):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        return in_shell(command, stdout=pipe)


def test_an_edit_is_written_though_its_reader_has_left():
    assert into_closed_pipe(EDIT).returncode == 0
    assert torch.load("new.pth")["epoch"] == 2


@pytest.mark.parametrize(
    ("command", "status"),
    [("check nan.pth", 1), ("diff a.pth nan.pth", 1), ("info a.pth --json", 0), ("-h", 0)],
)
def test_a_closed_pipe_leaves_the_status_as_it_is(command, status):
    done = into_closed_pipe(command)
    assert (done.returncode, done.stderr) == (status, "")


def test_an_edit_is_written_with_every_stream_closed():
    assert in_shell(f"{EDIT} <&- >&- 2>&-").returncode == 0
    assert torch.load("new.pth")["epoch"] == 2


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
class TestFullStreams:
    def test_a_result_that_could_not_be_printed_is_an_error(self):
        done = in_shell("info a.pth --json >/dev/full")
        assert done.returncode == 2
        assert done.stderr.startswith("Error: The result could not be printed: No space left")

    def test_an_error_that_could_not_be_printed_keeps_its_status(self):
        assert in_shell("info missing.pth 2>/dev/full").returncode == 2
