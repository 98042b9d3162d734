"""Takes a process's memory snapshots, and has the census search for what they cannot explain."""

from __future__ import annotations

import dataclasses
import math
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext

from ...model.recorded.memory import Holder, MemorySnapshot
from ...runtime import threads
from ...runtime.boundary import Boundary
from ...runtime.budget import CpuBudget
from ...runtime.libraries import is_logger
from ...stacks import thread_starts
from ...system import allocator, gpu, machine, processes
from ...system.gauges import Gauges, commonest
from ...system.own_buffers import OwnBuffers
from ...system.tree import ProcessTree
from .census import Census
from .trigger import SearchTrigger

_START_UP_SECONDS = 0.8
#: Each routine search comes at this many times the age of the last, or an hour after it.
_ROUTINE_SPACING, _HOUR = 3, 3_600
#: With no update for this long, the census is taken while the training thread works.
_PATIENCE_SECONDS = 1.0
_MAX_SNAPSHOT_SECONDS = 600
#: A look holds up training for about this long, and gets on with a search for at least so long.
_SLICE_SECONDS, _MIN_SLICE_SECONDS = 0.018, 0.005
_LONG_CONTAINER = 100
_ROUTINE_SEARCH, _MALLOC = "routine search", "asking malloc"


class GrowthWatch:
    """Watches the memory of one process, through all of its trials.

    A worker is one of many, so it makes no routine searches, and its others go less far.
    """

    def __init__(
        self, *, worker: bool = False, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.budget = CpuBudget(clock)
        #: Set this while steps are slower than they were, and the census looks deeper.
        self.is_slower = False
        #: Whether a long container that the user's code goes through grew at the last look.
        self.users_data_grows = False
        self._clock, self._began = clock, clock()
        self._gauges = Gauges(None if worker else ProcessTree(), self.budget)
        self._census = Census(max_visits=4_000 if worker else 16_000)
        self._trigger = SearchTrigger(notable_bytes=3e6 if worker else 1e6)
        self._own_buffers = OwnBuffers()
        self._looking = threading.Lock()
        self._next_routine = math.inf if worker else _START_UP_SECONDS
        self._next_snapshot = self._next_malloc = 0.0
        self._last_chance = -math.inf  # When `look` was last called.
        self._usual_gap, self._is_hurried = math.inf, False
        self._looked_at: float | None = None  # None again once a snapshot has taken what it saw.
        self._last: MemorySnapshot | None = None
        self._is_routine = False  # Of the search that is under way.
        self._seconds_to_follow = 0.0  # What measuring the holders took the last time.

    @property
    def child_pids(self) -> set[int]:
        return self._gauges.child_pids

    @property
    def is_calm(self) -> bool:
        """Whether nothing grew at the last snapshot, and steps are no slower."""
        return not (self._trigger.is_moving or self.is_slower)

    @property
    def wants_search(self) -> bool:
        """Whether something is amiss that a search could explain, and the budget allows one."""
        return self._trigger.is_due(self._age, self.is_slower) and self.budget.allows()

    def include(self, logger: object) -> None:
        """Search a logger too, even if none of the user's names leads to it."""
        self._census.roots.include_logger(logger)

    def begin_trial(self) -> None:
        """Search at once, since what a trial leaves behind is added only once."""
        self._next_routine = self._next_snapshot = 0

    def seconds_to_next_snapshot(self, elapsed: float) -> float:
        """Plan the next snapshot. The wait grows with the run, but 100 fit before memory is out."""
        seconds = max(0.5, min(elapsed / 20, 2), elapsed / 60)
        if elapsed > 3 and self.is_calm:
            seconds *= 3
        soon_enough = max(5, self._trigger.seconds_until_full / 100)
        seconds = min(seconds, soon_enough, _MAX_SNAPSHOT_SECONDS)
        self._next_snapshot = self._age + seconds
        return seconds

    def look(self) -> bool:
        """Take the census at the last chance before a snapshot, or go on with a search.

        Call it on the training thread between two updates, where the census races with nothing.
        Return whether a search for something that is amiss waits for its next slice.
        """
        age, thread = self._age, threading.get_ident()
        if not self._is_hurried:
            self._usual_gap = age - self._last_chance
        self._last_chance = age
        is_last = age + 1.5 * self._usual_gap >= self._next_snapshot and self._has_work()

        def look_and_charge() -> None:
            began = time.thread_time()
            self._look(thread, is_last=is_last)
            self.budget.charge("trainer", time.thread_time() - began)

        if is_last or self._census.is_searching:
            # A thread of its own meets no signal handler, tracer or torch mode.
            threads.sheltered(look_and_charge)
        self._is_hurried = self._census.is_searching and not self._is_routine
        return self._is_hurried

    def read(
        self, at: float, updates: float, thread: int, *, may_search: bool = True
    ) -> MemorySnapshot:
        """Take a snapshot, on the monitor thread. `thread` is the one that trains or works.

        It also takes the census if no update has led to a `look` lately, as in a worker.
        """
        if self._age > self._last_chance + _PATIENCE_SECONDS and self._has_work():
            with Boundary("searching for what grows"):
                self._look_to_the_end(thread, may_search=may_search)
        with self._looking:
            seen, gained = self._census.take_seen(), self._census.gained_bytes
            looked_at, self._looked_at = self._looked_at, None
        snapshot, age = self._gauges.read(at, updates), self._age
        holders, cuda_bytes, cuda_free_bytes, allocator_free = snapshot.holders, None, None, None
        with Boundary("naming what grows"):
            seen += [(None, _with_threads_origin(count)) for count in snapshot.holders]
            holders = tuple(self._census.with_lines(seen))
        with Boundary("reading the GPU's memory"):
            cuda_bytes, cuda_free_bytes = gpu.cuda_memory()
        with Boundary(_MALLOC):
            allocator_free = self._allocator_free_bytes(age)
        snapshot = dataclasses.replace(
            snapshot,
            python_blocks=sys.getallocatedblocks(),
            cuda_bytes=cuda_bytes,
            cuda_free_bytes=cuda_free_bytes,
            allocator_free_bytes=allocator_free,
            holders=holders,
            holders_age=0 if looked_at is None else round(age - looked_at, 3),
        )
        risen = snapshot.rss_bytes - (self._last or snapshot).rss_bytes
        if own_part := self._own_buffers.part_of(risen):
            self._trigger.excuse(own_part)
        self._trigger.note(snapshot, gained, age)
        if age >= _START_UP_SECONDS:
            self._trigger.begin()
        if self._last and looked_at is not None:
            self.users_data_grows = _users_data_grows(self._last, snapshot)
        self._last = snapshot
        return snapshot

    @property
    def _age(self) -> float:
        return self._clock() - self._began

    def _has_work(self) -> bool:
        """Whether a look is wanted. There is none at first, and at most one for each snapshot."""
        if self._last is None or self._looked_at is not None:
            return False
        is_due = self._is_routine_due() or self.wants_search or self._census.is_searching
        return is_due or self._census.is_following or self._trigger.depth > 1

    def _is_routine_due(self) -> bool:
        """Whether it is time to search with no sign of growth.

        Among forked processes that is not worth the pages that it copies, but for a new trial.
        """
        is_new_trial = self._next_routine == 0
        is_time = self._age >= self._next_routine and not self._trigger.shares_pages
        return (is_new_trial or is_time) and self.budget.allows(_ROUTINE_SEARCH)

    def _look(self, thread: int, *, is_last: bool) -> None:
        """Search for one slice of time, and if a snapshot comes next, measure the holders too."""
        if not self._looking.acquire(blocking=False):
            return
        try:
            if is_last:
                self._begin_search_if_due(thread, may_search=True)
            spare = _SLICE_SECONDS - is_last * self._seconds_to_follow
            self._search(max(_MIN_SLICE_SECONDS, spare))
            if is_last or self._census.roots.cycles:  # Those are held until they are measured.
                self._follow(thread)
        finally:
            self._looking.release()

    def _look_to_the_end(self, thread: int, *, may_search: bool) -> None:
        """Make a whole search beside the training thread, which gets the GIL between slices."""
        with self._looking:
            self._begin_search_if_due(thread, may_search=may_search)
            while self._census.is_searching:
                self._search(_SLICE_SECONDS)
                time.sleep(_SLICE_SECONDS * self._census.is_searching)
            self._follow(thread)

    def _follow(self, thread: int) -> None:
        began = time.thread_time()
        self._census.follow(thread, count_objects=self._trigger.depth > 1)
        self._looked_at, self._seconds_to_follow = self._age, time.thread_time() - began

    def _begin_search_if_due(self, thread: int, *, may_search: bool) -> None:
        if self._census.is_searching:
            return
        age = self._age
        if may_search and self.wants_search:
            inherited, self._is_routine = self._trigger.is_copying, False
            self._census.begin_search(thread, self._trigger.take_up(age), inherited=inherited)
        elif self._is_routine_due():
            self._next_routine, self._is_routine = min(age * _ROUTINE_SPACING, age + _HOUR), True
            self._census.begin_search(thread)

    def _search(self, seconds: float) -> None:
        """Go on searching, and keep the memory that this takes from calling for another search.

        The process's size also rises by what training takes meanwhile, and the pages that this
        thread touches include those that it gives back. So the lesser of the two is excused.
        """
        if not self._census.is_searching:
            return
        resident, touched = _resident_bytes(), machine.touched_bytes()
        with self.budget.timing(_ROUTINE_SEARCH) if self._is_routine else nullcontext():
            self._census.go_on(seconds)
        taken = min(_resident_bytes() - resident, machine.touched_bytes() - touched)
        self._trigger.excuse(max(0, taken))

    def _allocator_free_bytes(self, age: float) -> float | None:
        if self._trigger.depth and age >= self._next_malloc and self.budget.allows(_MALLOC):
            self._next_malloc = age + min(age / 5, _HOUR)
            with self.budget.timing(_MALLOC):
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
    """Add what the newest threads run, and the line that started them, to the count of threads."""
    if holder.unit != "threads":
        return holder
    newest = threading.enumerate()[-8:]
    targets = [vars(each).get("_target") or type(each) for each in newest]
    modules = [str(getattr(target, "__module__", "")) for target in targets]
    like = commonest(str(getattr(target, "__qualname__", "")) for target in targets)
    logger = sum(map(is_logger, modules)) > len(modules) / 4
    line = thread_starts.commonest_line(newest)
    return dataclasses.replace(holder, chain=like, logger=logger, added_at=line)
