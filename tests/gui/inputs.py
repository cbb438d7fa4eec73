"""Files for the window's tests to open."""

import shutil
from pathlib import Path

import torch
from safetensors.torch import save_file

from explorer.core.resources import resource
from tests.support import Small, train

SAMPLE = resource("samples/epoch_2.pth")
EARLIER = resource("samples/epoch_1.pth")


def copy_samples():
    shutil.copytree(resource("samples"), ".", dirs_exist_ok=True)


def trainer_folder():
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    Path("run").mkdir()
    save_file(model.state_dict(), "run/model.safetensors", {"format": "pt"})
    torch.save(optimizer.state_dict(), "run/optimizer.pt")
    Path("run/config.json").write_text("{}")
    return "run"
