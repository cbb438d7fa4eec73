"""A file that the disk will not tell of is not taken to be absent."""

import errno
import os
from pathlib import Path

import pytest
import torch

import explorer


@pytest.fixture
def denied_optimizer(monkeypatch):
    """As for a link into a folder that may not be entered. Modes would not stop root."""
    Path("run").mkdir()
    torch.save({"weight": torch.ones(2)}, "run/pytorch_model.bin")
    real = os.stat

    def stat(path, **how):
        if str(path).endswith("optimizer.pt"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(path, **how)

    monkeypatch.setattr(os, "stat", stat)


def test_its_folder_does_not_open_without_it(denied_optimizer):
    with pytest.raises(explorer.Unreadable, match="Permission denied"):
        explorer.open("run")


def test_a_check_of_its_other_half_says_that_it_could_not_look(denied_optimizer):
    (unread,) = explorer.check("run/pytorch_model.bin").unread
    assert "could not be looked for" in unread["reason"]
