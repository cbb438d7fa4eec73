"""Ranges that are fetched before they are read, and matrices that are read across their rows."""

import os
import random
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import paddle
import pytest
import torch
from safetensors.torch import save_file

import explorer
from explorer.storage import read_ahead
from explorer.storage.read_ahead import ReadAhead


def test_several_ranges_are_in_flight(weights, server):
    checkpoint, together = explorer.open(f"{server.url}/model.pt"), threading.Barrier(2, timeout=0.2)
    met = []

    def wait_for_another(name):
        try:
            met.append(together.wait())
        except threading.BrokenBarrierError:
            together.reset()

    server.rule = lambda name: None if met else wait_for_another(name)
    explorer.export(checkpoint, "out.pt")
    assert met


@pytest.mark.parametrize("seed", range(5))
def test_threads_read_the_right_bytes_though_ranges_fail_or_come_short(seed):
    chance = random.Random(seed)
    data = chance.randbytes(5 << 20)
    reader = ReadAhead(object(), len(data), data[:4096])

    def fetch(start, stop, persist):
        if not persist and chance.random() < 0.3:
            raise TimeoutError
        return data[start : chance.choice([stop, stop, start + 1 + (stop - start) // 2])][: stop - start]

    def is_right(start):
        target = memoryview(bytearray(min(chance.choice([10, 9000, 3 << 20]), len(data) - start)))
        reader.read_into(start, target, fetch)
        return target.obj == data[start : start + len(target)]

    with ThreadPoolExecutor(3) as threads:
        assert all(threads.map(is_right, [chance.randrange(len(data)) for _ in range(40)]))


def test_small_tensors_that_are_read_in_no_order_take_few_requests(server):
    save_file({str(number): torch.zeros(1024) for number in range(1000)}, "model.safetensors")
    checkpoint = explorer.open(f"{server.url}/model.safetensors")
    for number in random.Random(0).sample(range(1000), 1000):
        checkpoint[str(number)].numpy()
    assert len(server.requests) < 100


@pytest.fixture
def matrix(monkeypatch):
    """It is larger than the cache, and is transposed in several blocks."""
    cache = read_ahead.RangeCache(8 << 20, 256)
    monkeypatch.setattr(read_ahead, "_cache_of", lambda process: cache)
    monkeypatch.setattr(read_ahead, "_MOST_AHEAD", 2 << 20)
    saved = torch.arange(4200 * 1024, dtype=torch.float32).reshape(4200, 1024)
    torch.save({"fc.weight": saved, "fc.bias": torch.zeros(4200)}, "model.pt")
    return saved


def test_a_matrix_that_is_converted_is_fetched_once(matrix, server):
    explorer.export(f"{server.url}/model.pt", "out.pdparams")
    assert server.sent < 1.01 * Path("model.pt").stat().st_size
    assert (paddle.load("out.pdparams", return_numpy=True)["fc.weight"] == matrix.T.numpy()).all()


def test_a_transposed_view_is_fetched_once(matrix, server):
    torch.save({"view": matrix.T}, "model.pt")
    explorer.export(f"{server.url}/model.pt", "out.safetensors")
    assert server.sent < 1.01 * Path("model.pt").stat().st_size


def test_damage_is_found_in_a_matrix_that_is_converted(matrix, server):
    with Path("model.pt").open("r+b") as file:
        file.seek(1 << 20)
        file.write(os.urandom(16))
    with pytest.raises(explorer.Unreadable, match="checksum"):
        explorer.export(f"{server.url}/model.pt", "out.pdparams")


def test_a_temporary_folder_that_cannot_be_written_is_named(matrix, server, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "absent")
    with pytest.raises(explorer.CheckpointError, match="Cannot write absent"):
        explorer.export(f"{server.url}/model.pt", "out.pdparams")
