import argparse
import collections
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import explorer
from explorer.core.dtypes import DTYPES
from tests.support import Small, assert_same, raw_bytes, tagged

DENSE = [name for name in DTYPES if not name.startswith("q")]


def random_bits(name, shape=(3, 4)):
    dtype = getattr(torch, name)
    bits = torch.randint(0, 2 if name == "bool" else 256, (*shape, dtype.itemsize), dtype=torch.uint8)
    return bits.view(dtype).squeeze(-1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", DENSE)
def test_every_dtype_is_read_and_written_bit_for_bit(name):
    tensor = random_bits(name)
    expected = tensor.view(torch.uint8).numpy().tobytes()
    torch.save({"t": tensor}, "in.pt")
    with explorer.open("in.pt") as checkpoint:
        assert (checkpoint["t"].dtype.name, checkpoint["t"].numpy().tobytes()) == (name, expected)
    explorer.export("in.pt", "out.pt")
    loaded = torch.load("out.pt", mmap=True)["t"]
    assert (loaded.dtype, loaded.view(torch.uint8).numpy().tobytes()) == (tensor.dtype, expected)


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


@pytest.mark.parametrize(("zipped", "protocol"), [(True, 2), (True, 5), (False, 1), (False, 2), (False, 4)])
def test_views_keep_their_values_strides_and_sharing(zipped, protocol):
    saved = views()
    torch.save(saved, "in.bin", _use_new_zipfile_serialization=zipped, pickle_protocol=protocol)
    with explorer.open("in.bin") as checkpoint:
        assert checkpoint.format.name == ("torch-zip" if zipped else "torch-legacy")
        assert {path: tensor.numpy().tobytes() for path, tensor in checkpoint.tensors} == {
            key: raw_bytes(tensor) for key, tensor in saved.items()
        }
    explorer.export("in.bin", "out.pt")
    for loaded in (torch.load("out.pt"), torch.load("out.pt", mmap=True)):
        assert_same(loaded, saved)
        assert loaded["sliced"].stride() == saved["sliced"].stride()
        assert loaded["sliced"].untyped_storage().data_ptr() == loaded["base"].untyped_storage().data_ptr()


plain_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.binary()
    | st.just(torch.arange(3)),
    lambda inner: (
        st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text() | st.integers(), inner)
    ),
    max_leaves=20,
)


@given(plain_values, st.sampled_from([2, 4]))
def test_any_root_comes_back_and_passes_weights_only(root, protocol):
    torch.save(root, "in.pt", pickle_protocol=protocol)
    explorer.export("in.pt", "out.pt", force=True)
    assert_same(torch.load("out.pt", weights_only=True), root)


class Outer:
    class Nested:
        def __init__(self):
            self.size = 3


class Slotted:
    __slots__ = ("value",)


class Tagged(torch.Tensor):
    pass


class Stack(list):
    pass


@pytest.mark.parametrize("protocol", [2, 4])
def test_unknown_objects_are_browsable_and_written_back_unharmed(protocol):
    model, slotted, noted = Small(), Slotted(), torch.ones(2)
    slotted.value, noted.note, model.owner = 7, "kept", [model]
    saved = {
        "args": argparse.Namespace(lr=0.1, root=Path("data")),
        "model": model,
        "objects": [Outer.Nested(), slotted, Stack([1, 2]), torch.ones(2).as_subclass(Tagged), noted],
        "plain": [
            collections.defaultdict(list, a=[1]),
            collections.Counter("aab"),
            frozenset({1}),
            {2},
            bytearray(b"x"),
            1j,
            range(3),
        ],
        "numpy": [np.float64(0.5), np.arange(900.0), np.array(["a", None])],
        "special": [torch.eye(2).to_sparse(), torch.empty(2, device="meta"), torch.Size([2]), torch.float16],
    }
    torch.save(saved, "in.pt", pickle_protocol=protocol)
    with explorer.open("in.pt") as checkpoint:
        assert (checkpoint["args/lr"], checkpoint["objects/1/value"]) == (0.1, 7)
        assert checkpoint["model/_modules/head/_parameters/weight"].shape == (3, 5)
    report = explorer.export("in.pt", "out.pt")
    assert "weights_only=False" in report.plan.notes[0]
    loaded = torch.load("out.pt", weights_only=False)
    assert (loaded["args"], loaded["plain"]) == (saved["args"], saved["plain"])
    assert_same(loaded["model"].state_dict(), model.state_dict())
    assert loaded["model"].owner[0] is loaded["model"]
    assert [type(one) for one in loaded["objects"]] == [type(one) for one in saved["objects"]]
    nested, slotted, stack, _, noted = loaded["objects"]
    assert (nested.size, slotted.value, stack, noted.note) == (3, 7, [1, 2], "kept")
    assert all(np.array_equal(*pair) for pair in zip(loaded["numpy"], saved["numpy"], strict=True))
    assert torch.equal(loaded["special"][0].to_dense(), torch.eye(2))
    assert loaded["special"][2:] == saved["special"][2:]


class Trap:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_nothing_from_the_file_is_run_even_by_verify(ckpt):
    torch.save({"weights": Small().state_dict(), "trap": Trap()}, "trap.pt")
    assert "mkdir" in ckpt("info", "trap.pt").out
    assert "stand-ins" in ckpt("export", "trap.pt", "-o", "out.pt", "--verify").out
    assert not Path("ran").exists()


def test_listing_imports_no_framework_no_qt_and_no_numpy():
    torch.save(Small().state_dict(), "in.pt")
    code = "import sys; from explorer.cli.main import run; run(['info', 'in.pt']); print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "explorer.api" in modules
    assert not {"torch", "paddle", "PySide6", "numpy"} & set(modules)


@pytest.mark.parametrize("device", ["cuda:3", "mps", "npu:0"])
def test_any_device_tag_is_shown_and_exported_as_cpu(device):
    with tagged(device):
        torch.save({"w": torch.ones(2)}, "in.pt")
    assert explorer.info("in.pt")["tensors"][0]["device"] == device
    explorer.export("in.pt", "out.pt")
    assert torch.load("out.pt")["w"].tolist() == [1, 1]


def repack(source, target, change=lambda name, data: data, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", compression) as new:
        for name in reversed(old.namelist()):
            new.writestr(name, change(name, old.read(name)))


def test_deflated_zip_reads_in_any_order():
    weight = torch.randn(1500, 1000).round()
    torch.save({"turned": weight.t(), "weight": weight}, "in.pt")
    repack("in.pt", "small.pt", compression=zipfile.ZIP_DEFLATED)
    with explorer.open("small.pt") as checkpoint:
        for row in (1400, 3, 700, 701):
            assert np.array_equal(
                checkpoint["weight"].read((slice(row, row + 1), slice(0, 1000)))[0], weight[row]
            )
        assert np.array_equal(checkpoint["turned"].numpy(), weight.t())


def test_big_endian_file_reads_as_torch_reads_it():
    torch.save({"w": torch.randn(5)}, "in.pt")
    repack("in.pt", "big.pt", lambda name, data: b"big" if name.endswith("byteorder") else data)
    explorer.export("big.pt", "out.pt")
    assert_same(torch.load("out.pt"), torch.load("big.pt"))


def test_written_zip_is_valid_and_aligned():
    torch.save(views(), "in.pt")
    explorer.export("in.pt", "权重 1.pt")
    assert zipfile.ZipFile("权重 1.pt").testzip() is None
    assert all(
        tensor.untyped_storage().data_ptr() % 64 == 0
        for tensor in torch.load("权重 1.pt", mmap=True).values()
    )
