"""The older and rarer ways in which torch saves."""

import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import explorer
from tests.formats.makers import (
    assert_usable,
    repack,
    write_torch_tar,
)
from tests.support import (
    Small,
    assert_same,
)

pytestmark = pytest.mark.filterwarnings("ignore")


def some_tensors():
    return {"w": torch.randn(30, 40).t(), "p": nn.Parameter(torch.ones(2)), "h": torch.randn(900).bfloat16()}


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", range(6))
def test_tensors_are_read_at_every_protocol_from_torch_save(protocol, zipped):
    torch.save(
        saved := some_tensors(), "in.pt", pickle_protocol=protocol, _use_new_zipfile_serialization=zipped
    )
    assert_usable("in.pt", saved)


@pytest.mark.parametrize("protocol", range(6))
def test_tensors_are_read_at_every_protocol_from_plain_pickle(protocol):
    Path("in.pkl").write_bytes(pickle.dumps(saved := some_tensors(), protocol))
    assert_usable("in.pkl", saved)
    assert_same(torch.load("out.pt"), saved)


@pytest.mark.parametrize("protocol", range(6))
def test_a_plain_pickle_of_tensors_is_not_called_dangerous(protocol):
    Path("in.pkl").write_bytes(pickle.dumps(some_tensors(), protocol))
    assert "could run commands" not in str(explorer.check("in.pkl"))


@pytest.mark.parametrize("protocol", range(2, 6))
def test_the_tensors_of_a_plain_pickle_stay_in_the_file(protocol):
    Path("in.pkl").write_bytes(pickle.dumps(some_tensors(), protocol))
    assert len(pickle.dumps(explorer.open("in.pkl")["w"])) < 1500


def test_the_first_tar_format_reads_as_torch_reads_it():
    write_torch_tar("old.pth")
    assert_usable("old.pth", torch.load("old.pth", weights_only=False))


def test_a_parameter_from_before_0_4_reads_as_torch_reads_it():
    class Early:
        def __reduce__(self):
            return nn.Parameter, (), (torch.arange(3.0), None, None, True, False)

    torch.save({"w": Early()}, "old.pth", _use_new_zipfile_serialization=False)
    assert_usable("old.pth", torch.load("old.pth", weights_only=False))


def test_big_endian_numbers_are_swapped_at_the_width_of_their_type():
    saved = {"wide": torch.tensor([1, 2], dtype=torch.uint32), "waves": torch.randn(2, dtype=torch.complex64)}
    torch.save(saved, "in.pt")

    def big(name, data):
        swapped = np.frombuffer(data, "u4").byteswap().tobytes() if "/data/" in name else data
        return b"big" if name.endswith("byteorder") else swapped

    repack("in.pt", "big.pt", big)
    assert_usable("big.pt", saved)


@pytest.mark.parametrize(
    "rename", [lambda name: name[3:], "a/b/{}".format, lambda name: name.replace("/", "\\")]
)
def test_a_zip_that_was_unpacked_and_packed_again_opens(rename):
    saved = Small().state_dict()
    torch.save(saved, "in.pt")
    with zipfile.ZipFile("in.pt") as old, zipfile.ZipFile("new.zip", "w", zipfile.ZIP_DEFLATED) as new:
        new.mkdir("__MACOSX")
        new.comment = b"x" * 5000
        for name in sorted(old.namelist()):
            new.writestr(rename(name), old.read(name))
    assert_usable("new.zip", saved)


def test_big_endian_file_reads_as_torch_reads_it():
    torch.save({"w": torch.randn(5)}, "in.pt")
    repack("in.pt", "big.pt", lambda name, data: b"big" if name.endswith("byteorder") else data)
    explorer.export("big.pt", "out.pt")
    assert_same(torch.load("out.pt"), torch.load("big.pt"))
