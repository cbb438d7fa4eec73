"""A failure names its cause and the next step, and never the credentials."""

import sys
from pathlib import Path
from unittest import mock

import fsspec
import pytest
import torch

from explorer.storage import retries
from explorer.storage.servers.registry import server_kind
from tests.servers.web import serving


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


def test_a_web_page_is_named(server, ckpt):
    Path("page.html").write_text("<html>")
    server.faults = ["no ranges"]
    assert "is a web page" in ckpt("info", f"{server.url}/page.html", status=2).err


def test_an_empty_file_is_named(server, ckpt):
    Path("empty.pt").touch()
    assert "is empty" in ckpt("info", f"{server.url}/empty.pt", status=2).err


def test_a_closed_port_is_named(ckpt):
    with serving() as gone:
        pass
    assert "Cannot connect" in ckpt("info", f"{gone.url}/a.pt", status=2).err


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_missing_file_system_names_its_extra(scheme, ckpt):
    with mock.patch.object(fsspec, "url_to_fs", side_effect=ImportError) as missing:
        error = ckpt("info", f"{scheme}://bucket/a.pt", status=2).err
    missing.assert_called()
    assert f"checkpoint-explorer[{scheme}]" in error


@pytest.mark.parametrize(("scheme", "package"), [("sftp", "asyncssh"), ("hf", "huggingface_hub")])
def test_a_missing_library_names_its_extra(scheme, package, server, ckpt, monkeypatch):
    server_kind(scheme).load()
    assert package in sys.modules
    monkeypatch.delitem(sys.modules, server_kind(scheme).module)
    monkeypatch.setitem(sys.modules, package, None)
    error = ckpt("info", server.url.replace("http", scheme) + "/a.pt", status=2).err
    assert f"checkpoint-explorer[{scheme}]" in error
