"""A kind of server is one module and one row."""

import tomllib
from pathlib import Path

import pytest

import explorer
from explorer.storage.servers import registry
from explorer.storage.servers.registry import SERVER_KINDS, ServerKind
from tests.storage.shards import save_shards, values_of


@pytest.fixture
def add_row(monkeypatch):
    return lambda row: monkeypatch.setattr(registry, "SERVER_KINDS", (*SERVER_KINDS, row))


def test_a_new_kind_opens_a_folder(add_row):
    add_row(ServerKind(("toy",), "tests.storage.servers.toy"))
    save_shards("run", 1)
    assert values_of(explorer.open("toy://run")) == {1}


def test_a_new_kind_names_its_extra_where_its_library_is_missing(add_row):
    add_row(ServerKind(("toy",), "tests.storage.servers.absent", extra="toy"))
    with pytest.raises(explorer.Unreadable, match=r"checkpoint-explorer\[toy\]"):
        explorer.open("toy://run")


def test_an_unknown_scheme_is_told_of_every_kind(add_row):
    add_row(ServerKind(("toy",), "tests.storage.servers.toy"))
    with pytest.raises(explorer.Unreadable, match="Use https, s3, gs, sftp, hf or toy"):
        explorer.open("nonesuch://run")


@pytest.mark.parametrize("kind", SERVER_KINDS, ids=lambda kind: kind.schemes[0])
def test_each_row_names_a_module_that_is_a_server(kind):
    server = kind.load()
    assert callable(server.fetch)
    assert callable(server.is_folder)
    assert hasattr(server, "names_in") == kind.has_listings


def test_each_extra_is_one_that_the_package_has():
    project = tomllib.loads(Path(explorer.__file__).parents[1].joinpath("pyproject.toml").read_text())
    extras = {kind.extra for kind in SERVER_KINDS if kind.extra}
    assert extras <= project["project"]["optional-dependencies"].keys()
