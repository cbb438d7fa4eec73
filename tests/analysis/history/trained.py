"""Small runs that are really trained, and that can be made to go wrong."""

import math
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import nn

STEPS = 5
# The backbone's rate rises this many times at epoch 4.
JUMP = 300
OPTIMIZERS = {
    "sgd": lambda groups: torch.optim.SGD(groups, 0.03, momentum=0.9),
    "adam": lambda groups: torch.optim.AdamW(groups, 0.004),
}


@contextmanager
def _on_one_thread():
    """On tensors this small, torch's threads only wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@_on_one_thread()
def trained_run(
    kind="adam",
    *,
    seed=0,
    epochs=9,
    jump=None,
    nan_at=None,
    schedule=None,
    before=None,
    kept=None,
    bare=False,
):
    """Saves run/epoch_N.pth. `before` is called with the epoch, the model and the optimizer."""
    torch.manual_seed(seed)
    backbone = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 16), nn.Tanh())
    model = nn.Sequential()
    model.backbone, model.head = backbone, nn.Linear(16, 4)
    nn.init.zeros_(model.head.bias)
    optimizer = OPTIMIZERS[kind]([{"params": part.parameters()} for part in model])
    scheduler = schedule(optimizer) if schedule else None
    teacher = torch.randn(8, 4)
    Path("run").mkdir()
    for epoch in range(1, epochs + 1):
        if jump and epoch == 4:
            optimizer.param_groups[0]["lr"] *= jump
        if before:
            before(epoch, model, optimizer)
        for _ in range(STEPS):
            inputs = torch.randn(32, 8) * (math.nan if epoch == nan_at else 1)
            loss = nn.functional.mse_loss(model(inputs), inputs @ teacher)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if scheduler:
                scheduler.step()
        whole = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}
        if kept is None or epoch in kept:
            torch.save(whole["model"] if bare else whole | {"loss": loss.item()}, f"run/epoch_{epoch}.pth")
