"""When the census searches, and how deep."""

from sacred_guard.model import MemorySnapshot
from sacred_guard.monitor.heap.trigger import SearchTrigger


def depths_for(megabytes, explained_share=0.0, excused=None):
    """The depth of each search, for snapshots that are an hour apart."""
    trigger, depths = SearchTrigger(notable_bytes=1e6), []
    for hour, grown in enumerate(each * 1e6 for each in [0, *megabytes]):
        age = hour * 3600
        trigger.excuse(1e6 * (excused or {}).get(hour, 0))
        snapshot = MemorySnapshot(age, hour, rss_bytes=1e9 + grown, reserved_bytes=2e9 + grown)
        trigger.note(snapshot, explained_share * grown, age)
        trigger.begin()
        if trigger.is_due(age, is_slower=False):
            depths.append(trigger.take_up(age))
    return depths


def test_a_fast_leak_is_searched_deeper_each_time():
    assert depths_for(range(50, 500, 50)) == list(range(1, 10))


def test_a_slow_leak_reaches_every_depth_in_turn():
    depths = depths_for([0.1 * hour for hour in range(250)])
    assert [depth for depth in depths if depth > 1] == [2, 3, 4, 5, 6, 7, 8]


def test_a_small_rise_after_memory_has_settled_gets_a_shallow_search():
    assert depths_for([4, 4, 6.5, 6.5, 6.5, 6.5, 8, 8]) == [1, 2, 1]


def test_one_large_rise_does_not_make_the_searches_for_later_small_ones_deep():
    assert depths_for([500, 500, 501.2, 501.2, 502.4, 503.6]) == [1, 1, 2, 1]


def test_growth_that_a_holder_explains_is_not_searched():
    assert depths_for(range(50, 500, 50), explained_share=0.9) == []


def test_the_guards_own_memory_is_not_searched():
    assert depths_for([0, 5, 5, 5]) == [1]
    assert depths_for([0, 5, 5, 5], excused={2: 5}) == []


def test_a_leak_is_searched_although_the_guard_takes_memory_before_every_snapshot():
    assert depths_for(range(5, 30, 5), excused=dict.fromkeys(range(6), 1)) == [1, 2, 3, 4, 5]
