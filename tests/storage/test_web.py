"""Files on a web server: what is fetched, which answers are accepted, and who sees the credentials."""

import base64
import json
import multiprocessing
import pickle
import sys
import threading
from importlib import import_module
from pathlib import Path

import fsspec
import paddle
import pytest
import torch
from safetensors.torch import load_file, save_file

import explorer
from explorer.core.paths import as_location
from explorer.output.options import ExportOptions
from explorer.storage import retries
from tests.servers.web import serving
from tests.support import Small, assert_same, files_here


@pytest.mark.parametrize("name", ["model.pt", "model.safetensors", "权重 1.pt"])
def test_listing_fetches_the_index_and_exporting_each_byte_about_once(name, weights, server, ckpt):
    (save_file if name.endswith("safetensors") else torch.save)(weights, name)
    found = ckpt("info", f"{server.url}/{name}", "--json").json
    assert {tensor["path"] for tensor in found["tensors"]} == set(weights)
    assert server.sent < 20_000
    assert len(server.requests) < 6
    ckpt("export", f"{server.url}/{name}", "-o", "out.safetensors")
    assert server.sent < 1.1 * Path(name).stat().st_size
    assert len(server.requests) < 30
    assert all(torch.equal(tensor, weights[key]) for key, tensor in load_file("out.safetensors").items())
    ckpt("diff", f"{server.url}/{name}", "model.pt")


def test_checking_fetches_values_and_checksums_in_one_pass(server, ckpt):
    torch.save({f"w{number}": torch.randn(4_000_000) for number in range(4)}, "model.pt")
    ckpt("check", f"{server.url}/model.pt")
    assert server.sent < 1.1 * Path("model.pt").stat().st_size


def test_a_block_of_columns_is_not_fetched_row_by_row(server):
    torch.save(saved := torch.randn(300, 6000), "model.pt")
    block = explorer.open(f"{server.url}/model.pt").root.read((slice(0, 300), slice(5, 9)))
    assert (block == saved[:, 5:9].numpy()).all()
    assert len(server.requests) < 6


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
        (["stall"] * 2, "timed out"),
        ([None, "stall", "stall"], "timed out"),
        (["trickle"] * 2, "timed out"),
        ([(302, {"Location": "model.pt?key=SECRET"})] * 10, "redirects in a loop"),
        ([{"Content-Encoding": "gzip"}], "compresses it (gzip)"),
        ([(429, {"Retry-After": 3600})], "pause of 60 minutes"),
        ([404], "does not exist"),
        ([403], "permission denied"),
        ([418], "answers 418"),
        ([503] * 3, "answers 503"),
        (["no body"] * 3, "broke off"),
    ],
)
def test_a_failing_server_is_named_without_the_credentials(
    faults, cause, server, ckpt, monkeypatch, impatient
):
    monkeypatch.setattr(retries, "TIMEOUT_SECONDS", 0.25 if cause == "timed out" else 30)
    torch.save(torch.ones(300_000), "model.pt")
    server.faults = list(faults)
    error = ckpt("info", server.url.replace("//", "//me:SECRET@") + "/model.pt?key=SECRET", status=2).err
    assert cause in error
    assert f"{server.url}/model.pt" in error
    assert "SECRET" not in error


def test_a_web_page_an_empty_file_and_a_closed_port_are_named(server, ckpt):
    Path("page.html").write_text("<html>")
    Path("empty.pt").touch()
    server.faults = ["no ranges"]
    assert "is a web page" in ckpt("info", f"{server.url}/page.html", status=2).err
    assert "is empty" in ckpt("info", f"{server.url}/empty.pt", status=2).err
    with serving() as gone:
        pass
    assert "Cannot connect" in ckpt("info", f"{gone.url}/a.pt", status=2).err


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
    assert files_here() == ["model.pt"]
    assert checkpoint.changed_files() == [(checkpoint.path, "replaced")]
    Path("model.pt").unlink()
    assert checkpoint.changed_files() == [(checkpoint.path, "deleted")]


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


@pytest.mark.parametrize("typed", ["http:///a.pt", "sftp://me@:22/a.pt"])
def test_an_address_without_a_host_is_refused(typed):
    with pytest.raises(explorer.Refused, match="names no host"):
        as_location(typed)


@pytest.mark.parametrize("scheme", ["s3", "gs", "sftp", "hf"])
def test_a_missing_package_names_its_extra(scheme, ckpt, monkeypatch):
    def missing(*arguments, **options):
        raise ImportError

    monkeypatch.setattr(fsspec, "url_to_fs", missing)
    for module, package in (("ssh", "asyncssh"), ("hub", "huggingface_hub")):
        monkeypatch.delitem(sys.modules, import_module(f"explorer.storage.{module}").__name__)
        monkeypatch.setitem(sys.modules, package, None)
    assert f"checkpoint-explorer[{scheme}]" in ckpt("info", f"{scheme}://127.0.0.1/a.pt", status=2).err


@pytest.mark.parametrize("answer", ["short", "break", "from an earlier byte", "weak tag"])
def test_a_valid_answer_of_another_shape_gives_the_same_values(answer, weights, server):
    server.faults, server.rule = [None], lambda name: answer if len(server.requests) % 3 else None
    explorer.export(f"{server.url}/model.pt", "out.pt")
    assert_same(torch.load("out.pt"), weights)


@pytest.mark.parametrize("count", [3, 100_000])
def test_a_small_file_may_be_sent_whole(count, server):
    save_file(saved := {"w": torch.randn(count)}, "small.safetensors")
    server.rule = lambda name: "no ranges"
    explorer.export(f"{server.url}/small.safetensors", "out.safetensors")
    assert_same(load_file("out.safetensors"), saved)


def test_a_tag_that_only_some_answers_have_is_no_change(weights, server):
    dated = {"Last-Modified": "Sun, 09 Sep 2001 01:46:40 GMT"}
    server.faults, server.rule = [dated], lambda name: {**dated, "ETag": None}
    assert explorer.diff(f"{server.url}/model.pt", "model.pt").same


def test_a_redirect_is_followed_once_and_its_target_gets_no_credentials(weights, server):
    with serving() as cdn:
        server.rule = lambda name: (302, {"Location": f"{cdn.url}/{name}?sig=a%2F%27%7e"})
        assert explorer.diff(server.url.replace("//", "//me:SECRET@") + "/model.pt", "model.pt").same
    assert len(server.requests) == 1
    assert set(cdn.requests) == {("/model.pt?sig=a%2F%27%7e", None)}


def test_a_target_on_the_same_server_still_gets_the_credentials(weights, server):
    server.rule = lambda name: (307, {"Location": "model.pt"}) if name == "latest.pt" else None
    assert explorer.diff(server.url.replace("//", "//me:SECRET@") + "/latest.pt", "model.pt").same
    assert all(authorization for _, authorization in server.requests)


@pytest.mark.parametrize("expired", [400, 403, 404, 410, 503, (200, {"Content-Encoding": "gzip"})])
def test_a_target_that_has_expired_is_asked_for_again(expired, weights, server):
    with serving() as cdn:
        server.rule = lambda name: (302, {"Location": f"{cdn.url}/{name}"})
        checkpoint = explorer.open(f"{server.url}/model.pt")
        cdn.faults = [expired]
        assert explorer.diff(checkpoint, "model.pt").same
    assert len(server.requests) > 1


def test_netrc_gives_a_login_unless_the_url_has_one(weights, server, own_home):
    (own_home / ".netrc").write_text("machine 127.0.0.1 login stored password one")
    explorer.open(f"{server.url}/model.pt")
    explorer.open(server.url.replace("//", "//typed:two@") + "/model.pt")
    logins = dict.fromkeys(base64.b64decode(login.split()[1]) for _, login in server.requests)
    assert list(logins) == [b"stored:one", b"typed:two"]


def test_a_proxy_is_obeyed(weights, server, monkeypatch):
    with serving() as proxy, monkeypatch.context() as changed:
        changed.setenv("http_proxy", proxy.url)
        changed.delenv("no_proxy")
        explorer.open(f"{server.url}/model.pt")
    assert {path for path, _ in proxy.requests} == {f"{server.url}/model.pt"}
    assert server.requests == []


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_process_reads_what_its_parent_opened(weights, server):
    tensor = explorer.open(f"{server.url}/model.pt")["layer5.weight"]
    child = multiprocessing.get_context("fork").Process(target=tensor.numpy, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
