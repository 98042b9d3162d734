"""The guard's pause of the collector leaves the program's own choices in place."""

import gc
import sys

import pytest
from support import execute, script

from sacred_guard.stacks.uninterrupted import run_uninterrupted, step


@pytest.fixture(autouse=True)
def collector_restored():
    thresholds = gc.get_threshold()
    yield
    gc.set_threshold(*thresholds)
    gc.enable()


def test_no_collection_starts_among_the_steps():
    collections, made = [], []
    gc.set_threshold(10)
    gc.callbacks.append(lambda *_: collections.append(len(made)))
    try:
        run_uninterrupted(map(made.append, map(set, [()] * 1_000)))
    finally:
        gc.callbacks.pop()
    assert set(collections) <= {0, 1_000} and gc.get_threshold()[0] == 10


def test_the_collector_resumes_after_a_step_that_raises():
    before = gc.get_threshold()
    with pytest.raises(ValueError):
        run_uninterrupted(step(int, "text"))
    assert gc.get_threshold() == before and gc.isenabled()


def test_a_collector_that_is_disabled_in_the_midst_of_the_steps_stays_so():
    run_uninterrupted(step(gc.disable))
    assert not gc.isenabled()


def test_the_program_may_switch_its_collector_while_another_thread_searches():
    body = """
    import gc, sys, threading, time
    from sacred_guard.monitor.heap.census import Census

    def search():
        for depth in [1, 2, 3, 4] * 3:
            kept.append(depth)
            census.begin_search(threading.main_thread().ident, depth)
            while census.is_searching:
                census.go_on(1)
            census.follow(threading.main_thread().ident, count_objects=True)
            census.with_lines(census.take_seen())

    kept, census, thresholds = [], Census(1_000), gc.get_threshold()
    sys.setswitchinterval(1e-5)
    (thread := threading.Thread(target=search)).start()
    while thread.is_alive():
        for switch, expected in (gc.disable, False), (gc.enable, True):
            switch()
            time.sleep(0)
            assert gc.isenabled() == expected and gc.get_threshold() == thresholds
    """
    assert execute(sys.executable, script(body)).stderr == ""
