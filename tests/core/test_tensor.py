import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from explorer.core import strided
from explorer.core.derived import Joined, Transposed
from explorer.core.dtypes import DTYPES
from explorer.core.regrouped import Picked, Run
from explorer.core.source import MemorySource
from explorer.core.tensor import Storage, StoredTensor

VALUES = np.arange(5000, dtype=np.int32)


def view(shape, strides, offset=0):
    storage = Storage(MemorySource(VALUES.tobytes()), VALUES.nbytes, DTYPES["int32"])
    return StoredTensor(storage, DTYPES["int32"], shape, strides, offset).checked()


@given(
    axes=st.lists(st.tuples(st.integers(0, 6), st.integers(0, 200)), max_size=4),
    offset=st.integers(0, 50),
    block=st.integers(1, 60),
    span=st.sampled_from([4, 64, 1 << 20]),
    gap=st.sampled_from([0, 100, 1 << 20]),
)
def test_any_view_reads_as_numpy_sees_it_whatever_the_memory_limits(axes, offset, block, span, gap):
    shape, strides = tuple(axis[0] for axis in axes), tuple(axis[1] for axis in axes)
    expected = np.lib.stride_tricks.as_strided(VALUES[offset:], shape, [4 * stride for stride in strides])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(strided, "_MAX_SPAN_BYTES", span)
        patch.setattr(strided, "_GAP_BYTES", gap)
        tensor = view(shape, strides, offset)
        blocks = list(tensor.blocks(block))
        assert all(part.size <= block for part in blocks)
        assert [value for part in blocks for value in part] == expected.ravel().tolist()
        assert b"".join(map(bytes, tensor.chunks())) == expected.tobytes()
        assert sorted(tensor.unordered().numpy().ravel()) == sorted(expected.ravel())


@given(st.integers(1, 30), st.integers(1, 40), st.integers(1, 200))
def test_split_transpose_and_join_undo_each_other_in_any_block_size(rows, columns, block):
    whole = view((3 * rows, columns), (columns, 1))
    parts = [Picked(whole, 0, [Run(part * rows, (part + 1) * rows)], "split") for part in range(3)]
    again = Transposed(Joined([Transposed(part) for part in parts], axis=1))
    assert np.concatenate(list(again.blocks(block))).tolist() == VALUES[: whole.numel].tolist()


@pytest.mark.parametrize(
    ("shape", "strides", "offset"),
    [((5001,), (1,), 0), ((2,), (-1,), 5), ((2,), (1,), 4999), ((2, 2), (1,), 0)],
)
def test_a_view_outside_its_storage_is_rejected(shape, strides, offset):
    with pytest.raises(ValueError, match="a tensor"):
        view(shape, strides, offset)
