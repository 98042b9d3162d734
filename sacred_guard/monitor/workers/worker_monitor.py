"""Looks inside a worker that makes no updates of its own, and reports to the process that does."""

from __future__ import annotations

import operator
import os
import random
import re
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any

from ...model import Site, Window
from ...runtime import lifetime
from ...stacks import user_code
from ...stacks.frames import stack_of
from ...system import machine
from ..heap.watch import GrowthWatch
from ..sampling.sampler import StackReader, StackSampler
from ..sampling.trimming import trimmed
from ..updates.collector import CollectorTimer
from . import messages
from .mailbox import Mailbox

if TYPE_CHECKING:
    from .startup import Standby

_SHORTEST_WINDOW, _LONGEST_WINDOW = 1.0, 10.0
_EXIT_WAIT_SECONDS = 0.1
_PLAIN_ROLE = "worker"
_ENVIRONMENT_NAME = re.compile(r"(^|_)env(s|ironments?)?(_|$)")
_POOL_MODULES = ("multiprocessing.pool", "concurrent.futures.process", "joblib.")


class WorkerMonitor:
    def __init__(self, standby: Standby, mailboxes: Sequence[Mailbox]) -> None:
        self._standby, self._mailboxes, self._thread = standby, mailboxes, standby.thread
        self._reader = StackReader()
        self._sampler = StackSampler(self._reader, self._nap)
        self._growth = GrowthWatch(worker=True)
        self._collector = CollectorTimer()
        self._jitter = random.Random(os.getpid())  # The global generator is the experiment's.
        self._role = _PLAIN_ROLE
        self._woken, self._ended = threading.Lock(), threading.Lock()
        self._woken.acquire()
        self._ended.acquire()
        self._began = self._next_snapshot = 0.0

    def run(self) -> None:
        home = lifetime.Home()
        hooks = [
            lifetime.after_fork(self._let_go),
            lifetime.at_exit(lambda: home.is_here and self._have_last_report()),
        ]
        try:
            while not self._standby.is_over:
                found = messages.nearest_notice(self._mailboxes)
                if found and found[1].is_running and self._is_at_work():
                    self._report(*found)
                else:
                    self._nap(_SHORTEST_WINDOW / 2)
        finally:
            self._ended.release()
            for cancel in hooks:
                cancel()
            self._let_go()

    def _nap(self, seconds: float) -> None:
        if not self._standby.is_over:
            self._woken.acquire(timeout=seconds)

    def _have_last_report(self) -> bool:
        """A worker that lives for one epoch would otherwise lose much of its life."""
        self._standby.is_over = True
        self._woken.release()
        return self._ended.acquire(timeout=_EXIT_WAIT_SECONDS)

    def _let_go(self) -> None:
        self._sampler.restore_interval()
        self._collector.close()

    def _is_at_work(self) -> bool:
        """A worker that is still importing grows for a good reason, and has no role yet."""
        if self._role != _PLAIN_ROLE:
            return True
        stack = stack_of(self._thread)
        calls = self._reader.calls(stack)
        modules = [call.module for call in calls]
        variables = [name for code, _, _ in stack[: len(calls)][-4:] for name in code.co_varnames]
        if any(module.startswith("torch.utils.data") for module in modules[-3:]):
            self._role = "DataLoader worker"
        elif any(map(_ENVIRONMENT_NAME.search, variables)):
            self._role = "environment worker"
        elif any(module.startswith(_POOL_MODULES) for module in modules[-3:]):
            self._role = "pool worker"
        is_starting = any(call.function in ("prepare", "_find_and_load") for call in calls)
        return bool(calls) and not is_starting

    def _report(self, mailbox: Mailbox, notice: messages.Notice) -> None:
        self._began = self._began or perf_counter()
        age = perf_counter() - self._began
        seconds = min(max(age / 12, _SHORTEST_WINDOW), _LONGEST_WINDOW)
        window, snapshot = self._watch(seconds, notice.sample_hz), None
        if window.end >= self._next_snapshot and not self._standby.is_over:
            self._growth.is_slower = notice.is_slower
            snapshot = self._growth.read(window.end, 0, self._thread)
            self._next_snapshot = window.end + self._growth.seconds_to_next_snapshot(age)
        report = messages.WorkerReport(os.getpid(), self._role, window, snapshot, user_code.paths)
        mailbox.leave(messages.encode(report))

    def _watch(self, seconds: float, hz: float) -> Window:
        began, before, collected = perf_counter(), self._times(), self._collector.seconds()
        sites: dict[Site, float] = defaultdict(float)
        count, may_hurry = 0, not self._standby.settings.watch_only
        while hz and perf_counter() < began + seconds and not self._standby.is_over:
            delay = self._jitter.uniform(0.5, 1.5) / hz
            site, late = self._sampler.sample(delay, self._thread, may_hurry=may_hurry)
            if site and not self._standby.is_over:
                count += 1
                sites[site] += 1 / hz + late
        if not hz:
            self._nap(seconds)
        end, after = perf_counter(), self._times()
        times = dict(zip(("cpu", "cpu_wait"), map(operator.sub, after, before)))
        fields: dict[str, Any] = {
            "gc": self._collector.seconds() - collected,
            "sites": sites,
            **times,
        }
        return trimmed(Window(end, end - began, 0, 0, stack_samples=count, **fields))

    def _times(self) -> tuple[float, ...]:
        """The times of the main thread, whose id is the pid."""
        return machine.thread_times(os.getpid()) or (time.process_time(),)
