"""Small models and checkpoints, and a way to tell one state of a folder from another."""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn

from tests.support import Small, train, two_groups


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm, self.head = nn.Embedding(9, 4), nn.BatchNorm1d(4), nn.Linear(4, 9)
        self.head.weight = self.embed.weight
        self.head.bias = nn.Parameter(torch.randn(100_000)[5:14])


def wrapped(model, *names):
    for name in reversed(names):
        model = nn.ModuleDict({name: model})
    return model


def weights(value, count=3):
    return {f"layer{n}.bias": torch.full((100,), float(value)) for n in range(count)}


def trainer_folder(name, seed=0):
    torch.manual_seed(seed)
    model, folder = Small(), Path(name)
    optimizer = torch.optim.AdamW(two_groups(model), 0.1)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1)
    train(model, optimizer, scheduler=scheduler, seed=seed)
    folder.mkdir(parents=True)
    save_file(model.state_dict(), folder / "model.safetensors", {"format": "pt"})
    torch.save(optimizer.state_dict(), folder / "optimizer.pt")
    torch.save(scheduler.state_dict(), folder / "scheduler.pt")
    (folder / "trainer_state.json").write_text(json.dumps({"global_step": 2, "log_history": []}))
    (folder / "config.json").write_text(json.dumps({"seed": seed}))
    return folder


def contents(folder="."):
    """The bytes of every file, by its path inside the folder."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in sorted(Path(folder).rglob("*"))
        if path.is_file()
    }
