import os
from pathlib import Path

import pytest
import torch

from explorer.storage import retries
from tests.servers.fence import Fence
from tests.servers.web import serving

_FENCE = Fence()


@pytest.fixture(autouse=True)
def only_own_servers(own_home):
    with _FENCE.raised():
        yield


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    """No test sees the settings or credentials of whoever runs it."""
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("AWS_", "GOOGLE_", "HF_", "SSH_", "NETRC")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    return Path(home)


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE_SECONDS", 0.001)


@pytest.fixture
def impatient(monkeypatch):
    """Each request gets two tries."""
    monkeypatch.setattr(retries, "OPENING_SECONDS", 0)
    monkeypatch.setattr(retries, "READING_SECONDS", 0)


@pytest.fixture
def pauses(monkeypatch):
    """The pauses that are asked for. They take no time, but move the clock that retries go by."""
    taken = []
    monkeypatch.setattr(retries, "FIRST_PAUSE_SECONDS", 0.25)
    monkeypatch.setattr(retries, "pause", taken.append)
    monkeypatch.setattr("tenacity.time", type("Clock", (), {"monotonic": lambda: sum(taken)}))
    return taken


@pytest.fixture
def server():
    with serving() as running:
        yield running


@pytest.fixture
def weights():
    made = {f"layer{number}.weight": torch.randn(250, 1000) for number in range(12)}
    torch.save(made, "model.pt")
    os.utime("model.pt", (1e9, 1e9))
    return made
