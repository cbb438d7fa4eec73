"""safetensors, against the real library."""

import json
import struct
from pathlib import Path

import pytest
import safetensors
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import explorer
from explorer.core.dtypes import DTYPES
from explorer.core.errors import Unreadable
from tests.formats.makers import (
    random_bits,
)


@pytest.fixture
def every_dtype():
    saved = {name: random_bits(name) for name, dtype in DTYPES.items() if dtype.safetensors}
    save_file(saved, "in.bin", {"format": "pt", "note": "é"})
    return saved


def test_safetensors_is_known_under_any_name(every_dtype):
    assert explorer.info("in.bin")["format"] == "safetensors"


def test_every_safetensors_dtype_goes_both_ways(every_dtype):
    explorer.export("in.bin", "between.pt")
    explorer.export("between.pt", "out.safetensors")
    for loaded in (torch.load("between.pt"), load_file("out.safetensors")):
        for name, tensor in every_dtype.items():
            assert loaded[name].dtype == tensor.dtype
            assert torch.equal(loaded[name].view(torch.uint8), tensor.view(torch.uint8))


def test_a_safetensors_copy_keeps_the_metadata(every_dtype):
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


@pytest.mark.parametrize(("dtype", "shape"), [("U8", [3]), ("F6_E2M3", [4]), ("F4", [2, 3])])
def test_what_safetensors_accepts_is_not_called_damaged(dtype, shape):
    header = f' {{"a":{{"dtype":"{dtype}","shape":{shape},"data_offsets":[0,3]}}}}'.encode()
    Path("a.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + b"123")
    assert safetensors.safe_open("a.safetensors", "np").keys() == ["a"]
    if dtype == "U8":
        assert explorer.check("a.safetensors").healthy
    else:
        with pytest.raises(Unreadable, match=f"holds a as {dtype}"):
            explorer.open("a.safetensors")
