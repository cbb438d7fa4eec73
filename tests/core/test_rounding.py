import numpy as np
import pytest

from explorer.core.dtypes import DTYPES
from explorer.core.rounding import rounded_as_torch


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
@pytest.mark.parametrize("first_bits", [0x0000_0000, 0x3300_0000, 0x3F80_0000, 0x7FFF_8000], ids=hex)
def test_the_kernel_rounds_as_numpy_does_also_subnormals_ties_and_nans(name, first_bits):
    values = (np.arange(0, 1 << 22, 1 << 11, dtype=np.uint32) + np.uint32(first_bits)).view(np.float32)
    rounded, _ = rounded_as_torch(values, DTYPES[name], "weight")
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(rounded.astype(np.float32), values.astype(rounded.dtype).astype("f4"))
