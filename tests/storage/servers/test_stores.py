"""The real s3fs against S3 on the loopback address, and a file system in memory for the other stores."""

import shutil
from pathlib import Path
from unittest import mock

import fsspec
import fsspec.config
import pytest
import torch
from fsspec.implementations.memory import MemoryFileSystem

import explorer
from explorer.core.paths import as_location
from explorer.storage.locations import children, is_file
from tests.servers.stores import S3
from tests.servers.web import serving
from tests.storage.shards import save_shards, values_of


@pytest.fixture
def s3(monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    save_shards("bucket/run", 1, count=10_000)
    with serving(S3) as running:
        options = {"endpoint_url": running.url, "key": "dummy", "secret": "dummy"}
        monkeypatch.setitem(fsspec.config.conf, "s3", options)
        yield running


def test_opening_again_sees_the_files_that_are_there_now(s3):
    assert values_of(explorer.open("s3://bucket/run")) == {1}
    shutil.rmtree("bucket/run")
    save_shards("bucket/run", 2, shards=3)
    assert values_of(explorer.open("s3://bucket/run")) == {2}


def test_a_folders_own_marker_is_not_one_of_its_files(s3):
    listed = children(as_location("s3://bucket/run"))
    assert {url.name for url in listed} == {path.name for path in Path("bucket/run").iterdir()}


@pytest.mark.parametrize("count", [4, 10_000])
def test_a_file_that_is_replaced_is_noticed_whatever_its_new_size(count, s3):
    checkpoint = explorer.open("s3://bucket/run/model-00001-of-00002.safetensors")
    shutil.rmtree("bucket/run")
    save_shards("bucket/run", 2, count)
    with pytest.raises(explorer.SourceChanged):
        values_of(checkpoint)


def test_reading_outlasts_the_stores_own_retries(s3):
    checkpoint = explorer.open("s3://bucket/run")
    s3.faults = [500] * 4
    assert values_of(checkpoint) == {1}


def test_a_part_that_is_refused_is_not_taken_for_absent(s3):
    torch.save({}, "bucket/run/optimizer.pt")
    s3.rule = lambda name: 403 if name.endswith("optimizer.pt") else None
    with pytest.raises(explorer.Unreadable, match=r"optimizer\.pt: permission denied"):
        explorer.open("s3://bucket/run")


@pytest.fixture
def opened_without_listing(s3):
    s3.rule = lambda name: None if Path(name).is_file() else 403
    return explorer.open("s3://bucket/run/model.safetensors.index.json")


def test_a_file_opens_without_the_right_to_list(opened_without_listing):
    assert values_of(opened_without_listing) == {1}


def test_without_the_right_to_list_a_forbidden_file_is_absent(opened_without_listing):
    assert not is_file(opened_without_listing.path.with_name("optimizer.pt"))


@pytest.fixture
def memory(weights):
    explorer.export("model.pt", "folder", max_shard_size="5MB")
    with mock.patch.multiple(MemoryFileSystem, store={}, pseudo_dirs=[""]):
        system = fsspec.filesystem("memory")
        for path in (Path("model.pt"), *Path("folder").iterdir()):
            system.pipe_file(f"/runs/{path}", path.read_bytes())
        yield system


def test_any_file_system_of_fsspec_opens_a_folder(memory):
    assert explorer.diff("memory://runs/folder", "model.pt").same


def test_any_file_system_of_fsspec_names_an_absent_file(memory):
    with pytest.raises(explorer.Unreadable, match="does not exist"):
        explorer.open("memory://runs/other.pt")


def test_any_file_system_of_fsspec_notices_a_change(memory):
    checkpoint = explorer.open("memory://runs/model.pt")
    memory.pipe_file("/runs/model.pt", Path("model.pt").read_bytes())
    with pytest.raises(explorer.SourceChanged):
        checkpoint["layer5.weight"].numpy()
