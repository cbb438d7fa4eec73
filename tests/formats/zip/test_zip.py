"""The zip container, and deflated streams."""

import gzip
import random
import zipfile

import numpy as np
import pytest
import torch

import explorer
from explorer.core.source import MemorySource
from explorer.formats.zip.inflate import GZIP, Inflated
from tests.formats.makers import (
    WEIGHTS,
    repack,
    views,
)


def test_a_stream_reads_right_in_any_order(monkeypatch):
    monkeypatch.setattr("explorer.formats.zip.inflate._MIN_MARK_SPACING", 1000)
    monkeypatch.setattr("explorer.formats.zip.inflate.CHUNK_BYTES", 1000)
    rng = random.Random(0)
    content = bytes(rng.choices(b"abcd", k=600_000))
    stream = Inflated(MemorySource(gzip.compress(content, 1)), 0, "It", GZIP)
    stream.measure(1 << 30)
    for start in rng.sample(range(590_000), 200):
        length = rng.randrange(10_000)
        assert stream.read(start, length) == content[start : start + length]


def test_a_zip_with_a_repeated_record_is_not_called_damaged():
    torch.save(WEIGHTS, "in.pt")
    with zipfile.ZipFile("in.pt", "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr("in/version", "3")
    with pytest.raises(explorer.Unreadable, match="two records called"):
        explorer.open("in.pt")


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


@pytest.fixture
def written():
    torch.save(views(), "in.pt")
    explorer.export("in.pt", "权重 1.pt")
    return "权重 1.pt"


def test_a_written_zip_is_valid(written):
    assert zipfile.ZipFile(written).testzip() is None


def test_a_written_zip_is_aligned_for_mapping(written):
    assert all(
        tensor.untyped_storage().data_ptr() % 64 == 0 for tensor in torch.load(written, mmap=True).values()
    )
