"""Arrays of every dtype and range, as tensors in memory."""

import math

import numpy as np

import explorer
from explorer.analysis.measures.statistics import statistics_of_all
from explorer.analysis.scan.tasks import SMALL_ELEMENTS
from explorer.core.derived import Packed
from explorer.core.dtypes import DTYPES
from explorer.core.source import MemorySource
from explorer.core.tensor import StoredTensor

SIZE = 1_300_003


# A dtype, and the centre and spread of its values.
DISTRIBUTIONS = [
    (name, 20, 3) for name, dtype in DTYPES.items() if dtype.kind != "packed" and name != "complex32"
] + [
    ("float32", 0, 1e-25),
    ("float32", 1e-25, 1e-27),
    ("float32", 0, 1e-42),
    ("float32", 0, 0.02),
    ("float32", 1e6, 0.5),
    ("float32", 0, 5e37),
    ("float32", 0.3, 0),
    ("float16", 64_000, 200),
    ("float16", 0, 1e4),
    ("bfloat16", 0, 1e-25),
    ("bfloat16", 0, 5e37),
    ("float64", 1e12, 1e-2),
    ("float64", 0, 1e-200),
    ("float64", 0, 3e307),
    ("int64", 1e15, 1e3),
]


def stored(values):
    return StoredTensor.over(MemorySource(values.tobytes()), DTYPES[values.dtype.name], values.shape)


def drawn(name, centre, spread, seed):
    values = np.random.default_rng(seed).normal(centre, spread, SIZE)
    if name == "bool":
        return values > centre
    values = values + 1j * values[::-1] if "complex" in name else values
    return values.astype(DTYPES[name].numpy())


def exactly(values, spread):
    """In float64, scaled by a power of two so that nothing overflows."""
    scale = 2.0 ** math.frexp(spread or 1)[1]
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64) / scale, scale


def statistics(tensor):
    return next(statistics_of_all([tensor], explorer.Progress()))


def small_pair(rng):
    """Of any kind that is measured in a way of its own, and around the size where joining ends."""
    name = rng.choice(["float32"] * 5 + ["bfloat16", "float16", "float64", "int64", "bool"])
    size = rng.choice([0, 1, 2, 7, 100, SMALL_ELEMENTS, SMALL_ELEMENTS + 1, 20_000])
    centre, spread = rng.choice([(0, 1), (1e4, 0.1), (3, 0), (0, 1e-25)])
    a = rng.normal(centre, spread, size)
    b = [a, a + rng.normal(0, spread / 9, size), rng.normal(0, 1, size), -a, a * 0][rng.integers(5)]
    a, b = (values.astype(DTYPES[name].numpy()) for values in (a, b))
    if size and "float" in name and rng.random() < 0.2:
        b[-1] = rng.choice([np.nan, np.inf])
    return a, b


def small_pairs():
    """Many pairs of arrays, and the same as tensors. Every other B has no storage of its own."""
    rng = np.random.default_rng(0)
    arrays = [small_pair(rng) for _ in range(700)]
    tensors = [(stored(a), stored(b)) for a, b in arrays]
    tensors[::2] = [(a, Packed(b)) for a, b in tensors[::2]]
    return arrays, tensors
