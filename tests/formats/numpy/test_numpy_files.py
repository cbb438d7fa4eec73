""".npy, .npz and CSV."""

from pathlib import Path

import numpy as np
import pytest
import torch

import explorer
from tests.formats.makers import (
    listed,
    side_data,
    unread,
)


def test_a_dict_that_numpy_saved_is_read():
    np.save("in.npy", {"conv1": [np.ones(2), np.zeros(1)]})
    assert listed("in.npy") == {"conv1/0": [1, 1], "conv1/1": [0]}


def test_every_array_of_an_npz_is_accounted_for():
    ragged = np.array([np.ones(1), np.ones(2)], object)
    np.savez("in.npz", ragged=ragged, names=["a"], fields=np.zeros(2, [("x", "f4")]))
    assert listed("in.npz") == {"ragged/0": [1], "ragged/1": [1, 1]}
    assert side_data("in.npz") == ["names/(values)"]
    assert unread("in.npz") == {"fields/(values)": False}


def test_an_edit_does_not_turn_an_array_of_objects_into_something_else(ckpt):
    np.savez("in.npz", a=np.ones(2), settings={"epoch": 1})
    ckpt("edit", "in.npz", "-o", "out.npz", "--set", "settings/epoch=2", status=2)
    assert not Path("out.npz").exists()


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


@pytest.fixture
def weight():
    weight = torch.randn(300, 301) * 1e-20
    torch.save({"model": {"w": weight.t(), "half": weight[0].bfloat16()}}, "in.pt")
    return weight


def test_one_tensor_saves_as_npy_exactly(weight, ckpt):
    ckpt("export", "in.pt", "--pick", "model/w", "-o", "w.npy")
    assert np.array_equal(np.load("w.npy"), weight.t())


def test_one_tensor_saves_as_csv_exactly(weight, ckpt):
    ckpt("export", "in.pt", "--pick", "model/w", "-o", "w.csv")
    assert np.array_equal(np.loadtxt("w.csv", "float32", delimiter=","), weight.t())


def test_bfloat16_as_npy_asks_for_a_wider_type(weight, ckpt):
    assert "--dtype float32" in ckpt("export", "in.pt", "--pick", "model/half", "-o", "h.npy", status=2).err


def test_bfloat16_saves_as_npy_in_float32(weight, ckpt):
    ckpt("export", "in.pt", "--pick", "model/half", "-o", "h.npy", "--dtype", "fp32")
    assert np.array_equal(np.load("h.npy"), weight[0].bfloat16().float())
