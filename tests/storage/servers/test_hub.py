"""The real huggingface_hub, against a Hub on the loopback address."""

import json
import pickle

import fsspec.config
import pytest
from huggingface_hub import constants

import explorer
from explorer.core.paths import as_location
from explorer.storage.locations import bytes_of, glob
from explorer.storage.servers import hub as hub_module
from tests.hugging_face import files_in, pipeline
from tests.servers.stores import Hub
from tests.servers.web import serving
from tests.storage.shards import save_shards, values_of

OLD, NEW = "a" * 40, "b" * 40


@pytest.fixture
def hub(server, monkeypatch):
    save_shards(OLD, 1, count=10_000)
    save_shards(NEW, 2, count=10_000)
    with serving(Hub) as running:
        running.head, running.cdn = OLD, server
        monkeypatch.setitem(fsspec.config.conf, "hf", {"endpoint": running.url, "token": "SECRET"})
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield running


@pytest.mark.parametrize(
    "address",
    [
        "hf://org/model",
        "hf://org/model@main/",
        "hf://org/model@refs/pr/1/model.safetensors.index.json",
        "{hub}/org/model/resolve/main/",
        "{hub}/org/model/resolve/refs%2Fpr%2F1/model.safetensors.index.json?download=true",
    ],
)
def test_a_push_during_opening_is_seen_only_by_the_next_opening(address, hub):
    location = as_location(address.format(hub=hub.url))
    hub.cdn.rule = lambda name: setattr(hub, "head", NEW)
    assert values_of(explorer.open(location)) == {1}
    assert values_of(explorer.open(location)) == {2}


def test_side_files_are_from_the_commit_that_was_opened(hub):
    folder = explorer.open("hf://org/model").path.parent
    hub.head = NEW
    (config,) = glob(folder, "config.*")
    assert json.loads(b"".join(bytes_of(config).chunks())) == {"save": 1}


def test_a_side_file_is_shown_without_its_commit(hub):
    (config,) = glob(explorer.open("hf://org/model").path.parent, "config.*")
    assert str(config) == "hf://org/model/config.json"


def test_another_process_reads_the_same_commit(hub):
    sent = pickle.dumps(explorer.open("hf://org/model")["w1"])
    hub.head = NEW
    hub.cdn.faults = [403]
    hub_module._hub.cache_clear()
    assert set(pickle.loads(sent).numpy()) == {1}


def test_a_push_is_reported_as_a_change(hub):
    checkpoint = explorer.open("hf://org/model/model-00001-of-00002.safetensors")
    assert checkpoint.changed_files() == []
    hub.head = NEW
    assert checkpoint.changed_files() == [(checkpoint.path, "replaced")]


def test_each_file_spends_one_request_of_the_quota(hub):
    values_of(explorer.open("hf://org/model"))
    assert sum("/resolve/" in path for path, _ in hub.requests) == 3


def test_the_token_goes_to_the_hub_alone(hub):
    values_of(explorer.open("hf://org/model"))
    assert {login for _, login in hub.requests} == {"Bearer SECRET"}
    assert {login for _, login in hub.cdn.requests} == {None}


def test_a_refusal_is_not_remembered(hub):
    hub.head = None
    with pytest.raises(explorer.Unreadable, match="or it is private"):
        explorer.open("hf://org/model")
    hub.head = OLD
    assert values_of(explorer.open("hf://org/model")) == {1}


@pytest.mark.parametrize("fault", ["reset", 429, 522])
def test_each_kind_of_request_is_tried_again(fault, hub):
    hub.rule = lambda name: fault if len(hub.requests) % 4 in (1, 2) else None
    assert values_of(explorer.open("hf://org/model")) == {1}


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("hf://org/model/other.pt", "hf://org/model/other.pt does not exist"),
        ("hf://org/model/sub/other.pt", "does not exist"),
        ("hf://org/model@other/", "no such repository or revision"),
        ("hf://org", "hf://OWNER/NAME"),
    ],
)
def test_a_wrong_address_is_named(address, cause, hub, ckpt):
    assert cause in ckpt("info", address, status=2).err


def test_a_hub_that_is_down_is_not_tried_again_on_opening(hub, pauses):
    with serving() as gone:
        fsspec.config.conf["hf"]["endpoint"] = gone.url
    with pytest.raises(explorer.Unreadable, match="refused"):
        explorer.open("hf://org/model")
    assert pauses == []


@pytest.mark.parametrize("address", ["hf://org/model", "{hub}/org/model/resolve/main/model_index.json"])
def test_a_pipeline_is_exported_with_all_its_files(address, hub):
    hub.head = pipeline("c" * 40).name
    explorer.export(hub.head, "local/")
    explorer.export(address.format(hub=hub.url), "remote/")
    assert files_in("remote") == files_in("local")
