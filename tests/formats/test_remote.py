"""URLs, on a loopback server and on file systems that live in memory."""

import base64
import json
import pickle
import sys
import threading
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import fsspec
import paddle
import pytest
import torch
from fsspec.implementations.memory import MemoryFileSystem
from safetensors.torch import load_file, save_file

import explorer
from explorer.core import remote, ssh
from explorer.core.paths import as_location
from explorer.output.options import ExportOptions
from tests.support import Small, assert_same, files_here, serving


@pytest.fixture
def server():
    with serving() as running:
        yield running


@pytest.fixture
def weights():
    made = {f"layer{number}.weight": torch.randn(250, 1000) for number in range(12)}
    torch.save(made, "model.pt")
    return made


@pytest.mark.parametrize("name", ["model.pt", "model.safetensors", "权重 1.pt"])
def test_listing_fetches_the_index_and_exporting_each_byte_about_once(name, weights, server, ckpt):
    (save_file if name.endswith("safetensors") else torch.save)(weights, name)
    found = ckpt("info", f"{server.url}/{name}", "--json").json
    assert {tensor["path"] for tensor in found["tensors"]} == set(weights)
    assert server.sent < 20_000 and len(server.requests) < 6
    ckpt("export", f"{server.url}/{name}", "-o", "out.safetensors")
    assert server.sent < 1.1 * Path(name).stat().st_size and len(server.requests) < 30
    assert all(torch.equal(tensor, weights[key]) for key, tensor in load_file("out.safetensors").items())
    ckpt("diff", f"{server.url}/{name}", "model.pt")


def test_checking_fetches_values_and_checksums_in_one_pass(server, ckpt):
    torch.save({f"w{number}": torch.randn(4_000_000) for number in range(4)}, "model.pt")
    ckpt("check", f"{server.url}/model.pt")
    assert server.sent < 1.1 * Path("model.pt").stat().st_size


def test_a_block_of_columns_is_not_fetched_row_by_row(server):
    torch.save(saved := torch.randn(300, 6000), "model.pt")
    block = explorer.open(f"{server.url}/model.pt").root.read((slice(0, 300), slice(5, 9)))
    assert (block == saved[:, 5:9].numpy()).all() and len(server.requests) < 6


def test_shards_and_other_halves_are_found_beside_a_url(weights, server):
    explorer.export("model.pt", "folder", max_shard_size="5MB")
    for address in ("folder/", "folder/model.safetensors.index.json?download=true"):
        assert explorer.diff(f"{server.url}/{address}", "model.pt").same
    layer = paddle.nn.Linear(2, 3)
    optimizer = paddle.optimizer.Adam(parameters=layer.parameters())
    layer(paddle.ones([1, 2])).sum().backward()
    optimizer.step()
    paddle.save(layer.state_dict(), "net.pdparams")
    paddle.save(optimizer.state_dict(), "net.pdopt")
    (found,) = explorer.info(f"{server.url}/net.pdopt").optimizers
    assert found["groups"][0]["params"] == ["weight", "bias"]


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        (["no ranges"], "does not support range requests"),
        (["stall"], "timed out"),
        ([None, "stall"], "timed out"),
        ([404], "does not exist"),
        ([403], "permission denied"),
        ([418], "answers 418"),
        ([503] * 3, "answers 503"),
        (["break"] * 3, "broke off"),
    ],
)
def test_a_failing_server_is_named_without_the_credentials(faults, cause, server, ckpt, monkeypatch):
    monkeypatch.setattr(remote, "TIMEOUT_SECONDS", 0.3 if "stall" in faults else 30)
    torch.save(torch.ones(9999), "model.pt")
    server.faults = list(faults)
    error = ckpt("info", server.url.replace("//", "//me:SECRET@") + "/model.pt?key=SECRET", status=2).err
    assert cause in error and f"{server.url}/model.pt" in error and "SECRET" not in error


def test_a_web_page_an_empty_file_and_a_closed_port_are_named(server, ckpt):
    Path("page.html").write_text("<html>")
    Path("empty.pt").touch()
    server.faults = ["no ranges"]
    assert "is a web page" in ckpt("info", f"{server.url}/page.html", status=2).err
    assert "is empty" in ckpt("info", f"{server.url}/empty.pt", status=2).err
    with serving() as gone:
        pass
    assert "Cannot connect" in ckpt("info", f"{gone.url}/a.pt", status=2).err


def test_a_dropped_connection_is_tried_again(weights, server):
    server.faults = [None, "break", None, 503]
    explorer.export(f"{server.url}/model.pt", "out.pt")
    assert_same(torch.load("out.pt"), weights)


def test_credentials_reach_the_server_and_nothing_else(server, ckpt):
    torch.save(Small().state_dict(), "model.pt")
    url = server.url.replace("//", "//me:SECRET%2F@") + "/model.pt?sig=SECRET%2F%3D"
    printed = [
        ckpt("info", url, "--json"),
        ckpt("diff", url, "model.pt", "--json", "--html", "report.html"),
        ckpt("export", url, "-o", "out.pt", "--like", url, "--save-recipe", "recipe.json", "--json"),
        ckpt("export", url, url, "-o", "{stem}.npz", status=2),
        ckpt("export", "model.pt", "-o", url, status=2),
        ckpt("history", url, status=2),
        ckpt("info", "model.pt", url, status=2),
        ckpt("info", "http://me:SECRET/x@127.0.0.1/a.pt", status=2),
        ExportOptions(like=url).arguments(),
        as_location(url),
        [Path(name).read_text() for name in ("recipe.json", "report.html")],
    ]
    assert "SECRET" not in repr(printed)
    assert json.loads(Path("recipe.json").read_text())["like"] == f"{server.url}/model.pt"
    login = "Basic " + base64.b64encode(b"me:SECRET/").decode()
    assert set(server.requests) == {("/model.pt?sig=SECRET%2F%3D", login)}


def test_opening_reports_progress_and_can_be_cancelled_while_the_server_is_silent(weights, server):
    progress = explorer.Progress()
    explorer.open(f"{server.url}/model.pt", progress=progress)
    assert progress.done == server.sent > 0
    server.faults = ["stall"]
    threading.Timer(0.05, progress.cancel).start()
    with pytest.raises(explorer.Cancelled):
        explorer.open(f"{server.url}/model.pt", progress=progress)


def test_a_remote_file_that_changes_is_never_mixed_with_its_old_self(weights, server):
    checkpoint = explorer.open(f"{server.url}/model.pt")
    assert (
        pickle.loads(pickle.dumps(checkpoint["layer0.weight"])).numpy()[9, 9]
        == weights["layer0.weight"][9, 9]
    )
    assert checkpoint.changed_files() == []
    torch.save({key: -value for key, value in weights.items()}, "model.pt")
    with pytest.raises(explorer.SourceChanged):
        explorer.export(checkpoint, "out.pt")
    assert files_here() == ["model.pt"] and checkpoint.changed_files() == [(checkpoint.path, "replaced")]
    Path("model.pt").unlink()
    assert checkpoint.changed_files() == [(checkpoint.path, "deleted")]


@pytest.fixture(params=["s3", "gs", "hf"])
def bucket(request, monkeypatch):
    """A file system in memory, under the name of a real one."""

    class Store(MemoryFileSystem):
        protocol, cachable, store, pseudo_dirs = request.param, False, {}, [""]

        def resolve_path(self, path):
            """As for a bucket on the Hub, which belongs to no repository."""

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix(f"{cls.protocol}://"))

    monkeypatch.setitem(sys.modules["fsspec.registry"]._registry, request.param, Store)
    return Store()


def test_a_file_opens_without_the_right_to_list(bucket, weights, monkeypatch):
    bucket.pipe_file("/runs/model.pt", Path("model.pt").read_bytes())
    for listing in ("ls", "isdir"):
        monkeypatch.setattr(type(bucket), listing, mock.Mock(side_effect=PermissionError))
    assert explorer.diff(f"{bucket.protocol}://runs/model.pt", "model.pt").same


def test_the_hub_is_read_at_one_commit_without_listing_it_again(weights, monkeypatch):
    commit, content = "a" * 40, Path("model.pt").read_bytes()
    hub = mock.Mock()
    hub.resolve_path().configure_mock(repo_id="o/r", repo_type="model", path_in_repo="model.pt")
    hub._api.repo_info().sha = commit
    hub.info.return_value = {"type": "file", "size": len(content), "blob_id": "b"}
    hub.cat_file.side_effect = lambda path, start, end, cache_type: content[start:end]
    monkeypatch.setattr(remote, "_file_system", lambda url: (hub, url.host + url.path))
    assert explorer.diff("hf://o/r/model.pt", "model.pt").same
    assert {call.args[0] for call in hub.cat_file.call_args_list} == {f"o/r@{commit}/model.pt"}
    hub.invalidate_cache.assert_not_called()


def test_ssh_asks_for_a_known_key_that_is_not_revoked(monkeypatch):
    Path("known").write_text(
        "@cert-authority * ssh-ed25519 CA\nother,[box]:2222 ssh-ed25519 OLD\n@revoked * ssh-ed25519 OLD\n"
        "[box]:2222 ecdsa-sha2-nistp256 NEW a comment\n"
    )
    options = SimpleNamespace(key_types=("ssh-ed25519", "ecdsa-sha2-nistp256"))
    paramiko = mock.Mock(**{"Transport.return_value.get_security_options.return_value": options})
    monkeypatch.setitem(sys.modules, "paramiko", paramiko)
    monkeypatch.setattr(ssh, "_known_hosts", lambda: Path("known"))
    assert ssh._known_keys("[box]:2222") == {("ecdsa-sha2-nistp256", "NEW")}
    ssh._asking_for_known_keys("box", 2222)()
    assert options.key_types[0] == "ecdsa-sha2-nistp256"


def test_object_stores_open_files_and_folders_and_notice_a_change(bucket, weights):
    explorer.export("model.pt", "folder", max_shard_size="5MB")
    for path in (Path("model.pt"), *Path("folder").iterdir()):
        bucket.pipe_file(f"/runs/{path}", path.read_bytes())
    root = f"{bucket.protocol}://runs"
    assert explorer.diff(f"{root}/folder", "model.pt").same
    with pytest.raises(explorer.Unreadable, match="does not exist"):
        explorer.open(f"{root}/other.pt")
    checkpoint = explorer.open(f"{root}/model.pt")
    bucket.pipe_file("/runs/model.pt", Path("model.pt").read_bytes())
    with pytest.raises(explorer.SourceChanged):
        checkpoint["layer5.weight"].numpy()


@pytest.mark.parametrize("scheme", ["s3", "gs", "sftp", "hf"])
def test_a_missing_package_names_its_extra(scheme, ckpt, monkeypatch):
    def missing(protocol):
        raise ImportError

    monkeypatch.setattr(fsspec, "get_filesystem_class", missing)
    assert f"checkpoint-explorer[{scheme}]" in ckpt("info", f"{scheme}://127.0.0.1/a.pt", status=2).err


@pytest.mark.parametrize(
    ("typed", "shown", "name"),
    [
        (" HTTPS://token@host:8/a%20b.pt?x=1#y ", "https://host:8/a%20b.pt", "a b.pt"),
        ("sftp://me:p@ss@host/runs/a.pt", "sftp://me@host/runs/a.pt", "a.pt"),
        ("hf://org/model@main/a.bin", "hf://org/model@main/a.bin", "a.bin"),
        ("s3://bucket/run#2/", "s3://bucket/run#2/", "run#2"),
        ("file:///runs/a%20b.pt", "/runs/a b.pt", "a b.pt"),
    ],
)
def test_a_location_is_shown_without_credentials(typed, shown, name):
    assert (str(as_location(typed)), as_location(typed).name) == (shown, name)
