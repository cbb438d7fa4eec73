"""A saved run for the tests of edits."""

import pytest
from torch import optim

from tests.support import Small, save_run, train, two_groups


@pytest.fixture
def run():
    model = Small()
    optimizer = optim.AdamW(two_groups(model, name="head"), lr=0.1, weight_decay=0.01)
    train(model, optimizer)
    save_run(
        "in.pth",
        model,
        optimizer,
        optim.lr_scheduler.CosineAnnealingLR(optimizer, 9),
        epoch=3,
        meta={"tag": "a", "ok": True},
    )
    return model, optimizer
