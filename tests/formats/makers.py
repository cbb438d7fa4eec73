"""Checkpoints as the real libraries save them, and what several test modules ask of them."""

import io
import pickle
import struct
import tarfile
import zipfile
from pathlib import Path

import dill
import numpy as np
import safetensors.torch
import torch
from torch import nn
from torch.package import PackageExporter

import explorer
from tests.support import (
    Small,
    raw_bytes,
)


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


WEIGHTS = Small().state_dict()


DUMPS = {
    "zip": torch_bytes,
    "legacy": lambda saved: torch_bytes(saved, _use_new_zipfile_serialization=False),
    "pickle": pickle.dumps,
    "safetensors": safetensors.torch.save,
}


def tar_bytes(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def export_warnings(source, out, **options):
    """The warnings, as one text."""
    return " ".join(explorer.export(source, out, force=True, **options).plan.warnings)


def dump(value, name, protocol=4):
    Path(name).write_bytes(pickle.dumps(value, protocol))


def load_whole(name):
    return torch.load(name, weights_only=False)


class Call:
    def __init__(self, function, *args):
        self.reduced = function, args

    def __reduce__(self):
        return self.reduced


def assert_usable(path, expected):
    """It lists these tensors, and checks, diffs, exports and travels to another process."""
    with explorer.open(path) as checkpoint:
        sent = pickle.loads(pickle.dumps(checkpoint.tensors))
        assert {key: (one.shape, one.numpy().tobytes()) for key, one in sent} == {
            key: (tuple(one.shape), raw_bytes(torch.as_tensor(one))) for key, one in expected.items()
        }
    assert explorer.check(path).healthy
    assert explorer.diff(path, path).same
    out = "out.pdparams" if checkpoint.format.framework == "paddle" else "out.pt"
    explorer.export(path, out, force=True)
    assert explorer.diff(path, out).same


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.small, self.out = nn.Embedding(9, 4), Small(), nn.Linear(3, 3, bias=False)
        self.register_buffer("kept", torch.ones(3))

    def forward(self, tokens):
        return self.out(self.small(self.embed(tokens)) * self.kept)


def special_tensors():
    dense = torch.randn(4, 6) * (torch.rand(4, 6) > 0.5)
    scales, zeros = torch.rand(6) + 0.1, torch.arange(6)
    return {
        "coo": dense.to_sparse(),
        "parameter": nn.Parameter(dense.to_sparse()),
        "repeats": torch.sparse_coo_tensor([[2, 0, 2]], [[1, 2], [3, 4], [5, 6]], (3, 2)),
        "none": torch.zeros(2, 2).to_sparse(),
        "csr": dense.bfloat16().to_sparse_csr(),
        "csc": dense.to_sparse_csc(),
        "bsr": dense.to_sparse_bsr((2, 3)),
        "bsc": dense.to_sparse_bsc((2, 2)),
        "batched": torch.stack([dense, 2 * dense]).to_sparse_csr(),
        **{
            str(dtype): torch.quantize_per_tensor(dense, 0.125, 3, dtype).t()
            for dtype in (torch.qint8, torch.quint8, torch.qint32)
        },
        "channels": torch.quantize_per_channel(dense, scales, zeros, 1, torch.qint8),
    }


def write_torch_tar(path):
    """As torch 0.1 did. The second tensor is a transposed view of a view of the storage."""

    def pickled(*values):
        return b"".join(pickle.dumps(value, 2) for value in values)

    storages = pickled(1, (10, "cpu", torch.FloatStorage)) + struct.pack("<q8f", 8, *range(8))
    tensors = pickled(2, (20, 10, torch.FloatTensor)) + struct.pack("<4q", 1, 8, 1, 0)
    tensors += pickled((21, 11, torch.FloatTensor)) + struct.pack("<6q", 2, 2, 2, 1, 2, 1)
    root = b"\x80\x02}(U\x01aU\x0220QU\x01bU\x0221Qu."
    members = {"storages": storages + pickled([(11, 10, 2, 6)]), "tensors": tensors, "pickle": root}
    Path(path).write_bytes(tar_bytes({"sys_info": pickled({}), **members}))


def load_with_dill(path):
    return torch.load(path, weights_only=False, pickle_module=dill)


class Member:
    """It is made from its owner, who holds it."""

    def __init__(self, owner):
        self.owner, self.size = owner, 3

    def __reduce__(self):
        return Member, (self.owner,), {"size": 4}


def random_bits(name, shape=(3, 4)):
    dtype = getattr(torch, name)
    bits = torch.randint(0, 2 if name == "bool" else 256, (*shape, dtype.itemsize), dtype=torch.uint8)
    return bits.view(dtype).squeeze(-1)


def views():
    base = torch.randn(4, 5, 6, 2)
    waves = torch.randn(3, dtype=torch.complex64)
    return {
        "base": base,
        "transposed": base.permute(2, 0, 3, 1),
        "sliced": base[1:, ::2, 3],
        "expanded": base[0, 0, 0].expand(3, 2),
        "channels_last": torch.randn(2, 3, 4, 4).contiguous(memory_format=torch.channels_last),
        "scalar": base[1, 1, 1, 1],
        "empty": torch.empty(0, 3),
        "conjugate": waves.conj(),
        "negative": waves.clone().conj().imag,
        "parameter": torch.nn.Parameter(base[0]),
    }


def repack(source, target, change=lambda name, data: data, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", compression) as new:
        for name in reversed(old.namelist()):
            new.writestr(name, change(name, old.read(name)))
