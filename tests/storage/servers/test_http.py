"""Files on a web server: which answers are accepted, and who sees the credentials."""

import base64
import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import explorer
from explorer.core.paths import as_location
from explorer.output.options import ExportOptions
from tests.servers.web import serving
from tests.support import Small, assert_same


@pytest.fixture
def signed_url(server):
    torch.save(Small().state_dict(), "model.pt")
    return server.url.replace("//", "//me:SECRET%2F@") + "/model.pt?sig=SECRET%2F%3D"


def test_credentials_are_never_printed_or_saved(signed_url, ckpt):
    url = signed_url
    printed = [
        ckpt("info", url, "--json"),
        ckpt("diff", url, "model.pt", "--json", "--html", "report.html"),
        ckpt("export", url, "-o", "out.pt", "--like", url, "--save-recipe", "recipe.json", "--json"),
        ckpt("export", url, url, "-o", "{stem}.npz", status=2),
        ckpt("export", "model.pt", "-o", url, status=2),
        ckpt("history", url, status=2),
        ckpt("info", "model.pt", url, status=2),
        ckpt("info", url.replace("%2F@", "/x@"), status=2),
        ExportOptions(like=url).without_credentials(),
        as_location(url),
        [Path(name).read_text() for name in ("recipe.json", "report.html")],
    ]
    assert "SECRET" not in repr(printed)


def test_a_recipe_keeps_the_rest_of_a_signed_url(signed_url, server, ckpt):
    ckpt("export", signed_url, "-o", "out.pt", "--like", signed_url, "--save-recipe", "recipe.json")
    assert json.loads(Path("recipe.json").read_text())["like"] == f"{server.url}/model.pt"


def test_credentials_reach_the_server_as_they_were_typed(signed_url, server, ckpt):
    ckpt("info", signed_url)
    ckpt("diff", signed_url, "model.pt")
    ckpt("export", signed_url, "-o", "out.pt", "--like", signed_url)
    login = "Basic " + base64.b64encode(b"me:SECRET/").decode()
    assert set(server.requests) == {("/model.pt?sig=SECRET%2F%3D", login)}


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


@pytest.fixture
def cdn_after_redirect(weights, server):
    with serving() as cdn:
        server.rule = lambda name: (302, {"Location": f"{cdn.url}/{name}?sig=a%2F%27%7e"})
        assert explorer.diff(server.url.replace("//", "//me:SECRET@") + "/model.pt", "model.pt").same
    return cdn


def test_a_redirect_is_followed_once(cdn_after_redirect, server):
    assert len(server.requests) == 1


def test_a_redirects_target_gets_its_own_signature_and_no_credentials(cdn_after_redirect):
    assert set(cdn_after_redirect.requests) == {("/model.pt?sig=a%2F%27%7e", None)}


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
