"""Blocks that other threads compute while a file is written."""

import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import explorer
from explorer.core import ahead, workers
from explorer.core.derived import Cast, Joined, Packed, Scaled, Transposed
from explorer.core.dtypes import DTYPES
from explorer.core.errors import Refused
from explorer.core.source import MemorySource
from explorer.core.tensor import StoredTensor

CHANGES = [
    Packed,
    Transposed,
    lambda tensor: Scaled(tensor, 2),
    lambda tensor: Joined([tensor, Scaled(tensor, -1), tensor]),
    lambda tensor: Joined([tensor, tensor], axis=1),
]


@pytest.fixture(scope="module", autouse=True)
def small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("explorer.core.tensor.BLOCK", 16)
        patch.setattr("explorer.core.tensor._BLOCK_ACROSS_ROWS", 24)
        patch.setattr(ahead, "_BUNDLE_BYTES", 32)
        patch.setattr(ahead, "_LEAST_ELEMENTS", 4)
        yield


def matrix(rows, columns, start=0):
    values = np.arange(start, start + rows * columns, dtype=np.float32)
    return StoredTensor.over(MemorySource(values.tobytes()), DTYPES["float32"], (rows, columns))


@given(
    st.lists(st.tuples(st.integers(0, 7), st.integers(1, 7), st.lists(st.sampled_from(CHANGES), max_size=3))),
    st.integers(1, 3),
    st.data(),
)
def test_each_tensor_gets_its_own_bytes_in_any_order_of_asking(made, jobs, data):
    tensors = []
    for rows, columns, changes in made:
        tensor = matrix(rows, columns, start=100 * len(tensors))
        for change in changes:
            tensor = change(tensor)
        tensors.append(tensor)
    asked = data.draw(st.just(tensors) | st.permutations(tensors * 2))
    with workers.exactly(jobs), ahead.Ahead(tensors) as blocks:
        for tensor in asked:
            assert b"".join(map(bytes, blocks.chunks(tensor))) == tensor.numpy().tobytes()


def test_a_refusal_on_another_thread_reaches_the_writer():
    too_large = Cast(matrix(20, 20, start=65400), DTYPES["float16"], "w")
    with (
        workers.exactly(2),
        ahead.Ahead([too_large]) as blocks,
        pytest.raises(Refused, match="w holds 65520"),
    ):
        list(blocks.chunks(too_large))


@pytest.mark.parametrize("suffix", ["safetensors", "pt", "npz", "pdparams"])
def test_every_writer_has_its_tensors_computed_on_other_threads(suffix, monkeypatch):
    tied = torch.randn(8, 8)
    weights = {"embed_tokens.weight": tied, "lm_head.weight": tied, "fc.weight": torch.randn(8, 8)}
    torch.save(weights | {"fc.bias": torch.randn(8)}, "in.pt")
    readers, read = set(), Cast.read
    monkeypatch.setattr(Cast, "read", lambda *given: readers.add(threading.current_thread()) or read(*given))
    with workers.exactly(2):
        explorer.export("in.pt", f"out.{suffix}", dtype="float16")
    assert readers
    assert threading.current_thread() not in readers
