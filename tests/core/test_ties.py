import random

from explorer.core.derived import Transposed
from explorer.core.dtypes import DTYPES
from explorer.core.source import MemorySource
from explorer.core.tensor import Storage, StoredTensor
from explorer.core.ties import ties_among

FLOAT = DTYPES["float32"]


def test_each_later_name_of_a_view_leads_to_its_first_name():
    chance = random.Random(0)
    for _ in range(200):
        storages = [Storage(MemorySource(bytes(32)), 32, FLOAT) for _ in range(5)]
        views = [(chance.randrange(5), chance.randrange(2), chance.random() < 0.1) for _ in range(6)]
        named = []
        for name, (storage, offset, is_transposed) in zip("abcdef", views, strict=True):
            tensor = StoredTensor(storages[storage], FLOAT, (2, 2), (2, 1), offset)
            named.append((name, Transposed(tensor) if is_transposed else tensor))
        firsts = {name: "abcdef"[views.index(view)] for name, view in zip("abcdef", views, strict=True)}
        assert ties_among(named) == {name: first for name, first in firsts.items() if name != first}
