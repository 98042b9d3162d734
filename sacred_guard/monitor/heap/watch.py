"""Reads a process's memory, and sends the census after whatever those readings cannot explain."""

from __future__ import annotations

import dataclasses
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...model.memory import Holder, MemorySnapshot
from ...runtime import threads
from ...runtime.budget import Budget
from ...runtime.imports import OwnImports
from ...runtime.libraries import is_logger
from ...system import allocator, gpu, machine, processes
from ...system.gauges import Gauges, commonest
from .census import Census
from .trigger import SearchTrigger

_START_UP_SECONDS = 0.8
#: Each routine search comes at this many times the age of the last, or an hour after it.
_ROUTINE_SPACING, _HOUR = 3, 3_600
#: With no update for this long, the census is taken while the training thread works.
_PATIENCE_SECONDS = 1.0
_LONGEST_BETWEEN_SNAPSHOTS = 600
_LONG_CONTAINER = 100


class GrowthWatch:
    """One for each process, which serves all of its trials.

    A worker has far less to spend, so it searches only on suspicion, and not as far.
    """

    def __init__(
        self, *, worker: bool = False, clock: Callable[[], float] = time.monotonic
    ) -> None:
        tree = None
        if not worker:
            with OwnImports():
                from ...system.tree import ProcessTree
            tree = ProcessTree()
        #: Set this while steps are slower than they were, and the census looks deeper.
        self.is_slower = False
        #: Whether a long container that the user's code goes through grew at the last look.
        self.users_data_grows = False
        self._clock, self._began = clock, clock()
        self._gauges = Gauges(tree)
        self._census = Census(most_visits=4_000 if worker else 16_000)
        self._suspicion = SearchTrigger(notable_bytes=3e6 if worker else 1e6)
        self._looking = threading.Lock()
        self._routine = Budget(reserve=0.06, share=0.0002)
        self._deeper = Budget(reserve=0.8, share=0.0005)
        self._malloc = Budget(reserve=0.1, share=0.0001)
        self._next_routine = math.inf if worker else _START_UP_SECONDS
        self._next_snapshot = self._next_malloc = 0.0
        self._last_chance = -math.inf  # When `look` was last called.
        self._looked_at: float | None = None  # None again once a reading has taken what it saw.
        self._last: MemorySnapshot | None = None

    @property
    def child_pids(self) -> set[int]:
        return self._gauges.child_pids

    @property
    def _age(self) -> float:
        return self._clock() - self._began

    def include(self, logger: object) -> None:
        """Search a logger too, even if none of the user's names leads to it."""
        self._census.roots.include_logger(logger)

    @contextmanager
    def own_work(self) -> Iterator[None]:
        """What the guard takes within this block, as for a live verdict, is not searched for.

        The process's size also rises by what training takes meanwhile, and the pages that this
        thread touches include those that it gives back. So the lesser of the two is excused.
        """
        resident, touched = _resident_bytes(), machine.touched_bytes()
        yield
        taken = min(_resident_bytes() - resident, machine.touched_bytes() - touched)
        self._suspicion.excuse(max(0, taken))

    def begin_trial(self) -> None:
        """Search at once, since what a trial leaves behind is added only once."""
        self._next_routine = self._next_snapshot = 0

    def seconds_to_next_snapshot(self, elapsed: float) -> float:
        """The wait grows with the run, but leaves time for 100 readings before memory runs out."""
        seconds = max(0.5, min(elapsed / 20, 2), elapsed / 60)
        if elapsed > 3 and not (self._suspicion.is_moving or self.is_slower):
            seconds *= 2
        soon_enough = max(5, self._suspicion.seconds_until_full / 100)
        seconds = min(seconds, soon_enough, _LONGEST_BETWEEN_SNAPSHOTS)
        self._next_snapshot = self._age + seconds
        return seconds

    def look(self) -> None:
        """Call it on the training thread between updates, where the census races with nothing."""
        age = self._age
        gap, self._last_chance = age - self._last_chance, age
        if age + 1.5 * gap >= self._next_snapshot and self._has_work(age):
            thread = threading.get_ident()
            # The census's own thread meets no signal handler, tracer or torch mode.
            threads.sheltered(lambda: self._look(thread))

    def read(self, at: float, updates: float, thread: int) -> MemorySnapshot:
        """Call it on the monitor thread. `thread` is the one that trains."""
        if self._age > self._last_chance + _PATIENCE_SECONDS and self._has_work(self._age):
            self._look(thread)
        with self._looking:
            seen, gained = self._census.take_seen(), self._census.gained_bytes
            looked_at, self._looked_at = self._looked_at, None
        snapshot, age = self._gauges.read(at, updates), self._age
        seen += [(None, _with_threads_origin(count)) for count in snapshot.holders]
        cuda_bytes, cuda_free_bytes = gpu.cuda_memory()
        snapshot = dataclasses.replace(
            snapshot,
            python_blocks=sys.getallocatedblocks(),
            cuda_bytes=cuda_bytes,
            cuda_free_bytes=cuda_free_bytes,
            allocator_free_bytes=self._allocator_free_bytes(age),
            holders=tuple(self._census.with_lines(seen)),
            holders_age=0 if looked_at is None else round(age - looked_at, 3),
        )
        self._suspicion.note(snapshot, gained, age)
        if age >= _START_UP_SECONDS:
            self._suspicion.begin()
        if self._last and looked_at is not None:
            self.users_data_grows = _users_data_grows(self._last, snapshot)
        self._last = snapshot
        return snapshot

    def _has_work(self, age: float) -> bool:
        """There is no work at the first update, and at most one look for each reading."""
        if self._last is None or self._looked_at is not None:
            return False
        is_due = self._is_routine_due(age) or self._suspicion.is_due(age, self.is_slower)
        return is_due or self._census.is_following or self._suspicion.depth > 1

    def _is_routine_due(self, age: float) -> bool:
        """Among forked processes it is not worth the pages that it copies, but for a new trial."""
        is_new_trial = self._next_routine == 0
        return is_new_trial or (age >= self._next_routine and not self._suspicion.shares_pages)

    def _look(self, thread: int) -> None:
        if not self._looking.acquire(blocking=False):
            return
        try:
            age, suspicion = self._age, self._suspicion
            if suspicion.is_due(age, self.is_slower) and self._deeper.allows(age):
                inherited, depth = suspicion.is_copying, suspicion.take_up(age)
                with self._deeper.spending(), self.own_work():
                    self._census.search(thread, depth, inherited=inherited)
            elif self._is_routine_due(age) and self._routine.allows(age):
                self._next_routine = min(age * _ROUTINE_SPACING, age + _HOUR)
                with self._routine.spending(), self.own_work():
                    self._census.search(thread)
            self._census.follow(thread, count_objects=suspicion.depth > 1)
            self._looked_at = self._age
        finally:
            self._looking.release()

    def _allocator_free_bytes(self, age: float) -> float | None:
        if self._suspicion.depth and age >= self._next_malloc and self._malloc.allows(age):
            self._next_malloc = age + min(age / 5, _HOUR)
            with self._malloc.spending():
                return allocator.free_bytes()
        return None


def _resident_bytes() -> float:
    status = processes.status_of(os.getpid())
    return status.rss_bytes if status else 0


def _users_data_grows(before: MemorySnapshot, now: MemorySnapshot) -> bool:
    lengths = {holder.name: holder.length for holder in before.holders}
    return any(
        holder.length > max(_LONG_CONTAINER, lengths.get(holder.name, holder.length))
        for holder in now.holders
        if holder.used_at and holder.limit is None
    )


def _with_threads_origin(holder: Holder) -> Holder:
    """The system counts the threads, and only Python knows who started them."""
    if holder.unit != "threads":
        return holder
    newest = threading.enumerate()[-8:]
    targets = [vars(each).get("_target") or type(each) for each in newest]
    modules = [str(getattr(target, "__module__", "")) for target in targets]
    like = commonest(f"{each.name} from {module}" for each, module in zip(newest, modules))
    logger = sum(map(is_logger, modules)) > len(modules) / 4
    return dataclasses.replace(holder, chain=like, logger=logger)
