"""Scans on a real Dask cluster, on the loopback address, give what they give here."""

import socket
import threading

import dask
import pytest
import torch
from distributed import LocalCluster

import explorer
from explorer.analysis.scan import cluster as remote
from explorer.core.progress import Progress
from tests.adapters import factors, save_adapter, save_base
from tests.support import Small, save_run, train


@pytest.fixture(scope="module")
def cluster():
    how = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    # Dask would wait 30 s for a worker that a test has killed.
    patience = dask.config.set({"distributed.comm.timeouts.connect": "5s"})
    with patience, LocalCluster(n_workers=2, threads_per_worker=1, **how) as made:
        yield made


def make_run():
    torch.manual_seed(0)
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    for epoch in (1, 2):
        train(model, optimizer)
        save_run(f"epoch_{epoch}.pth", model, optimizer, view=torch.randn(9, 7).bfloat16().t())
        model.head.bias.data[0] = torch.nan
    save_base(folder="other/base")
    save_adapter(factors(), "other/adapter")


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("info epoch_1.pth --stats --sha256 --layers", 0),
        ("check epoch_2.pth", 1),
        ("diff epoch_1.pth epoch_2.pth", 1),
        ("history . --drift", 0),
        ("info other/adapter", 0),
        ("diff other/base other/adapter", 1),
    ],
)
def test_each_command_gives_the_same_result_on_a_cluster(command, status, cluster, ckpt):
    make_run()
    before = cluster.scheduler.n_tasks
    there = ckpt(*command.split(), "--json", "--cluster", cluster.scheduler_address, status=status)
    assert cluster.scheduler.n_tasks > before
    assert there.json == ckpt(*command.split(), "--json", status=status).json


def test_a_file_that_a_worker_cannot_see_is_named(cluster, tmp_path):
    make_run()
    with explorer.open("epoch_1.pth") as checkpoint:
        (tmp_path / "epoch_1.pth").unlink()
        with pytest.raises(explorer.Unreadable, match=r"On a worker.*epoch_1\.pth"):
            explorer.info(checkpoint, stats=True, cluster=cluster.scheduler_address)


def test_losing_a_worker_midway_changes_nothing(cluster, monkeypatch):
    monkeypatch.setattr(remote.Cluster, "bundle_bytes", 1)
    for name in "ab":
        torch.save({f"w{number}": torch.randn(70, 70) for number in range(120)}, name)
    victim, killed = cluster.workers[0], threading.Event()
    process = victim.process.process

    class KillsMidway(Progress):
        def advance(self, count):
            super().advance(count)
            if self.fraction > 0.3 and not killed.is_set():
                killed.set()
                process._process.kill()

    found = explorer.diff("a", "b", cluster=cluster.scheduler_address, progress=KillsMidway())
    assert killed.is_set()
    assert not process.is_alive()
    assert found == explorer.diff("a", "b")


def test_an_address_where_no_scheduler_listens_is_an_error(ckpt, monkeypatch):
    monkeypatch.setattr(remote, "_CONNECT_SECONDS", 0.2)
    make_run()
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        assert (
            "Cannot reach a Dask scheduler"
            in ckpt("check", "epoch_1.pth", "--cluster", address, status=2).err
        )
