"""Saves a tree and checks it."""

import torch

import explorer
from tests.support import Small, train


def findings(root, level="error"):
    torch.save(root, "in.pt")
    return [finding for finding in explorer.check("in.pt").findings if finding["level"] == level]


def adam_run():
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
