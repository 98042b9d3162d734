"""Patches, threads and the life of the process."""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import types

import pytest
from support import wait_until
from support.forked import in_child

import sacred_guard
from sacred_guard.runtime import boundary, libraries, lifetime, threads
from sacred_guard.runtime.job_queue import JobQueue
from sacred_guard.runtime.patches import Patches


class Greeter:
    def greet(self):
        return "hello"


def test_routes_for_instances_may_end_in_any_order():
    stock, greeters, patches = Greeter.greet, (Greeter(), Greeter()), (Patches(), Patches())
    for greeter, each in zip(greeters, patches):
        each.wrap_for(greeter, Greeter, "greet", lambda original: original().upper())
    assert (greeters[0].greet(), Greeter().greet(), vars(greeters[0])) == ("HELLO", "hello", {})
    patches[0].undo()
    assert [greeter.greet() for greeter in greeters] == ["hello", "HELLO"]
    patches[1].undo()
    assert Greeter.greet is stock


def test_a_wrapped_built_in_still_pickles_and_does_not_bind():
    sacred_guard.install()

    class Holder:
        leave = os._exit

    assert pickle.loads(pickle.dumps(os._exit)) is os._exit
    assert in_child(".", Holder().leave, 7) == 7


def test_a_guards_thread_is_unlisted_and_takes_no_signal_even_after_it_warns(caplog):
    seen, before = [], threading.enumerate()

    def job():
        boundary.warn("from a thread")
        seen.append((threading.enumerate(), signal.pthread_sigmask(signal.SIG_BLOCK, [])))

    worker = JobQueue("test")
    with caplog.at_level(logging.WARNING):
        worker.submit(job)
        assert worker.wait(60)
    worker.close()
    ((listed, blocked),) = seen
    assert set(listed) <= set(before) and signal.SIGTERM in blocked and "a thread" in caplog.text


def test_a_process_that_the_programs_code_starts_on_a_guards_thread_can_be_signalled():
    def blocked_in_a_child():
        code = "import signal; print(*map(int, signal.pthread_sigmask(signal.SIG_BLOCK, [])))"
        return subprocess.check_output([sys.executable, "-Sc", code], text=True).split()

    seen, before = [], signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGUSR2])
    try:
        seen.append(threads.sheltered(blocked_in_a_child))
        worker, callback = JobQueue("test"), lambda: seen.append(blocked_in_a_child())
        worker.submit(lambda: threads.start("callback", callback, runs_programs_code=True))
        wait_until(lambda: len(seen) == 2)
        worker.close()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    assert seen == [[str(signal.SIGUSR2.value)]] * 2


def test_a_worker_goes_on_after_a_failed_job_and_ends_when_closed(problems):
    done, worker = [], JobQueue("failing")
    worker.submit(lambda: 1 / 0)
    worker.submit(lambda: done.append(1))
    assert worker.wait(60) and done == [1] and "working on failing" in problems
    worker.close()
    wait_until(lambda: "failing" not in [name for name, _ in list(threads.running.values())])


def test_a_forked_child_owns_nothing_of_its_parents():
    home, value = lifetime.Home(), lifetime.PerProcess(os.getpid)
    assert home.is_here and value.get() == os.getpid()

    def child():
        assert not home.is_here and value.get() == os.getpid()

    assert in_child(".", child) == 0


@pytest.mark.parametrize(
    ("version", "fits"),
    [("2.6.5", True), ("2.5.0a0+git1f", True), ("2.7.0.dev1", False), ("unknown", False)],
)
def test_only_known_releases_are_fixed(monkeypatch, problems, version, fits):
    monkeypatch.setitem(libraries.sys.modules, "logger", types.SimpleNamespace(__version__=version))
    assert libraries.Library("logger.writer", versions=((2, 5), (2, 6, 9))).can_fix() is fits
    assert ("version of logger" in problems) is not fits
