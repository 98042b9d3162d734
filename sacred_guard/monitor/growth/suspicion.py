"""Decides, from cheap readings, when a deeper search is worth its cost."""

from __future__ import annotations

import math

from ...model.memory import Reading

#: A new peak this far above the one that was last searched for calls for another search.
_SUSPICIOUS_BYTES = 1e6
_SUSPICIOUS_COPY_BYTES = 16e6
#: Small objects can fill freed space for a long time before the process itself grows.
_BYTES_A_BLOCK = 50
#: The weights of items are estimates, so holders are given the benefit of this factor.
_WEIGHT_ERROR = 1.25
_SHORTEST_SPACING, _LONGEST_SPACING = 0.7, 300


class Suspicion:
    def __init__(self) -> None:
        self.searches = 0  # For memory that no holder explained.
        #: Whether this worker has been copying the pages that it shares with its parent.
        self.is_copying = False
        #: At the rate at which the job's memory last reached a new peak.
        self.seconds_until_full = math.inf
        self._first: Reading | None = None
        self._unexplained = 0.0
        self._searched_peak = math.inf
        self._has_searched = False
        self._most_inherited = 0.0
        self._job_peak, self._noted_at = math.inf, 0.0
        self._slow_searches = 0
        self._next_search, self._spacing = math.inf, _SHORTEST_SPACING

    def begin(self) -> None:
        """Nothing is suspicious before the first search, with which later ones are compared."""
        if self._searched_peak == math.inf:
            self._searched_peak, self._next_search = self._unexplained, 0

    def note(self, reading: Reading, explained_bytes: float, age: float) -> None:
        first = self._first = self._first or reading
        # A preallocated buffer that fills adds to the resident memory alone.
        allocated = min(
            reading.rss_bytes - first.rss_bytes,
            (reading.reserved_bytes or 0) - (first.reserved_bytes or 0),
        )
        blocks = (reading.python_blocks or 0) - (first.python_blocks or 0)
        grown = max(allocated, blocks * _BYTES_A_BLOCK) + (reading.cuda_bytes or 0)
        self._unexplained = grown - _WEIGHT_ERROR * explained_bytes
        if self._has_searched:  # A search takes memory of its own, which must not call for another.
            self._searched_peak = max(self._searched_peak, self._unexplained)
        self._has_searched = False

        inherited = reading.inherited_bytes or 0
        self._most_inherited = max(self._most_inherited, inherited)
        self.is_copying = inherited < self._most_inherited - _SUSPICIOUS_COPY_BYTES

        job = reading.rss_bytes + sum(group.rss_bytes for group in reading.children)
        rise, seconds = job - self._job_peak, age - self._noted_at
        is_peak = rise > 0 and reading.free_bytes is not None
        self.seconds_until_full = (
            (reading.free_bytes or 0) * seconds / rise if is_peak else math.inf
        )
        self._job_peak = job if reading is first else max(job, self._job_peak)
        self._noted_at = age

    @property
    def _is_rising(self) -> bool:
        return self._unexplained > self._searched_peak + _SUSPICIOUS_BYTES

    def is_due(self, age: float, is_slower: bool) -> bool:
        return age >= self._next_search and (self._is_rising or self.is_copying or is_slower)

    def take_up(self, age: float) -> int:
        """Note that a search is being made, and return how deep it should go."""
        if self._is_rising:
            self.searches += 1
            self._searched_peak, depth, backing_off = self._unexplained, self.searches, 1.15
        else:  # A slowdown or a copy is no reason to go on to libraries and counts of objects.
            self._slow_searches += 1
            depth, backing_off = 2 if self._slow_searches == 1 else 1, 1.5
        if self.is_copying:
            self._most_inherited, self.is_copying = 0, False
        self._next_search, self._has_searched = age + self._spacing, True
        self._spacing = min(self._spacing * backing_off, _LONGEST_SPACING)
        return depth
