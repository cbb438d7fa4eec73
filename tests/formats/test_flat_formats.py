import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import explorer
from explorer.core.dtypes import DTYPES
from tests.formats.test_pytorch import random_bits


def test_every_safetensors_dtype_goes_both_ways():
    saved = {name: random_bits(name) for name, dtype in DTYPES.items() if dtype.safetensors}
    save_file(saved, "in.bin", {"format": "pt", "note": "é"})
    assert explorer.info("in.bin")["format"] == "safetensors"
    explorer.export("in.bin", "between.pt")
    explorer.export("between.pt", "out.safetensors")
    for loaded in (torch.load("between.pt"), load_file("out.safetensors")):
        for name, tensor in saved.items():
            assert loaded[name].dtype == tensor.dtype
            assert torch.equal(loaded[name].view(torch.uint8), tensor.view(torch.uint8))
    explorer.export("in.bin", "copy.safetensors")
    assert safe_open("copy.safetensors", "pt").metadata() == {"format": "pt", "note": "é"}


@pytest.mark.parametrize(
    ("entries", "data", "cause"),
    [
        ({"a": ("F32", [2], [0, 4])}, 4, "shape of a does not match"),
        ({"a": ("F32", [1], [4, 8])}, 8, "a does not start"),
        ({"a": ("F32", [1], [0, 4]), "b": ("F32", [1], [0, 4])}, 4, "b does not start"),
        ({"a": ("F32", [1], [0, 4])}, 2, "cut short"),
        ({"a": ("F32", [1], [0, 4])}, 9, "after its last tensor"),
        ({"a": ("F33", [1], [0, 4])}, 4, "unknown dtype F33"),
        ({"a": ("F32", [-1], [4, 0])}, 4, "impossible shape"),
        ({"a": ("F32", None, [0, 4])}, 4, "entry of a is incomplete"),
    ],
)
def test_malformed_safetensors_header_names_its_fault(entries, data, cause):
    header = json.dumps(
        {
            key: dict(zip(("dtype", "shape", "data_offsets"), entry, strict=True))
            for key, entry in entries.items()
        }
    )
    Path("bad.safetensors").write_bytes(len(header).to_bytes(8, "little") + header.encode() + bytes(data))
    with pytest.raises(explorer.Unreadable, match=cause):
        explorer.open("bad.safetensors")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_goes_both_ways(save):
    rng = np.random.default_rng(0)
    saved = {
        "c": rng.normal(size=(700, 600)),
        "fortran": np.asfortranarray(rng.normal(size=(3, 4))),
        "big": np.arange(4, dtype=">i4"),
        "one": np.float16(2),
    }
    save("in.npz", **saved, labels=np.array(["a", None]))
    report = explorer.export("in.npz", "out.npz", verify=True)
    assert "labels" in report.plan.warnings[0]
    loaded = np.load("out.npz")
    assert list(loaded) == list(saved)
    assert all(np.array_equal(loaded[key], saved[key]) for key in saved)


def test_one_tensor_saves_as_npy_and_csv_exactly(ckpt):
    weight = torch.randn(300, 301) * 1e-20
    torch.save({"model": {"w": weight.t(), "half": weight[0].bfloat16()}}, "in.pt")
    for name in ("w.npy", "w.csv"):
        ckpt("export", "in.pt", "--pick", "model/w", "-o", name)
    assert np.array_equal(np.load("w.npy"), weight.t())
    assert np.array_equal(np.loadtxt("w.csv", "float32", delimiter=","), weight.t())
    assert "--dtype float32" in ckpt("export", "in.pt", "--pick", "model/half", "-o", "h.npy", status=2).err
    ckpt("export", "in.pt", "--pick", "model/half", "-o", "h.npy", "--dtype", "fp32")
    assert np.array_equal(np.load("h.npy"), weight[0].bfloat16().float())
