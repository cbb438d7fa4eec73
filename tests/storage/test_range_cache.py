"""The cache of remote ranges."""

import pytest

from explorer.storage.range_cache import CachedRange, RangeCache


@pytest.fixture
def cache():
    made = RangeCache(most_bytes=10, most_ranges=3)
    made.add(CachedRange("a", 0, 4))
    made.add(CachedRange("b", 0, 2, was_read=True))
    return made


def test_a_range_serves_only_its_own_file_and_offsets(cache):
    assert cache.holding("a", 3).stop == 4
    assert cache.holding("a", 4) is None
    assert cache.holding("b", 3) is None


def test_a_read_that_carries_on_belongs_to_the_same_stream(cache):
    assert cache.stream_at("a", 6) is cache.holding("a", 0).stream
    assert cache.stream_at("c", 6) is not cache.holding("a", 0).stream


@pytest.mark.parametrize("lengths", [[5], [1, 1]], ids=["too many bytes", "too many ranges"])
def test_the_range_that_was_used_longest_ago_goes_first(lengths, cache):
    cache.holding("a", 0)
    for length in lengths:
        cache.add(CachedRange("c", 0, length))
    assert cache.holding("b", 0) is None
    assert cache.holding("a", 0)


def test_a_range_that_was_read_to_its_end_goes_before_one_that_waits(cache):
    cache.holding("b", 0).was_read_to_end = True
    cache.add(CachedRange("c", 0, 5))
    assert cache.holding("a", 0)


def test_what_was_read_and_dropped_is_missing_only_to_a_new_pass(cache):
    cache.holding("a", 0)
    cache.add(CachedRange("b", 4, 9))
    assert cache.missing("b", range(12)) == [range(2, 4), range(9, 12)]
    cache.need_again("b", 1)
    assert cache.missing("b", range(12)) == [range(4), range(9, 12)]


def test_forgetting_a_file_keeps_the_others(cache):
    cache.forget("a")
    assert cache.holding("a", 0) is None
    assert cache.holding("b", 0)
