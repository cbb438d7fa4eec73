"""Seeded mutations of files that the frameworks wrote. Each is read or refused; nothing else may happen.

The long run is among the `large` tests. The variable SEED gives it other mutations.
"""

import gzip
import io
import os
import pickle
import random
import re
import resource
import signal
import sys
import zipfile
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import cloudpickle
import dill
import joblib
import numpy as np
import paddle
import pytest
import torch
import torch.distributed.checkpoint as distributed
from safetensors.torch import load_file, save_file

import explorer
from explorer.cli import main as cli
from tests.formats.makers import (
    Exportable,
    Mixed,
    local_model,
    odd_arrays,
    repack,
    save_exported,
    save_package,
    special_tensors,
    torch_bytes,
    views,
    write_torch_tar,
)
from tests.support import (
    Small,
    raw_bytes,
    train,
)

pytestmark = pytest.mark.filterwarnings("ignore")


SEED = os.environ.get("SEED", "0")


_TELLING = [0, 1, 2, 0x7F, 0x80, 0xFF, *b"()]}NRKbehqstu0\x85\x86\x88"]


def run():
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 3)
    train(model, optimizer)
    return {name: one.state_dict() for name, one in zip("mos", (model, optimizer, schedule), strict=True)}


def arrays():
    return {key: np.tile(value.numpy(), 20) for key, value in Small().state_dict().items()}


def legacy(saved, path, **options):
    torch.save(saved, path, _use_new_zipfile_serialization=False, **options)


def unchecked(save):
    """With no CRC in the way, mutations reach the pickle and the values."""

    def make(path):
        save(path)
        content = bytearray(Path(path).read_bytes())
        for entry in re.finditer(b"PK\x01\x02", bytes(content)):
            content[entry.start() + 16 : entry.start() + 20] = bytes(4)
        Path(path).write_bytes(content)

    return make


def deflated(path):
    torch.save(views(), "plain")
    repack("plain", path, compression=zipfile.ZIP_DEFLATED)


def bundle(path):
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in run().items():
            torch.save(part, buffer := io.BytesIO())
            archive.writestr(name, buffer.getvalue())


def paddle_run(path):
    layer = paddle.nn.Linear(9, 9)
    optimizer = paddle.optimizer.Adam(parameters=layer.parameters())
    layer(paddle.ones([1, 9])).sum().backward()
    optimizer.step()
    paddle.save({"model": layer.state_dict(), "optimizer": optimizer.state_dict(), "epoch": 1}, path)


def inference(path):
    paddle.jit.save(paddle.nn.Linear(2, 3), f"{path}/net", input_spec=[paddle.static.InputSpec([1, 2])])


def sharded(path):
    torch.save(Small().state_dict(), "plain")
    explorer.export("plain", path, max_shard_size=200)


SAMPLES = {
    "zip": lambda path: torch.save(views(), path),
    "run": unchecked(lambda path: torch.save(run(), path)),
    "legacy": lambda path: legacy(run(), path),
    "module": lambda path: legacy(Mixed(), path),
    "special": lambda path: legacy(special_tensors() | {"meta": torch.empty(2, device="meta")}, path),
    "deflated": deflated,
    "bundle": bundle,
    "script": unchecked(lambda path: torch.jit.script(Mixed()).save(path)),
    "tar": write_torch_tar,
    "distributed": lambda path: distributed.save(run(), checkpoint_id=path),
    "torch pickle": lambda path: Path(path).write_bytes(pickle.dumps(views())),
    "safetensors": lambda path: save_file(Small().state_dict(), path),
    "shards": sharded,
    "paddle": paddle_run,
    "inference": inference,
    **{f"pickle {n}": lambda path, n=n: Path(path).write_bytes(pickle.dumps(arrays(), n)) for n in (0, 2, 5)},
    "npz": lambda path: (np.savez_compressed("a.npz", **arrays()), Path("a.npz").rename(path)),
    "objects": lambda path: (np.savez("a.npz", a=arrays(), b=[1]), Path("a.npz").rename(path)),
    "dill": lambda path: legacy(local_model(), path, pickle_module=dill),
    "cloudpickle": lambda path: Path(path).write_bytes(cloudpickle.dumps(local_model())),
    "joblib": lambda path: joblib.dump({"model": Small().state_dict(), "arrays": odd_arrays()}, path),
    "joblib zlib": lambda path: joblib.dump(arrays(), path, compress=3),
    "gzip": lambda path: Path(path).write_bytes(gzip.compress(torch_bytes(views()), mtime=0)),
    "exported": unchecked(lambda path: save_exported(Exportable(), path)),
    "package": unchecked(save_package),
    "nested": lambda path: Path(path).write_bytes(
        pickle.dumps({"a": torch_bytes(run()), "b": pickle.dumps(views())})
    ),
    "nested text": lambda path: legacy(
        {"a": pickle.dumps(arrays()), "b": io.BytesIO(torch_bytes(views()))}, path
    ),
    "sequence": lambda path: Path(path).write_bytes(pickle.dumps(arrays()) + pickle.dumps(views())),
    "npy": lambda path: (np.save("a.npy", np.eye(3)), Path("a.npy").rename(path)),
}


# Every byte that matters in these is under a checksum, so what is read must be what was saved.
CHECKSUMMED = ("zip", "deflated", "bundle", "npz", "gzip")


def mutated(content, rng):
    data = bytearray(content[: rng.randrange(len(content))] if rng.random() < 0.15 else content)
    for _ in range(rng.choice([1, 1, 1, 2, 4]) if data else 0):
        at, other, length = rng.randrange(len(data)), rng.randrange(len(data)), rng.randint(1, 12)
        match rng.randrange(8):
            case 0 | 1:
                data[at] ^= 1 << rng.randrange(8)
            case 2 | 3:
                data[at] = rng.choice(_TELLING)
            case 4:
                data[at] = rng.randrange(256)
            case 5:
                data[at : at + 4] = rng.choice([b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", bytes(4)])
            case 6:
                data[at : at + length] = data[other : other + length]
            case 7:
                data[at : at + rng.randrange(3)] = data[other : other + rng.randint(1, 3)]
    return data


def values(checkpoint):
    return {tensor.numpy().tobytes() for _, tensor in checkpoint.tensors}


def exercise(kind, saved):
    with explorer.open("sample", salvage=True) as checkpoint:
        cli.run(["info", "sample", "--salvage", "--stats", "--layers", "--explain"])
        with suppress(explorer.CheckpointError):
            explorer.check(checkpoint)
        with suppress(explorer.CheckpointError):
            explorer.diff(checkpoint, "original")
        for to in ("paddle", "safetensors"):
            with suppress(explorer.CheckpointError):
                explorer.export(
                    checkpoint, "x", to=to, weights_only=to != "paddle", salvage=True, dry_run=True
                )
        explorer.export(checkpoint, "out.pt", from_layout="torch", salvage=True, force=True)
        if kind in CHECKSUMMED:
            written = dict(explorer.open("out.pt").tensors)
            for path, tensor in checkpoint.tensors:
                # The record in which a file ends has lost its checksum.
                if not checkpoint.cut_short or tensor.storage.source.crc:
                    assert written[path].numpy().tobytes() in saved
        if kind == "safetensors" and not checkpoint.cut_short and checkpoint.format.name == "safetensors":
            assert values(checkpoint) == set(map(raw_bytes, load_file("sample").values()))


@pytest.mark.parametrize(
    "spoiled", [{"betas": None}, {"betas": [0.9]}, {"betas": (1, 1)}, {"eps": "small"}, {"params": [{1}]}]
)
def test_a_sound_file_with_senseless_settings_is_read_or_refused(spoiled):
    saved = run()
    torch.save(saved, "original")
    saved["o"]["param_groups"][0] |= spoiled
    torch.save(saved, "sample")
    explorer.diff("sample", "original")
    if "params" not in spoiled:
        with pytest.raises(explorer.Refused, match=f"The {next(iter(spoiled))} of group 0"):
            explorer.export("sample", "out.pdparams")


@contextmanager
def capped():
    """Ten seconds of processor time, and on Linux a gigabyte more than the process has."""

    def too_slow(*arguments):
        pytest.fail("It took more than ten seconds.")

    limits, handler = resource.getrlimit(resource.RLIMIT_AS), signal.signal(signal.SIGPROF, too_slow)
    if sys.platform == "linux":
        held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (held + (1 << 30), limits[1]))
    signal.setitimer(signal.ITIMER_PROF, 10)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        resource.setrlimit(resource.RLIMIT_AS, limits)


@pytest.mark.parametrize("count", [30, pytest.param(4000, marks=pytest.mark.large)])
@pytest.mark.parametrize("kind", SAMPLES)
def test_a_mutated_file_is_read_correctly_or_refused(kind, count, monkeypatch, capsys):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    for name in ("original", "sample"):
        torch.manual_seed(0)
        SAMPLES[kind](name)
    files = sorted(Path("sample").iterdir()) if Path("sample").is_dir() else [Path("sample")]
    saved, outcomes = values(explorer.open("sample")) if kind in CHECKSUMMED else None, Counter()
    exercise(kind, saved)
    for number in range(count):
        rng = random.Random(f"{SEED} {kind} {number}")
        content = (path := rng.choice(files)).read_bytes()
        path.write_bytes(mutated(content, rng))
        try:
            with capped():
                exercise(kind, saved)
            outcomes["read"] += 1
        except explorer.CheckpointError:
            outcomes["refused"] += 1
        except BaseException as error:
            error.add_note(f"Mutation {number} is in {path.absolute()}")
            raise
        path.write_bytes(content)
        capsys.readouterr()
    print(kind, dict(outcomes))
    assert outcomes["refused"]
