"""Failures that pass do not end a job, and those that last are never taken for something else."""

import threading
from contextlib import ExitStack
from email.utils import formatdate
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import explorer
from explorer.core.errors import Unreachable
from explorer.storage import retries
from tests.servers.web import serving
from tests.support import assert_same, files_here


@pytest.mark.parametrize("fault", ["reset", "no body", 408, 429, 500, 502, 503, 504, 520, 522, 524])
def test_a_fault_that_repeats_ends_neither_opening_nor_an_export(fault, weights, server):
    server.faults = [fault] * 4
    checkpoint = explorer.open(f"{server.url}/model.pt")
    server.faults = [None, *[fault] * 6]
    explorer.export(checkpoint, "out.pt")
    assert_same(torch.load("out.pt"), weights)


def test_a_stall_is_tried_again(weights, server, monkeypatch):
    monkeypatch.setattr(retries, "TIMEOUT_SECONDS", 0.5)
    server.faults = [None, "stall"]
    assert explorer.diff(f"{server.url}/model.pt", "model.pt").same


def test_a_server_that_restarts_does_not_end_an_export(weights, monkeypatch):
    with serving() as server:
        server.rule = lambda name: {"Connection": "close"}
        checkpoint = explorer.open(f"{server.url}/model.pt")
    with ExitStack() as later:
        monkeypatch.setattr(retries, "pause", lambda _: later.enter_context(serving(port=server.server_port)))
        values = checkpoint["layer5.weight"].numpy()
    assert (values == weights["layer5.weight"].numpy()).all()


def test_a_closed_port_is_not_tried_again_on_opening(pauses):
    with serving() as gone:
        pass
    with pytest.raises(explorer.Unreadable, match="Cannot connect"):
        explorer.open(f"{gone.url}/model.pt")
    assert pauses == []


@pytest.mark.parametrize("status", [400, 401, 403, 404])
def test_a_plain_refusal_is_not_tried_again(status, server):
    server.rule = lambda name: status
    with pytest.raises(explorer.Unreadable):
        explorer.open(f"{server.url}/model.pt")
    assert len(server.requests) == 1


def test_opening_gives_up_after_a_quarter_of_a_minute(server, pauses):
    server.rule = lambda name: 503
    with pytest.raises(explorer.Unreadable, match="answers 503"):
        explorer.open(f"{server.url}/model.pt")
    assert pauses == [0.25, 0.5, 1, 2, 4, 8]


def test_an_export_gives_up_after_three_minutes_and_leaves_nothing(weights, server, pauses):
    checkpoint = explorer.open(f"{server.url}/model.pt")
    server.rule = lambda name: 503
    with pytest.raises(Unreachable, match="answers 503"):
        explorer.export(checkpoint, "out.pt")
    assert 180 <= sum(pauses) < 200
    assert files_here() == ["model.pt"]


@pytest.mark.parametrize(
    ("asked", "taken"), [("40", 40), ("soon", 0.25), ("-1", 0.25), (formatdate(0), 0.25)]
)
def test_retry_after_is_obeyed(asked, taken, weights, server, pauses):
    server.faults = [(429, {"Retry-After": asked})]
    explorer.open(f"{server.url}/model.pt")
    assert pauses == [taken]


def test_retry_after_may_be_a_date_by_the_servers_clock(weights, server, pauses, monkeypatch):
    monkeypatch.setattr(server.RequestHandlerClass, "date_time_string", lambda self: formatdate(1000))
    server.faults = [(503, {"Retry-After": formatdate(1090, usegmt=True)})]
    explorer.open(f"{server.url}/model.pt")
    assert pauses == [90]


def test_a_pause_can_be_cancelled(server):
    server.rule = lambda name: (429, {"Retry-After": 500})
    progress = explorer.Progress()
    threading.Timer(0.2, progress.cancel).start()
    with pytest.raises(explorer.Cancelled):
        explorer.open(f"{server.url}/model.pt", progress=progress)


@pytest.mark.parametrize("fault", [403, 503])
def test_check_does_not_take_a_failing_server_for_damage(fault, weights, server, impatient):
    checkpoint = explorer.open(f"{server.url}/model.pt")
    server.rule = lambda name: fault
    with pytest.raises(Unreachable):
        explorer.check(checkpoint)


def test_a_failing_server_is_not_taken_for_an_unchanged_file(weights, server, impatient):
    checkpoint = explorer.open(f"{server.url}/model.pt")
    server.rule = lambda name: 503
    with pytest.raises(Unreachable):
        checkpoint.changed_files()


@pytest.fixture
def trainer_folder():
    Path("run").mkdir()
    save_file({"w": torch.ones(3)}, "run/model.safetensors")
    torch.save({"state": {}, "param_groups": [{"lr": 0.1, "params": [0]}]}, "run/optimizer.pt")


@pytest.mark.parametrize("status", [401, 403, 500])
def test_a_part_that_is_refused_is_not_taken_for_absent(status, trainer_folder, server, impatient):
    server.rule = lambda name: status if name == "run/optimizer.pt" else None
    with pytest.raises(explorer.Unreadable, match=r"run/optimizer\.pt"):
        explorer.open(f"{server.url}/run/")


@pytest.mark.parametrize(
    "forbidden", [lambda name: not Path(name).exists(), lambda name: "/." in name], ids=["absent", "hidden"]
)
def test_a_server_that_forbids_a_whole_kind_of_name_still_opens(forbidden, trainer_folder, server):
    server.rule = lambda name: 403 if forbidden(name) else None
    assert list(explorer.open(f"{server.url}/run/").parts) == ["model.safetensors", "optimizer.pt"]


def test_a_folder_that_needs_a_login_says_so(server):
    server.rule = lambda name: 401
    with pytest.raises(explorer.Unreadable, match="permission denied"):
        explorer.open(f"{server.url}/run/")
