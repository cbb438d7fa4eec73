import gc

import pytest
import torch

from tests.documents.owner import Owner


@pytest.fixture
def unopened():
    torch.save({"w": torch.ones(3), "epoch": 1, "step": 1}, "in.pth")
    owner = Owner("in.pth")
    yield owner
    vars(owner).clear()
    gc.collect()


@pytest.fixture
def owner(unopened):
    unopened.open()
    unopened.finish()
    return unopened
