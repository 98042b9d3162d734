"""Measures a worker's main thread and memory, one window at a time."""

from __future__ import annotations

import os
import random
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from time import perf_counter

from ...model import MemorySnapshot, Site, Window
from ...runtime import lifetime, threads
from ...runtime.boundary import Boundary
from ...stacks import user_code
from ...stacks.frames import stack_of
from ...stacks.reader import StackReader
from ...system import machine
from ..heap.watch import GrowthWatch
from ..sampling.sampler import StackSampler
from ..sampling.trimming import trimmed
from ..updates.collector import CollectorTimer
from .mailbox import Mailbox
from .messages import Notice, WorkerReport

_MIN_WINDOW_SECONDS, _MAX_WINDOW_SECONDS = 1.0, 10.0
#: Between those limits, a window lasts for this share of the time that has been measured.
_WINDOW_SHARE = 1 / 12
_PLAIN_ROLE = "worker"
_ENVIRONMENT_NAME = re.compile(r"(^|_)env(s|ironments?)?(_|$)")
_POOL_MODULES = ("multiprocessing.pool", "concurrent.futures.process", "joblib.")


class WorkerMeter:
    def __init__(self, nap: Callable[[float], bool]) -> None:
        """`nap` sleeps for so many seconds, and returns False once the worker is ending."""
        self._nap = nap
        self._thread = threading.main_thread().ident or 0
        self._reader = StackReader()
        self._sampler = StackSampler(self._reader, nap)
        self._growth = GrowthWatch(worker=True)
        self._collector = CollectorTimer()
        self._cancel_hook = lifetime.after_fork(self.close)
        self._jitter = random.Random(os.getpid())  # The global generator is the experiment's.
        self._role = _PLAIN_ROLE
        self._began = perf_counter()
        self._next_snapshot = self._cpu_reported = 0.0

    def close(self) -> None:
        self._collector.close()
        self._cancel_hook()

    def is_at_work(self) -> bool:
        """Work out the worker's role from its stack, and return whether it has finished starting.

        A worker that is still importing grows for a good reason, and has no role yet.
        """
        if self._role != _PLAIN_ROLE:
            return True
        stack = stack_of(self._thread)
        calls = self._reader.calls(stack)
        outermost_modules = [call.module for call in calls[-3:]]
        outermost_codes = [code for code, _, _ in stack[: len(calls)][-4:]]
        variables = [name for code in outermost_codes for name in code.co_varnames]
        if any(module.startswith("torch.utils.data") for module in outermost_modules):
            self._role = "DataLoader worker"
        elif any(map(_ENVIRONMENT_NAME.search, variables)):
            self._role = "environment worker"
        elif any(module.startswith(_POOL_MODULES) for module in outermost_modules):
            self._role = "pool worker"
        is_starting = any(call.function in ("prepare", "_find_and_load") for call in calls)
        return bool(calls) and not is_starting

    def measure(self, notice: Notice, mailbox: Mailbox) -> WorkerReport:
        """Sample the stack for the length of one window, and then read the memory if it is due."""
        age = perf_counter() - self._began
        seconds = min(max(age * _WINDOW_SHARE, notice.min_window_seconds), _MAX_WINDOW_SECONDS)
        window = self._window(max(seconds, _MIN_WINDOW_SECONDS), notice.sample_hz)
        snapshot = None
        if window.end >= self._next_snapshot and self._nap(0):
            with threads.Task(), Boundary("looking for growth"):
                snapshot = self._snapshot(window.end, notice, mailbox)
            self._next_snapshot = window.end + self._growth.seconds_to_next_snapshot(age)
        cpu_before, self._cpu_reported = self._cpu_reported, time.thread_time()
        guard_cpu = self._cpu_reported - cpu_before
        return WorkerReport(os.getpid(), self._role, window, snapshot, user_code.paths, guard_cpu)

    def _snapshot(self, at: float, notice: Notice, mailbox: Mailbox) -> MemorySnapshot:
        """Read the memory. A search needs the job's budget, and one of the few turns."""
        growth = self._growth
        growth.is_slower = notice.is_slower
        growth.budget.is_withheld = not notice.may_spend
        with mailbox.turn() if growth.wants_search else nullcontext(False) as has_turn:
            return growth.read(at, 0, self._thread, may_search=has_turn)

    def _window(self, seconds: float, hz: float) -> Window:
        began, collected = perf_counter(), self._collector.seconds()
        cpu_before, wait_before = _main_threads_times()
        sites: dict[Site, float] = defaultdict(float)
        count = 0
        if not hz:
            self._nap(seconds)
        while hz and perf_counter() < began + seconds:
            delay = self._jitter.uniform(0.5, 1.5) / hz
            site, late = self._sampler.sample(delay, self._thread, native_id=os.getpid())
            if not self._nap(0):
                break
            if site:
                count += 1
                sites[site] += 1 / hz + late
        end, (cpu, wait) = perf_counter(), _main_threads_times()
        window = Window(
            end,
            end - began,
            updates=0,
            steps=0,
            cpu=cpu - cpu_before,
            cpu_wait=None if wait is None or wait_before is None else wait - wait_before,
            gc=self._collector.seconds() - collected,
            stack_samples=count,
            sites=sites,
        )
        return trimmed(window)


def _main_threads_times() -> tuple[float, float | None]:
    """Its time on a core and waiting for one. The main thread's id is the pid."""
    return machine.thread_times(os.getpid()) or (time.process_time(), None)
