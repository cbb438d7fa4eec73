"""The cache of remote ranges."""

import pytest

from explorer.storage.range_cache import CachedRange, RangeCache


@pytest.fixture
def cache():
    made = RangeCache(most_bytes=10, most_ranges=3)
    made.keep(CachedRange("a", 0, b"0123"))
    made.keep(CachedRange("b", 0, b"45"))
    return made


def test_a_range_serves_only_its_own_file_and_offsets(cache):
    assert cache.holding("a", 3).data == b"0123"
    assert cache.holding("a", 4) is None
    assert cache.holding("b", 3) is None


def test_a_read_that_carries_on_learns_how_long_the_last_range_was(cache):
    assert cache.longest_ending_at("a", 4) == 4
    assert cache.longest_ending_at("b", 4) == 0


@pytest.mark.parametrize("more", [[b"56789"], [b"6", b"7"]], ids=["too many bytes", "too many ranges"])
def test_the_range_that_was_used_longest_ago_goes_first(more, cache):
    cache.holding("a", 0)
    for data in more:
        cache.keep(CachedRange("c", 0, data))
    assert cache.holding("b", 0) is None
    assert cache.holding("a", 0)


def test_forgetting_a_file_keeps_the_others(cache):
    cache.forget("a")
    assert cache.holding("a", 0) is None
    assert cache.holding("b", 0)
