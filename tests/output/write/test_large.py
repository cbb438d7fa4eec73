"""Gigabytes, a million tensors, 200 kills and a full disk. Run them with: pytest -m large"""

import filecmp
import json
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import paddle
import pytest
import torch
from safetensors import safe_open

import explorer
from tests.output.runs import contents, weights
from tests.support import files_here

pytestmark = pytest.mark.large

CKPT = str(Path(sys.executable).with_name("ckpt"))
CAP = 512 << 20


@pytest.fixture(autouse=True)
def emptied_afterwards(in_scratch_folder, tmp_path):
    yield
    shutil.rmtree(tmp_path)


def capped(*arguments, status=0):
    """Runs ckpt with 512 MiB of address space, which is stricter than a cap on the memory in use."""
    started = time.monotonic()
    done = subprocess.run(
        [CKPT, *arguments],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)),
    )
    assert done.returncode == status, done.stderr
    print(f"ckpt {' '.join(arguments)}: {time.monotonic() - started:.1f} s")
    return done.stdout


def on_disk(name, count, last=0.0):
    """Float32 values that repeat with a prime period, mapped so that the test itself needs little memory."""
    values = np.memmap(name, np.float32, "w+", shape=count)
    period = np.random.default_rng(0).standard_normal(1_000_003, np.float32)
    for start in range(0, count, len(period)):
        values[start : start + len(period)] = period[: count - start]
    values[-1] = last
    Path(name).unlink()
    return values


def same(loaded, saved):
    blocks = zip(loaded.reshape(-1).split(1 << 24), saved.reshape(-1).split(1 << 24), strict=True)
    return loaded.shape == saved.shape and all(torch.equal(a, b.to(a.dtype)) for a, b in blocks)


def test_10_gb_with_a_tensor_past_4_gib_lists_diffs_and_exports_in_512_mib():
    model = {"embed.weight": torch.from_numpy(on_disk("a", 1_100_000_000)).view(-1, 1000)}
    rest = on_disk("b", 1_400_000_000).reshape(14, 10_000, 10_000)
    model |= {f"layers.{n}.weight": torch.from_numpy(layer) for n, layer in enumerate(rest)}
    torch.save({"model": model, "epoch": 1}, "a.pt")
    assert Path("a.pt").stat().st_size > 10**10
    assert len(json.loads(capped("info", "a.pt", "--json", "--stats"))["tensors"]) == 15
    capped("check", "a.pt")

    capped("export", "a.pt", "-o", "out.pt")
    for loaded in torch.load("out.pt", mmap=True)["model"].items():
        assert same(loaded[1], model[loaded[0]])
    capped("diff", "a.pt", "out.pt")
    with Path("out.pt").open("r+b") as file:
        file.truncate(9 * 10**9)
    assert json.loads(capped("info", "out.pt", "--json", "--salvage"))["lost"][0] == "model/layers.11.weight"
    Path("out.pt").unlink()

    rest[-1, -1, -1] = 1
    torch.save({"model": model, "epoch": 1}, "b.pt")
    found = json.loads(capped("diff", "a.pt", "b.pt", "--json", status=1))["tensors"]
    assert [(one["a"], one["max_abs"]) for one in found if one["status"] != "same"] == [
        ("model/layers.13.weight", 1)
    ]
    capped("export", "b.pt", "-o", "half.pt", "--weights-only", "--dtype", "bfloat16")
    assert all(same(tensor, model[key]) for key, tensor in torch.load("half.pt", mmap=True).items())
    with Path("b.pt").open("r+b") as file:
        file.truncate(9 * 10**9)
    assert json.loads(capped("info", "b.pt", "--json", "--salvage"))["lost"][0] == "model/layers.11.weight"


@pytest.mark.parametrize("name", ["out.safetensors", "out.npz", "out.pdparams"])
def test_a_tensor_past_4_gib_is_written_and_read_in_every_format(name):
    saved = {"big": torch.from_numpy(on_disk("a", 1_080_000_000, last=7)), "after": torch.arange(3.0)}
    torch.save(saved, "in.pt", _use_new_zipfile_serialization=name != "out.npz")
    capped("export", "in.pt", "-o", name)
    capped("diff", "in.pt", name)
    if name == "out.safetensors":
        with safe_open(name, "pt") as file:
            assert all(same(file.get_tensor(key), saved[key]) for key in saved)
    else:
        loaded = np.load(name) if name == "out.npz" else paddle.load(name, return_numpy=True)
        assert all(same(torch.from_numpy(loaded[key]), saved[key]) for key in saved)


def test_a_parameter_that_paddle_splits_is_whole_again():
    values = on_disk("a", 270_000_000, last=7).reshape(-1, 1000)
    paddle.save({"table": paddle.to_tensor(values)}, "in.pdparams", protocol=3)
    with Path("in.pdparams").open("rb") as file:
        assert b"table@@.0" in file.read(999)
    capped("export", "in.pdparams", "-o", "out.pt")
    assert same(torch.load("out.pt", mmap=True)["table"], torch.from_numpy(values))


def test_a_million_tensors_open_and_export():
    torch.save({f"layer{n // 10}.block{n % 10}.weight": torch.empty(2, 3) for n in range(1_000_000)}, "in.pt")
    started = time.monotonic()
    with explorer.open("in.pt") as checkpoint:
        print(f"Opened in {time.monotonic() - started:.1f} s")
        assert len(checkpoint.tensors) == 1_000_000
        assert explorer.export(checkpoint, "out.pt").plan.tensor_count == 1_000_000


def test_200_kills_never_leave_a_partial_file_or_harm_the_source():
    torch.save({f"w{n}": torch.randn(1 << 21) for n in range(8)}, "in.pt")
    shutil.copy("in.pt", "source")
    command, rng = [CKPT, "export", "in.pt", "-o", "out.pt", "--force"], random.Random(0)
    started = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    duration, outcomes = time.monotonic() - started, []
    Path("out.pt").rename("whole")
    while len(outcomes) < 200:
        Path("out.pt").write_bytes(b"old")
        known = set(files_here())
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
            time.sleep(rng.uniform(0.2, 1.1) * duration)
            child.kill()
        replaced = Path("out.pt").stat().st_size != 3
        assert filecmp.cmp("out.pt", "whole", False) if replaced else Path("out.pt").read_bytes() == b"old"
        if child.returncode:
            outcomes.append("after" if replaced else "during" if set(files_here()) - known else "before")
    print({when: outcomes.count(when) for when in ("before", "during", "after")})
    assert "during" in outcomes
    assert filecmp.cmp("in.pt", "source", False)
    explorer.export("in.pt", "next.pt")
    assert files_here() == ["in.pt", "next.pt", "out.pt", "source", "whole"]


STOPPED_AT_A_STEP = """
import itertools, os, sys
from explorer.cli.launch import main
how, stop, steps, replace = int(sys.argv.pop(1)), int(sys.argv.pop(1)), itertools.count(), os.replace
def replace_and_stop(*paths):
    replace(*paths)
    if next(steps) == stop:
        os.kill(os.getpid(), how)
os.replace = replace_and_stop
main()
"""


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_after_any_rename_never_leaves_shards_that_load_mixed(how):
    torch.save(weights(1), "old.pt")
    torch.save(weights(2), "new.pt")
    for stop in range(8):
        explorer.export("old.pt", "d", max_shard_size=500, force=True)
        old = contents("d")
        export = ["export", "new.pt", "-o", "d", "--max-shard-size", "500", "--force"]
        command = [sys.executable, "-c", STOPPED_AT_A_STEP, str(how.value), str(stop), *export]
        assert subprocess.run(command, capture_output=True).returncode
        if how != signal.SIGKILL:
            assert contents("d") == old
        elif stop == 7:
            assert explorer.diff("d", "new.pt").same
        else:
            assert subprocess.run([CKPT, "check", "d"], capture_output=True).returncode


FILLING = """
import os, explorer
class Filling(explorer.Progress):
    def advance(self, count):
        if count > 9999 and not os.path.exists("disk/other"):
            open("disk/other", "wb").write(bytes(6 << 20))
open("disk/out.pt", "w").write("old")
for attempt in range(2):
    try:
        explorer.export("in.pt", "disk/out.pt", force=True, progress=Filling())
    except explorer.WriteFailed as error:
        print(error)
print(sorted(os.listdir("disk")), open("disk/out.pt").read())
"""


def test_a_disk_that_fills_up_keeps_the_old_file():
    Path("disk").mkdir()
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=10M tmpfs disk"
    if not shutil.which("unshare") or subprocess.run([*private, mount], capture_output=True).returncode:
        pytest.skip("a small disk cannot be mounted here")
    torch.save(torch.ones(1 << 21), "in.pt")
    command = [*private, f'{mount} && "$0" -c "$1"', sys.executable, FILLING]
    midway, beforehand, left = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    assert "disk is full" in midway
    assert "of space left" in beforehand
    assert left == "['other', 'out.pt'] old"
