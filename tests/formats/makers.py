"""Checkpoints as the real libraries save them."""

import io
import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.package import PackageExporter

import explorer


def torch_bytes(saved, **options):
    torch.save(saved, buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def listed(path):
    with explorer.open(path) as checkpoint:
        return {name: tensor.numpy().tolist() for name, tensor in checkpoint.tensors}


def as_lists(tensors, prefix=""):
    return {prefix + name: tensor.tolist() for name, tensor in tensors.items()}


def unread(path):
    """Whether each unread part is needed, by its name."""
    with explorer.open(path) as checkpoint:
        return {one.name: one.needed for one in checkpoint.unread}


def side_data(path):
    with explorer.open(path) as checkpoint:
        return [one.name for one in checkpoint.side_data]


def records_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_zip(path, records):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in records.items():
            archive.writestr(name, content)


def local_model():
    """Its classes cannot be imported, and its functions have closures."""
    factor = 3

    class Base(nn.Module):
        def forward(self, x):
            return x + 1

    class Net(Base):
        def __init__(self):
            super().__init__()
            self.fc = nn.Linear(3, 2)
            self.register_buffer("kept", torch.rand(2))
            self.register_buffer("cache", torch.ones(2), persistent=False)
            self.scale = lambda x: x * factor * self.kept

        def forward(self, x):
            return self.scale(self.fc(super().forward(x)))

    return Net()


def odd_arrays():
    return {
        "plain": np.arange(300.0),
        "fortran": np.asfortranarray(np.arange(6, dtype="f4").reshape(2, 3)),
        "objects": np.array([None, {"inner": np.arange(3)}], object),
        "text": np.array(["a", "bcd"]),
        "fields": np.zeros(40, [("x", "f8"), ("n", "i2")]),
        "dates": np.array(["2020-01-01"], "M8[D]"),
        "big-endian": np.arange(3, dtype=">i4"),
        "empty": np.zeros((0, 2)),
        "no axes": np.array(2.5),
    }


class Exportable(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.norm = nn.Linear(4, 4), nn.Linear(4, 4), nn.BatchNorm1d(4)
        self.second.weight = self.first.weight
        self.turned = nn.Parameter(torch.randn(4, 5).t())
        self.narrow = nn.Parameter(torch.randn(4).bfloat16())
        self.register_buffer("cache", torch.arange(4.0), persistent=False)

    def forward(self, x):
        return self.norm(self.second(self.first(x))) * self.cache + self.turned[0] + self.narrow


def save_exported(model, path, **options):
    torch.export.save(
        torch.export.export(model.eval(), (torch.ones(2, 4),)), buffer := io.BytesIO(), **options
    )
    Path(path).write_bytes(buffer.getvalue())


def save_package(path, model=None):
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3)) if model is None else model
    with PackageExporter(path) as package:
        package.extern("**")
        package.save_pickle("net", "model.pkl", model)
        package.save_pickle("net", "extra", {"epoch": 3, "first": next(model.parameters())})
        package.save_text("config", "notes.txt", "hello")
