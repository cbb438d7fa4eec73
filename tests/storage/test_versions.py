"""A checkpoint on a web server that is saved again is never mixed with its old self."""

import shutil
from email.utils import formatdate
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import explorer
from explorer.core.paths import as_location
from explorer.storage import retries
from explorer.storage.locations import bytes_of
from tests.storage.shards import save_shards
from tests.support import files_here


@pytest.fixture
def opened(weights, server):
    return explorer.open(f"{server.url}/model.pt")


def save_again(weights):
    torch.save({key: -value for key, value in weights.items()}, "model.pt")


def test_an_untouched_file_is_reported_as_unchanged(opened):
    assert opened.changed_files() == []


def test_an_export_of_a_replaced_file_stops_and_leaves_nothing(opened, weights):
    save_again(weights)
    with pytest.raises(explorer.SourceChanged):
        explorer.export(opened, "out.pt")
    assert files_here() == ["model.pt"]


def test_a_replaced_file_is_reported(opened, weights):
    save_again(weights)
    assert opened.changed_files() == [(opened.path, "replaced")]


def test_a_deleted_file_is_reported(opened):
    Path("model.pt").unlink()
    assert opened.changed_files() == [(opened.path, "deleted")]


def test_a_change_is_noticed_where_the_server_names_no_version(server):
    save_file({"w": torch.zeros(100_000)}, "model.safetensors")
    server.rule = lambda name: {"ETag": None}
    checkpoint = explorer.open(f"{server.url}/model.safetensors")
    assert checkpoint.changed_files() == []
    save_file({"w": torch.ones(100_000)}, "model.safetensors")
    with pytest.raises(explorer.SourceChanged):
        checkpoint["w"].numpy()


def test_a_file_written_this_second_is_read_only_once_its_time_would_show_a_change(server, monkeypatch):
    monkeypatch.setattr(server.RequestHandlerClass, "date_time_string", lambda self: formatdate(1000))
    server.rule = lambda name: {"ETag": None, "Last-Modified": formatdate(1000)}
    save_file({"w": torch.zeros(100_000)}, "model.safetensors")
    monkeypatch.setattr(
        retries, "pause", lambda _: save_file({"w": torch.ones(100_000)}, "model.safetensors")
    )
    assert explorer.open(f"{server.url}/model.safetensors")["w"].numpy().min() == 1


@pytest.mark.parametrize("count", [4, 10_000])
def test_a_link_that_moves_to_a_newer_folder_during_opening_is_noticed(count, server):
    save_shards("old", 0, count)
    save_shards("new", 1, count)

    def latest(name):
        if name.startswith("latest/"):
            moved = sum("latest/model-00001" in path for path, _ in server.requests[:-1]) >= 1
            return 302, {"Location": "/" + name.replace("latest", "new" if moved else "old")}
        return None

    server.rule = latest
    with pytest.raises(explorer.SourceChanged):
        explorer.export(f"{server.url}/latest/", "out.safetensors")


def test_small_shards_that_are_saved_again_during_opening_are_noticed(server):
    save_shards("run", 0)

    def save_shards_again(name):
        if "00002-of" in name and sum(name in path for path, _ in server.requests) == 2:
            shutil.rmtree("run")
            save_shards("run", 1)

    server.rule = save_shards_again
    with pytest.raises(explorer.SourceChanged):
        explorer.export(f"{server.url}/run/", "out.safetensors")


def test_a_side_file_that_is_opened_twice_is_the_same_both_times(server):
    save_shards("run", 0)
    config = as_location(f"{server.url}/run/") / "config.json"
    bytes_of(config)
    shutil.rmtree("run")
    save_shards("run", 10)
    with pytest.raises(explorer.SourceChanged):
        bytes_of(config)
