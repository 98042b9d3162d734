"""Samples the threads that the training thread is waiting for.

A thread that only sleeps in the background is in one line throughout a wait, just as the thread
that causes the wait is. So a thread counts only if its code can end that kind of wait.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from itertools import takewhile

from ...model import Site
from ...runtime.budget import CpuBudget
from ...stacks.frames import Call, Trace, other_threads_stacks
from ...stacks.reader import StackReader

_PROBE = "reading other threads' stacks"
_POOLS = ("concurrent.futures", "multiprocessing.pool")
#: For each wait of the standard library, the methods by which another thread ends it.
_ENDED_BY = {
    ("queue", "get"): {"put", "put_nowait"},
    ("queue", "put"): {"get", "get_nowait"},
    ("queue", "join"): {"task_done"},
    ("threading", "wait"): {"set", "notify", "notify_all"},
    ("threading", "wait_for"): {"notify", "notify_all"},
    ("threading", "acquire"): {"release"},
}


class AwaitedThreads:
    def __init__(self, reader: StackReader, budget: CpuBudget) -> None:
        self._reader, self._budget = reader, budget

    def sites(self, waiting: Site, waiter: int) -> list[Site]:
        """Return the sites of the threads that work for the thread `waiter`, which is at `waiting`.

        If none is at work, the wait itself is returned. Nothing is returned for a site that is no
        wait, or if the budget does not allow a look.
        """
        if waiting.kind != "waiting" or not self._budget.allows(_PROBE):
            return []
        with self._budget.timing(_PROBE):
            # This list leaves out the guard's threads, and has the newest thread last.
            others = [each.ident for each in threading.enumerate() if each.ident != waiter]
            if not others:
                return []
            stacks = other_threads_stacks()
            awaited = self._able_to_end(
                self._reader.calls(stacks.get(waiter, [])),
                [stacks[ident] for ident in others if ident in stacks],
            )
            sites = filter(None, map(self._reader.site, awaited))
            return [site for site in sites if not site.waits] or [waiting]

    def _able_to_end(self, waiter: Sequence[Call], stacks: list[list[Trace]]) -> list[list[Trace]]:
        called = list(takewhile(lambda call: not call.is_users, waiter))
        if any(call.module.startswith(_POOLS) for call in called):
            return [stack for stack in stacks if self._is_of_a_pool(stack)]
        waits = [(call.module, call.function) for call in reversed(called)]
        if ("threading", "join") in waits:
            return stacks[-1:]  # A loop can only keep joining threads that it keeps starting.
        methods = next((_ENDED_BY[wait] for wait in waits if wait in _ENDED_BY), set())
        return [stack for stack in stacks if self._calls_any(stack, methods)]

    def _is_of_a_pool(self, stack: list[Trace]) -> bool:
        return any(self._reader.call(trace).module.startswith(_POOLS) for trace in stack)

    def _calls_any(self, stack: list[Trace], methods: set[str]) -> bool:
        """Whether one of the user's functions on this stack names one of the methods."""
        codes = (trace[0] for trace in stack if self._reader.call(trace).is_users)
        return any(methods.intersection(code.co_names) for code in codes)
