"""What is recorded of the program's other threads: their lines and their CPU time."""

import concurrent.futures
import queue
import threading
import time

import pytest
from support import wait_until

from sacred_guard.monitor.sampling.awaited import AwaitedThreads
from sacred_guard.monitor.sampling.contention import ThreadWatch
from sacred_guard.monitor.updates.tally import Tally
from sacred_guard.runtime.budget import CpuBudget
from sacred_guard.stacks.frames import stack_of
from sacred_guard.stacks.reader import StackReader


def slow(gate):
    with gate:  # A lock has no Python frame, so this looks like any long native call.
        pass


def bystander(gate):
    with gate:
        pass


def started(function):
    thread = threading.Thread(target=function)
    thread.start()
    return thread


def by_queue(gate):
    results = queue.Queue()
    started(lambda: results.put(slow(gate)))
    results.get()


def by_pool(gate):
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        list(pool.map(slow, [gate]))


def by_event(gate):
    done = threading.Event()
    started(lambda: (slow(gate), done.set()))
    done.wait()


def by_join(gate):
    started(lambda: slow(gate)).join()


@pytest.mark.parametrize("wait", [by_queue, by_pool, by_event, by_join])
def test_only_the_thread_that_can_end_the_wait_is_sampled(wait):
    gate, reader = threading.Lock(), StackReader()

    def functions():
        site = reader.site(stack_of(waiter.ident))
        sites = AwaitedThreads(reader, CpuBudget()).sites(site, waiter.ident) if site else []
        return [each.function for each in sites]

    with gate:
        idler = started(lambda: bystander(gate))
        waiter = started(lambda: wait(gate))
        wait_until(lambda: "slow" in functions())
        assert "bystander" not in functions()
    waiter.join()
    idler.join()


def test_a_threads_cpu_time_is_shared_among_the_windows_of_a_round():
    watch, tallies, gate = ThreadWatch(lambda _: "worker"), [Tally(), Tally()], threading.Barrier(2)
    tallies[0].seconds, tallies[1].seconds = 1, 3

    def compute():
        gate.wait()
        while time.thread_time() < 0.02:
            pass
        gate.wait()
        gate.wait()

    worker, skipped = started(compute), {threading.get_native_id()}
    watch.count([], skipped)
    gate.wait()
    gate.wait()
    watch.count(tallies, skipped)
    gate.wait()
    worker.join()
    short, long = (tally.user_threads["worker"] for tally in tallies)
    assert short > 0 and long == pytest.approx(3 * short)
