"""A training run on disk."""

from pathlib import Path

import torch

from tests.support import Small, train


def basicsr_run(*steps):
    model = Small()
    optimizer = torch.optim.Adam(model.head.parameters(), 0.1)
    for folder in ("models", "training_states"):
        Path(folder).mkdir(exist_ok=True)
    for step in steps:
        train(model, optimizer)
        torch.save({"params": model.state_dict()}, f"models/net_g_{step}.pth")
        torch.save(
            {"iter": step, "psnr": step / 100, "optimizers": [optimizer.state_dict()], "schedulers": []},
            f"training_states/{step}.state",
        )
    return model
