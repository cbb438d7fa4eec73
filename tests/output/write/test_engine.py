"""Whatever happens, there is no partial file under the target's name, and an old file stays whole."""

import errno
import fcntl
import os
import random
import resource
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import explorer
from explorer.formats.pytorch import writer
from tests.support import assert_same, files_here

COMMAND = [str(Path(sys.executable).with_name("ckpt")), "export", "in.pth", "-o", "out.pth", "--force"]


@pytest.fixture(autouse=True)
def source(in_scratch_folder):
    torch.save({f"w{n}": torch.full((1 << 20,), n) for n in range(4)}, "in.pth")
    Path("out.pth").write_bytes(b"old")


def assert_untouched():
    assert Path("out.pth").read_bytes() == b"old"
    assert files_here() == ["in.pth", "out.pth"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("out.pth", "--force"), ("no/out.pth", "does not exist"), (". --to torch --force", "is a folder")],
)
def test_an_output_without_a_free_place_is_refused(arguments, cause, ckpt):
    assert cause in ckpt("export", "in.pth", "-o", *arguments.split(), status=2).err
    assert_untouched()


def test_force_replaces_the_source_itself(ckpt):
    expected = torch.load("in.pth")
    ckpt("export", "in.pth", "-o", "in.pth", "--force")
    assert_same(torch.load("in.pth"), expected)


def test_a_file_that_appears_meanwhile_is_not_replaced():
    class Racing(explorer.Progress):
        def advance(self, count):
            Path("new.pth").write_bytes(b"theirs")

    with pytest.raises(explorer.Refused, match="exists already"):
        explorer.export("in.pth", "new.pth", progress=Racing())
    assert Path("new.pth").read_bytes() == b"theirs"


def test_cancel_midway_leaves_nothing():
    class Impatient(explorer.Progress):
        def check(self):
            if self.fraction > 0.5:
                self.cancel()
            super().check()

    with pytest.raises(explorer.Cancelled):
        explorer.export("in.pth", "out.pth", force=True, progress=Impatient())
    assert_untouched()


def test_a_write_that_fails_midway_leaves_nothing():
    limited = subprocess.run(
        COMMAND,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20,) * 2),
    )
    assert limited.returncode == 2
    assert "Could not write" in limited.stderr
    assert_untouched()


def test_a_full_disk_found_while_syncing_is_named(monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("explorer.output.write.sink._sync_data", full)
    with pytest.raises(explorer.WriteFailed, match="disk is full"):
        explorer.export("in.pth", "out.pth", force=True)
    assert_untouched()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_kill_leaves_the_old_file_or_the_whole_new_one(how):
    rng, expected = random.Random(0), torch.load("in.pth")
    for _ in range(6):
        Path("out.pth").write_bytes(b"old")
        known = set(files_here())
        with subprocess.Popen(COMMAND, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
            while child.poll() is None and not set(files_here()) - known:
                time.sleep(0.001)
            time.sleep(rng.random() * 0.03)
            child.send_signal(how)
        if Path("out.pth").read_bytes() != b"old":
            assert_same(torch.load("out.pth"), expected)
    explorer.export("in.pth", "next.pth")
    assert files_here() == ["in.pth", "next.pth", "out.pth"]


def test_an_export_leaves_the_temporary_file_of_a_running_one_alone():
    class Nested(explorer.Progress):
        def advance(self, count):
            if not Path("inner.pth").exists():
                explorer.export("in.pth", "inner.pth")

    explorer.export("in.pth", "outer.pth", progress=Nested())
    assert files_here() == ["in.pth", "inner.pth", "out.pth", "outer.pth"]


@pytest.mark.parametrize(
    ("spoil", "verify", "cause"),
    [
        (lambda root: {"w0": root["w0"]}, False, "differs from the plan"),
        (lambda root: {**root, "w1": root["w2"]}, True, "values of w1 differ"),
    ],
)
def test_a_wrong_output_never_takes_its_name(spoil, verify, cause, monkeypatch):
    def write_spoiled(file, write):
        write_torch(replace(file, root=spoil(file.root)), write)

    write_torch = writer.write_torch
    monkeypatch.setattr(writer, "write_torch", write_spoiled)
    with pytest.raises(explorer.WriteFailed, match=cause):
        explorer.export("in.pth", "out.pth", force=True, verify=verify)
    assert_untouched()


@pytest.mark.parametrize(
    ("python", "cause"), [("nowhere/python", "Cannot run"), ("false", "could not load it")]
)
def test_verify_with_a_python_that_cannot_load_it_writes_nothing(python, cause):
    with pytest.raises(explorer.WriteFailed, match=cause):
        explorer.export("in.pth", "out.pth", force=True, python=python)
    assert_untouched()


def test_leave_to_replace_one_file_does_not_cover_another():
    torch.save({name: torch.ones(100) for name in "ab"}, "in.pth")
    explorer.export("in.pth", "m.safetensors", max_shard_size=500)
    Path("m.safetensors").touch()
    with pytest.raises(explorer.Refused, match="00001-of-00002"):
        explorer.export("in.pth", "m.safetensors", max_shard_size=500, force=[Path("m.safetensors")])
    assert Path("m.safetensors").exists()


def test_no_file_is_locked_that_is_read_or_written(monkeypatch):
    """On an SMB share, a lock bars every other descriptor of its file."""
    locked = []
    monkeypatch.setattr(fcntl, "flock", lambda file, how: locked.append(os.dup(file.fileno())))
    explorer.export("in.pth", "new.pth")
    assert [os.fstat(descriptor).st_size for descriptor in locked] == [0]
    os.close(locked[0])


def test_a_work_folder_that_is_swept_before_it_is_locked_is_made_again(monkeypatch):
    def sweep_first(file, how):
        monkeypatch.setattr(fcntl, "flock", flock)
        explorer.export("in.pth", "inner.pth")
        flock(file, how)

    flock = fcntl.flock
    monkeypatch.setattr(fcntl, "flock", sweep_first)
    explorer.export("in.pth", "outer.pth")
    assert files_here() == ["in.pth", "inner.pth", "out.pth", "outer.pth"]


def test_a_source_that_training_saves_again_meanwhile_is_not_replaced():
    class Training(explorer.Progress):
        def advance(self, count):
            Path("newer").write_bytes(b"newer")
            Path("newer").replace("in.pth")

    with pytest.raises(explorer.Refused, match="has changed since it was opened"):
        explorer.export("in.pth", "in.pth", force=True, progress=Training())
    assert Path("in.pth").read_bytes() == b"newer"


@pytest.mark.parametrize(
    "command",
    [
        "export in.pth -o nodir.pth/",
        "export in.pth -o new.pth --save-recipe nodir/",
        "edit in.pth -o nodir/ --set epoch=2",
        "diff in.pth in.pth --html nodir/",
    ],
)
def test_a_name_that_ends_in_a_slash_never_becomes_a_file(command, ckpt):
    torch.save({"w": torch.ones(1), "epoch": 1}, "in.pth")
    assert "names a folder" in ckpt(*command.split(), status=2).err
    assert_untouched()
