"""How many threads a job takes."""

import os
from pathlib import Path

import pytest
import torch

import explorer
from explorer.core import workers


@pytest.fixture
def large_machine(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(128), raising=False)
    monkeypatch.setattr(workers, "_OWN_GROUPS", Path("own"))
    monkeypatch.setattr(workers, "_ALL_GROUPS", Path("all"))
    monkeypatch.setattr(workers, "_quotas", workers._quotas.__wrapped__)


@pytest.mark.parametrize(
    ("own", "files", "cores"),
    [
        ("0::/", {}, 128),
        ("0::/", {"cpu.max": "max 100000"}, 128),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/job/step", {"job/cpu.max": "400000 100000", "job/step/cpu.max": "max 100000"}, 4),
        ("3:cpu:/docker/1", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 128),
    ],
)
def test_a_containers_quota_limits_the_cores(large_machine, own, files, cores):
    Path("own").write_text(f"5:memory:/other\n{own}\n")
    for name, content in files.items():
        Path("all", name).parent.mkdir(parents=True, exist_ok=True)
        Path("all", name).write_text(f"{content}\n")
    assert workers.cores() == cores


def test_only_the_user_can_pass_the_default_limit(large_machine):
    with workers.exactly(40):
        assert workers.count(16) == 40
    assert workers.count(16) == 16


@pytest.mark.parametrize(
    "command",
    [
        "info run/epoch_1.pth --stats",
        "check run/epoch_1.pth",
        "diff run/epoch_1.pth run/epoch_2.pth",
        "history run --drift",
        "export run/epoch_1.pth -o out.pth --dtype float16",
        "average run -o out.pth",
    ],
)
def test_jobs_sets_the_threads_of_each_command(command, ckpt, monkeypatch):
    Path("run").mkdir()
    for epoch in (1, 2):
        torch.save({"fc.weight": torch.ones(1 << 11, 1 << 12)}, f"run/epoch_{epoch}.pth")
    sizes, pool = set(), workers.pool
    monkeypatch.setattr(workers, "pool", lambda name, threads: sizes.add(threads) or pool(name, threads))
    ckpt(*command.split(), "--jobs", "\uff15")
    assert sizes == {5}


@pytest.mark.parametrize("jobs", [0, -1, 1.5, True, "", "many"])
def test_a_bad_number_of_jobs_is_refused(jobs):
    with pytest.raises(explorer.Refused, match="--jobs takes a whole number above 0"):
        explorer.check("a.pth", jobs=jobs)
