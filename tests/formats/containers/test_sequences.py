"""Files that were saved into several times."""

import io
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

from explorer.formats.containers import sequences
from tests.formats.makers import (
    DUMPS,
    WEIGHTS,
    listed,
    torch_bytes,
    unread,
    write_zip,
)


def npy_bytes(value):
    np.save(buffer := io.BytesIO(), value)
    return buffer.getvalue()


def test_saves_in_a_row_are_a_list():
    ones = torch.ones(1)
    saves = [
        pickle.dumps(np.zeros(1)),
        npy_bytes([2]),
        DUMPS["legacy"](ones),
        pickle.dumps(7),
        torch_bytes(3 * ones),
    ]
    Path("in.pkl").write_bytes(b"".join(saves))
    assert listed("in.pkl") == {"0": [0], "1": [2], "2": [1], "4": [3]}
    assert unread("in.pkl") == {}


def test_edits_are_not_saved_as_the_first_of_several_pickles(ckpt):
    Path("in.pkl").write_bytes(pickle.dumps({"epoch": 1}) * 2)
    assert "Export it" in ckpt("edit", "in.pkl", "-o", "out.pkl", "--set", "0/epoch=2", status=2).err


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        (b"\n", {}),
        (b"raw weights", {"the rest of the file": False}),
        (pickle.dumps(np.ones(9))[:-9], {"the rest of the file": True}),
    ],
    ids=["padding", "unknown", "cut"],
)
@pytest.mark.parametrize("first", [pickle.dumps({}), npy_bytes([1]), DUMPS["legacy"](WEIGHTS)], ids=range(3))
def test_what_follows_a_save_is_accounted_for(first, rest, expected):
    Path("in.pkl").write_bytes(first + rest)
    assert unread("in.pkl") == expected


def test_saves_past_the_stated_number_are_named_as_unread(monkeypatch):
    monkeypatch.setattr(sequences, "MAX_SAVES", 2)
    Path("in.pkl").write_bytes(pickle.dumps({}) * 3)
    assert unread("in.pkl") == {"1/the rest of the file": False}


def test_what_follows_a_members_save_is_not_read_as_a_save_of_the_archive():
    write_zip("in.npz", {"a.npy": npy_bytes([1]) + npy_bytes([2])})
    assert listed("in.npz") == {"a": [1]}
    assert unread("in.npz") == {"a/the rest of the file": False}
