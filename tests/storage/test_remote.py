"""What reading a remote file fetches, and what is found beside it."""

import multiprocessing
import pickle
import sys
import threading
from pathlib import Path

import paddle
import pytest
import torch
from safetensors.torch import load_file, save_file

import explorer


@pytest.fixture(params=["model.pt", "model.safetensors", "权重 1.pt"])
def name(request, weights):
    save = save_file if request.param.endswith("safetensors") else torch.save
    save(weights, request.param)
    return request.param


def test_listing_fetches_only_the_index(name, weights, server, ckpt):
    found = ckpt("info", f"{server.url}/{name}", "--json").json
    assert {tensor["path"] for tensor in found["tensors"]} == set(weights)
    assert server.sent < 20_000
    assert len(server.requests) < 6


def test_exporting_fetches_each_byte_about_once(name, weights, server, ckpt):
    ckpt("info", f"{server.url}/{name}", "--json")
    ckpt("export", f"{server.url}/{name}", "-o", "out.safetensors")
    assert server.sent < 1.1 * Path(name).stat().st_size
    assert len(server.requests) < 30
    assert all(torch.equal(tensor, weights[key]) for key, tensor in load_file("out.safetensors").items())


def test_a_remote_file_compares_as_the_same_as_its_local_copy(name, server, ckpt):
    ckpt("diff", f"{server.url}/{name}", "model.pt")


def test_checking_fetches_values_and_checksums_in_one_pass(server, ckpt):
    torch.save({f"w{number}": torch.randn(4_000_000) for number in range(4)}, "model.pt")
    ckpt("check", f"{server.url}/model.pt")
    assert server.sent < 1.1 * Path("model.pt").stat().st_size


def test_a_block_of_columns_is_not_fetched_row_by_row(server):
    torch.save(saved := torch.randn(300, 6000), "model.pt")
    block = explorer.open(f"{server.url}/model.pt").root.read((slice(0, 300), slice(5, 9)))
    assert (block == saved[:, 5:9].numpy()).all()
    assert len(server.requests) < 10


@pytest.mark.parametrize("address", ["folder/", "folder/model.safetensors.index.json?download=true"])
def test_shards_are_found_beside_a_url(address, weights, server):
    explorer.export("model.pt", "folder", max_shard_size="5MB")
    assert explorer.diff(f"{server.url}/{address}", "model.pt").same


def test_a_companion_is_found_beside_a_url(server):
    layer = paddle.nn.Linear(2, 3)
    optimizer = paddle.optimizer.Adam(parameters=layer.parameters())
    layer(paddle.ones([1, 2])).sum().backward()
    optimizer.step()
    paddle.save(layer.state_dict(), "net.pdparams")
    paddle.save(optimizer.state_dict(), "net.pdopt")
    (found,) = explorer.info(f"{server.url}/net.pdopt").optimizers
    assert found["groups"][0]["params"] == ["weight", "bias"]


def test_opening_reports_the_bytes_fetched_as_progress(weights, server):
    progress = explorer.Progress()
    explorer.open(f"{server.url}/model.pt", progress=progress)
    assert progress.done == server.sent > 0


def test_opening_can_be_cancelled_while_the_server_is_silent(weights, server):
    progress = explorer.Progress()
    server.faults = ["stall"]
    threading.Timer(0.05, progress.cancel).start()
    with pytest.raises(explorer.Cancelled):
        explorer.open(f"{server.url}/model.pt", progress=progress)


def test_a_remote_tensor_can_be_pickled(weights, server):
    sent = pickle.dumps(explorer.open(f"{server.url}/model.pt")["layer0.weight"])
    assert pickle.loads(sent).numpy()[9, 9] == weights["layer0.weight"][9, 9]


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_process_reads_what_its_parent_opened(weights, server):
    tensor = explorer.open(f"{server.url}/model.pt")["layer5.weight"]
    child = multiprocessing.get_context("fork").Process(target=tensor.numpy, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
