"""The search for what grows, and the limits of the machine."""

import collections
import gc
import os
import queue
import sys
import threading
import time
import weakref

import numpy as np
import pandas as pd
import pytest

from sacred_guard.monitor import gpu
from sacred_guard.monitor.growth import walk
from sacred_guard.monitor.growth.census import Census
from sacred_guard.monitor.growth.resources import Resources
from sacred_guard.monitor.growth.type_counts import TypeCounts, count_types
from sacred_guard.monitor.machine import Cgroup, thread_cpu


class Owner:
    pass


def grown(space, grow):
    """What two walks find to have grown, by name."""

    def lengths():
        search = walk.Walk()
        search.add("train()", space)
        search.run(float("inf"))
        return search.lengths

    before = lengths()
    grow()
    holders = [
        walk.describe(p, space) for p, length in lengths().items() if length > before.get(p, length)
    ]
    return {holder.name: holder for holder in holders}


def test_a_container_is_named_by_its_owner_with_the_chain_to_it():
    agent = Owner()
    agent.parts = {"critic": Owner()}
    frames = agent.parts["critic"].frames = []
    found = grown({"agent": agent}, lambda: frames.extend(np.zeros(1_000) for _ in range(9)))
    holder = found["Owner.frames"]
    assert holder.chain == "train(): agent.parts['critic'].frames" and holder.limit is None
    assert holder.item_bytes == pytest.approx(8_000, rel=0.05) and not holder.logger


def test_a_bound_is_noticed():
    replay = Owner()
    replay.capacity, replay.storage, recent = 500, [], collections.deque(maxlen=70)
    found = grown(
        {"replay": replay, "recent": recent}, lambda: (replay.storage.append(1), recent.append(1))
    )
    assert (found["Owner.storage"].limit, found["recent"].limit) == (500, 70)


def test_a_tensors_graph_is_weighed():
    torch = pytest.importorskip("torch")
    weight, losses, numbers = torch.ones(1, requires_grad=True), [], []

    def grow():
        losses.extend((weight * torch.ones(100_000)).sum() for _ in range(8))
        numbers.extend(loss.detach() for loss in losses)

    found = grown({"losses": losses, "numbers": numbers}, grow)
    assert found["losses"].item_bytes > 400_000 > 2_000 > found["numbers"].item_bytes


def test_a_data_frame_is_weighed_alone_and_in_a_list():
    table, parts = Owner(), []
    table.rows = pd.DataFrame({"step": np.arange(10), "loss": np.ones(10)})

    def grow():
        table.rows = pd.concat([table.rows] * 10_000, ignore_index=True)
        parts.extend(table.rows.copy() for _ in range(4))

    found = grown({"table": table, "parts": parts}, grow)
    assert found["Owner.rows"].length == pytest.approx(1.6e6, rel=0.05)
    assert found["parts"].item_bytes == pytest.approx(1.6e6, rel=0.05)


def test_none_of_the_users_code_runs():
    calls = []

    class Watchful(list):
        def __getattribute__(self, name):
            calls.append(name)

        __len__ = __iter__ = __sizeof__ = __eq__ = __repr__ = lambda *_: calls.append("called")

    watchful, defaults = Watchful(), collections.defaultdict(list)
    found = grown(
        {"items": watchful, "defaults": defaults}, lambda: list.append(watchful, Watchful())
    )
    assert list(found) == ["items"] and not calls and not defaults


def test_the_census_collects_nothing_and_keeps_nothing_alive():
    census, thing = Census({}), Owner()
    alive, collections_before = weakref.ref(thing), gc.get_stats()[2]["collections"]
    gc.disable()
    try:
        census.look(1, True)
        del thing
        assert alive() is None and gc.get_stats()[2]["collections"] == collections_before
    finally:
        gc.enable()


def test_counting_types_does_not_upset_a_thread_that_builds_tuples():
    stop, errors = threading.Event(), []

    def build():
        try:
            while not stop.is_set():
                tuple(str(number) for number in range(3_000))
        except SystemError as error:
            errors.append(error)

    thread = threading.Thread(target=build)
    thread.start()
    counted = [count_types() for _ in range(10)]
    stop.set()
    thread.join()
    assert not errors and all(each is None or each[0]["dict"] > 0 for each in counted)


def test_descriptors_and_threads_are_reported_once_they_have_risen(tmp_path):
    resources, stop = Resources(Cgroup()), threading.Event()
    assert resources.read(0, 0, ()).holders == ()
    files = [(tmp_path / f"shard{number}").open("w") for number in range(30)]
    for _ in range(10):
        threading.Thread(target=stop.wait).start()
    names = {holder.name for holder in resources.read(1, 1, ()).holders}
    stop.set()
    for file in files:
        file.close()
    assert names == {"threads", "open file descriptors"}


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {
                "job/cpu.max": "150000 100000",
                "job/memory.max": "5000",
                "job/memory.stat": "anon 1000\nfile 3000",
                "job/step/cpu.max": "max 100000",
            },
        ),
        (
            "3:cpu:/job\n4:memory:/job",
            {
                "cpu/job/cpu.cfs_quota_us": "150000",
                "cpu/job/cpu.cfs_period_us": "100000",
                "memory/job/memory.limit_in_bytes": "5000",
                "memory/job/memory.stat": "total_rss 1000",
            },
        ),
    ],
)
def test_cgroup_limits_are_respected(tmp_path, membership, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    cgroup = Cgroup(tmp_path, membership)
    assert (cgroup.usable_cores(12), cgroup.usable_cores(1), cgroup.free_bytes()) == (1.5, 1, 4000)


def test_cuda_memory_is_read_only_where_it_is_in_use():
    torch = pytest.importorskip("torch")
    assert gpu.cuda_memory() == (None, None) and not torch.cuda.is_initialized()
    if torch.cuda.is_available():
        held = torch.zeros(1_000_000, device="cuda")
        assert gpu.cuda_memory()[0] >= 4 * len(held)


def test_a_list_on_a_class_is_found():
    class Registry:
        seen = [0]  # noqa: RUF012

    assert "Registry.seen" in grown({"Registry": Registry}, lambda: Registry.seen.append(1))


def test_a_suspended_generators_locals_are_found_and_it_is_not_kept_alive():
    def batches():
        cache = []
        while True:
            cache.append(np.zeros(100))
            yield

    census, generator = Census({"batches": batches.__code__}), batches()
    for elapsed in 1, 2, 4:
        next(generator)
        census._credit = 1
        chains = [holder.chain for holder in census.look(elapsed, False)]
    assert "batches(): cache" in chains
    reference = weakref.ref(generator)
    del generator
    assert reference() is None


def looks(census, grow, memory_is_rising=True):
    """The holders of the last of a few looks, none of which is short of time."""
    for elapsed in 1, 2, 4, 8:
        grow()
        census._credit = 1
        holders = census.look(elapsed, memory_is_rising)
    return holders


@pytest.mark.parametrize("keeps", [True, False])
def test_a_linked_structure_is_counted_by_its_class(keeps):
    class Link:
        __slots__ = ("before",)

    def grow():
        for _ in range(2_000):
            link = Link()
            link.before, chain.last = chain.last if keeps else None, link

    chain = Owner()
    chain.last = None
    counts = [holder.length for holder in looks(Census({}), grow) if holder.name == "Link"]
    assert counts == [pytest.approx(8_000, abs=30)] * keeps


def test_following_classes_makes_no_objects_that_would_count_as_growth():
    classes = {f"Kind{number}": type("Kind", (), {}) for number in range(50)}
    before = sum(map(weakref.getweakrefcount, classes.values()))
    counts = TypeCounts()
    counts.include(classes)
    assert sum(map(weakref.getweakrefcount, classes.values())) == before
    assert counts.of_known_classes() == {}


def test_the_guards_own_records_are_not_counted():
    steps, owners = [walk.Item([]) for _ in range(20_000)], [Owner() for _ in range(20_000)]
    counts, _ = count_types()
    assert counts.get("Item", 0) < len(steps) / 10 and counts["Owner"] > len(owners) / 2


def test_the_lines_that_mention_a_container_are_recorded():
    def scan(visited):
        totals = [0]
        return any(total in visited for total in totals)

    visited = []
    census = Census({"scan": scan.__code__})
    holders = looks(census, lambda: visited.extend(range(100)), memory_is_rising=False)
    (used_by,) = [holder.used_by for holder in holders if holder.name.endswith("visited")]
    assert used_by == f"scan scan:{scan.__code__.co_firstlineno + 2}" and census.users_data_grows


@pytest.mark.skipif(sys.version_info < (3, 13), reason="reading them is safe from Python 3.13 on")
def test_another_threads_locals_are_searched_when_nothing_else_explains_memory():
    def prefetch():
        fetched = []
        while requests.get():
            fetched.append(0)
            requests.task_done()

    requests = queue.Queue()
    threading.Thread(target=prefetch, daemon=True).start()
    census = Census({})
    for _ in range(2):
        holders = looks(census, lambda: (requests.put(True), requests.join()))
    requests.put(False)
    assert "prefetch(): fetched" in [holder.chain for holder in holders]


def test_another_threads_cpu_is_read_until_it_has_ended():
    worked, stop = threading.Event(), threading.Event()
    own = []

    def work():
        sum(range(500_000))
        own.append(time.thread_time())
        worked.set()
        stop.wait()
        own.append(time.thread_time())

    thread = threading.Thread(target=work)
    thread.start()
    worked.wait()
    seen = thread_cpu(thread.native_id)
    stop.set()
    thread.join()
    assert own[0] <= seen <= own[1]
    while os.path.exists(f"/proc/self/task/{thread.native_id}"):  # It outlives join() briefly.
        time.sleep(0.001)
    assert thread_cpu(thread.native_id) is None
