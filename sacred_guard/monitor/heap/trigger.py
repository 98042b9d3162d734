"""Decides, from cheap snapshots, when a deeper search is worth its cost."""

from __future__ import annotations

import math

from ...model.recorded.memory import MemorySnapshot

#: Small objects can fill freed space for a long time before the process itself grows.
_BYTES_A_BLOCK = 50
#: The weights of items are estimates, so holders are given the benefit of this factor.
_WEIGHT_ERROR = 1.25
_MIN_SPACING, _MAX_SPACING = 0.7, 300
#: A deeper search can take 0.2 s, so each depth waits for this much more unexplained growth.
_BYTES_FOR_EACH_DEPTH = 3e6
#: Only this much counts towards the next depth, or loading a model would earn every later one.
_CARRIED_BYTES = 1e6
#: Every forked worker copies some pages as it starts, so only a second loss of this size counts.
_COPIED_BYTES = 8e6
#: A pass over the heap writes to every object, and so copies the pages that forked processes
#: share. Where there are many, it waits until the searches to this depth have failed.
_MANY_SHARED_BYTES, _MAX_DEPTH_UNCOPIED = 32e6, 6


class SearchTrigger:
    """Calls for a search when unexplained memory is `notable_bytes` above its last peak."""

    def __init__(self, notable_bytes: float) -> None:
        #: How deep the searches for memory that no holder explains have gone.
        self.depth = 0
        #: Whether the job's memory or any holder reached a new peak at the last snapshot.
        self.is_moving = True
        #: How long the free memory lasts, at the rate of the job's last rise to a new peak.
        self.seconds_until_full = math.inf
        #: Whether forked processes share many pages with this one, which a search would copy.
        self.shares_pages = False
        self._notable_bytes = notable_bytes
        self._first: MemorySnapshot | None = None
        self._unexplained = self._explained = 0.0
        self._searched_peak = math.inf
        self._searched_bytes = self._guards_bytes = 0.0
        self._inherited, self._losses = 0.0, 0
        self._job_peak = self._job_peak_at = 0.0
        self._other_searches = 0
        self._next_search, self._spacing = math.inf, _MIN_SPACING

    @property
    def is_copying(self) -> bool:
        """Whether this worker keeps copying the pages that it shares with its parent."""
        return self._losses == 2

    @property
    def _is_rising(self) -> bool:
        return self._unexplained > self._searched_peak + self._notable_bytes

    def begin(self) -> None:
        """Take the present memory as the baseline, once, when the program has started up."""
        if self._searched_peak == math.inf:
            self._searched_peak, self._next_search = self._unexplained, 0

    def excuse(self, taken_bytes: float) -> None:
        """Leave out memory that the guard has taken for its own work."""
        self._guards_bytes += taken_bytes

    def note(self, snapshot: MemorySnapshot, explained_bytes: float, age: float) -> None:
        """Take in a snapshot, with the bytes of growth that known holders account for."""
        first = self._first = self._first or snapshot
        # A preallocated buffer that fills adds to the resident memory alone.
        allocated = min(
            snapshot.rss_bytes - first.rss_bytes,
            (snapshot.reserved_bytes or 0) - (first.reserved_bytes or 0),
        )
        blocks = (snapshot.python_blocks or 0) - (first.python_blocks or 0)
        grown = max(allocated, blocks * _BYTES_A_BLOCK) + (snapshot.cuda_bytes or 0)
        self._unexplained = grown - self._guards_bytes - _WEIGHT_ERROR * explained_bytes
        self.is_moving, self._explained = explained_bytes != self._explained, explained_bytes
        self._note_sharing(snapshot)
        self._note_job(snapshot, age)

    def _note_sharing(self, snapshot: MemorySnapshot) -> None:
        inherited = snapshot.inherited_bytes or 0
        if inherited < self._inherited - _COPIED_BYTES and not self.is_copying:
            self._losses, self._inherited = self._losses + 1, inherited
        self._inherited = max(self._inherited, inherited)
        shared = inherited + sum(group.inherited_bytes or 0 for group in snapshot.children)
        self.shares_pages = shared > _MANY_SHARED_BYTES

    def _note_job(self, snapshot: MemorySnapshot, age: float) -> None:
        job = snapshot.rss_bytes + (snapshot.cuda_bytes or 0)
        job += sum(group.rss_bytes for group in snapshot.children)
        rise, self.seconds_until_full = job - self._job_peak, math.inf
        if rise > self._notable_bytes / 4:
            if snapshot.free_bytes is not None and snapshot is not self._first:
                self.seconds_until_full = snapshot.free_bytes * (age - self._job_peak_at) / rise
            self._job_peak, self.is_moving = job, True
        self._job_peak_at = age

    def is_due(self, age: float, is_slower: bool) -> bool:
        return age >= self._next_search and (self._is_rising or self.is_copying or is_slower)

    def take_up(self, age: float) -> int:
        """Note that a search is being made, and return how deep it should go."""
        if self._is_rising:
            needed = (self.depth + 1) * _BYTES_FOR_EACH_DEPTH
            risen = self._searched_bytes + self._unexplained - self._searched_peak
            self._searched_bytes, is_earned = min(risen, needed + _CARRIED_BYTES), risen >= needed
            goes_deeper = is_earned or not self.depth
            self.depth += goes_deeper
            depth = self.depth if goes_deeper else 1
            self._searched_peak, slowing = self._unexplained, 1.15
        else:  # A slowdown or a copy is no reason to go on to libraries and counts of objects.
            self._other_searches += 1
            depth, slowing = 2 if self._other_searches == 2 else 1, 1.6
        self._losses += self.is_copying
        self._next_search = age + self._spacing
        self._spacing = min(self._spacing * slowing, _MAX_SPACING)
        return 1 if self.shares_pages and self.depth <= _MAX_DEPTH_UNCOPIED else depth
