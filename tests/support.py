"""Models and helpers that several test files use."""

import json
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest
import torch
from torch import nn

PROJECT = Path(__file__).parents[1]
CORPUS = PROJECT.parent / "shared" / "corpus"
needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus of real checkpoints is not here")
RUNS = CORPUS.with_name("runs")
needs_runs = pytest.mark.skipif(not RUNS.is_dir(), reason="the samples of real trainers are not here")


def corpus(*formats):
    manifest = CORPUS / "manifest.json"
    entries = json.loads(manifest.read_text()) if manifest.exists() else []
    return [pytest.param(entry, id=entry["file"]) for entry in entries if entry["format"] in formats]


def lenet(nn):
    """The same 14-key network in either framework."""
    base, conv = (nn.Module, nn.Conv2d) if nn is torch.nn else (nn.Layer, nn.Conv2D)
    pool = (nn.MaxPool2d if nn is torch.nn else nn.MaxPool2D)(2)

    class Features(base):
        def __init__(self):
            super().__init__()
            self.conv1, self.conv2 = conv(3, 6, 5), conv(6, 16, 5)

        def forward(self, x):
            return pool(self.conv2(pool(self.conv1(x).tanh())).tanh()).flatten(1)

    class Net(Features):
        def __init__(self):
            super().__init__()
            self.fc1, self.fc2, self.fc3 = nn.Linear(400, 120), nn.Linear(120, 84), nn.Linear(84, 10)
            self.test = Features()

        def forward(self, x):
            return self.fc3(self.fc2(self.fc1(super().forward(x) + self.test(x)).tanh()).tanh())

    return Net()


class Small(nn.Module):
    def __init__(self, classes=3):
        super().__init__()
        self.backbone = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Linear(6, 5))
        self.head = nn.Linear(5, classes)

    def forward(self, x):
        return self.head(self.backbone(x))


def two_groups(model, **head):
    return [{"params": model.backbone.parameters()}, {"params": model.head.parameters(), **head}]


def train(model, optimizer, steps=2, scheduler=None, seed=0):
    """Steps on seeded gradients, which need no forward pass."""
    generator = torch.Generator().manual_seed(seed)
    for _ in range(steps):
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.grad = torch.randn(parameter.shape, generator=generator).to(parameter.dtype)
        optimizer.step()
        if scheduler:
            scheduler.step()


def save_run(path, model, optimizer, scheduler=None, **more):
    saved = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), **more}
    torch.save(saved | ({"scheduler": scheduler.state_dict()} if scheduler else {}), path)
    return path


def three_group_run():
    """SGD groups of 88, 4 and 1 parameters at lr 0.1, 0.1 and 1.0."""
    model = nn.ModuleDict(
        {
            "backbone": nn.Sequential(*(nn.Linear(4, 4) for _ in range(44))),
            "neck": nn.Sequential(nn.Linear(4, 6), nn.Linear(6, 5)),
            "classifier": nn.Linear(5, 3, bias=False),
        }
    )
    groups = [
        {"params": part.parameters(), "lr": lr}
        for part, lr in zip(model.values(), (0.1, 0.1, 1.0), strict=True)
    ]
    return model, torch.optim.SGD(groups, momentum=0.9, weight_decay=0.0005)


@contextmanager
def tagged(device):
    """Makes torch.save write the tag that it would write on that device."""
    with mock.patch("torch.serialization.location_tag", return_value=device):
        yield


def raw_bytes(tensor):
    dense = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.detach().reshape(-1))
    return dense.view(torch.uint8).numpy().tobytes() if dense.numel() else b""


def assert_same(ours, theirs):
    """Bit for bit, through nested containers."""
    assert type(ours) is type(theirs)
    if isinstance(theirs, torch.Tensor):
        assert (ours.dtype, ours.shape, ours.requires_grad) == (
            theirs.dtype,
            theirs.shape,
            theirs.requires_grad,
        )
        assert raw_bytes(ours) == raw_bytes(theirs)
    elif isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        assert getattr(ours, "_metadata", None) == getattr(theirs, "_metadata", None)
        for key in theirs:
            assert_same(ours[key], theirs[key])
    elif isinstance(theirs, list | tuple):
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other)
    else:
        assert ours == theirs or (ours != ours and theirs != theirs)


def files_here():
    return sorted(path.name for path in Path().iterdir())
