"""What the diagnosis concludes about growth."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..findings import Cause, Identity
from ..recorded.memory import Holder, Pool
from ..recorded.places import Location
from ..recorded.timeline import Timeline
from ..trends import Forecast

Points = Sequence[tuple[float, float]]  # As in `Track`.
SourceKind = Literal[
    "holder",  # A container, or a count of threads, descriptors or processes.
    "objects",  # Objects of one class, or of leaked threads, which no container in sight holds.
    "allocator",  # Freed memory that malloc keeps.
    "copies",  # Pages that a forked worker no longer shares with its parent.
    "preallocated",  # Space that was allocated earlier, and is now being filled.
    "native",  # It comes with no new Python objects.
    "python",  # It comes with Python objects, which were not found.
    "unseen",  # The process was seen from outside only.
]


class SizeRise(NamedTuple):
    """Growth that still went on at the last snapshot. Rates are for a second."""

    rate: float
    low: float
    high: float
    onset: float
    end: float
    measured_from: float  # The rate is that from here to the end.

    @property
    def seconds(self) -> float:
        return self.end - self.onset

    def at_rate(self, rate: float) -> SizeRise:
        factor = rate / self.rate
        return self._replace(rate=rate, low=self.low * factor, high=self.high * factor)


@dataclass(frozen=True, eq=False)
class Container:
    """One holder over the run."""

    holder: Holder  # As last seen.
    timeline: Timeline
    points: Points  # Of its length.
    rise: SizeRise | None
    gained: float  # Since the onset of its rise. With no rise, from its lowest to its highest.
    empties: bool
    seconds_an_update: float  # Or a trial, in `across_trials`. Zero where there are no updates.
    across_trials: bool = False
    levels_off_at: float | None = None  # The length that its dwindling growth tends to.

    @property
    def is_bounded(self) -> bool:
        has_bound = self.holder.limit is not None and self.holder.pool != "count"
        return has_bound or self.levels_off_at is not None or "drained" in self.holder.traits

    @property
    def per_second(self) -> float:
        return self.rise.rate if self.rise else 0

    @property
    def location(self) -> Location | None:
        return self.timeline.location(self.holder.added_at) if self.holder.added_at else None


@dataclass(frozen=True, eq=False)
class GrowthSource:
    """One cause of growth in one process. Those of a process add up to no more than it gained."""

    kind: SourceKind
    pool: Pool
    timeline: Timeline
    rise: SizeRise  # In bytes, or in what is counted.
    gained: float
    seconds_an_update: float
    #: The holder itself, the one that pins the allocator's memory, or the one that workers read.
    container: Container | None = None
    room: float = math.inf  # How much more it can gain before it meets a bound of its own.
    child: str = ""  # The name of the descendants that it is in, if they have no timeline.
    across_trials: bool = False
    kept_by: Container | None = None  # For descriptors, the holder whose items keep them open.

    @property
    def is_bounded(self) -> bool:
        return self.room < math.inf

    @property
    def identity(self) -> Identity:
        """What one cause has in common in like processes."""
        name, role = self.container.holder.name if self.container else "", self.timeline.role
        return Identity(self.pool, self.kind, name, f"{role}/{self.child}" if self.child else role)


@dataclass(frozen=True)
class LikeSources:
    """One cause of growth, in all the like processes that have it."""

    sources: Sequence[GrowthSource]  # The fastest first.

    @property
    def source(self) -> GrowthSource:
        return self.sources[0]

    @property
    def rate(self) -> float:
        return sum(source.rise.rate for source in self.sources)

    @property
    def gained(self) -> float:
        return sum(source.gained for source in self.sources)


@dataclass(frozen=True)
class GrowthFault(LikeSources):
    """Growth that is worth acting on."""

    like_processes: int  # How many such processes the job has.
    cause: Cause
    severity: float
    left: float | None  # Of the pool, at the last snapshot.
    forecast: Forecast | None  # For all that grows in the pool together.
    allocator_rate: float = 0  # What the allocator loses on top of it.


@dataclass(frozen=True)
class HarmlessGrowth(LikeSources):
    """Growth that is no fault, because it is slow or has a bound."""

    is_notable: bool


@dataclass(frozen=True)
class MemoryUsage:
    """The memory of the whole job, or of some like processes in it, on the lead's clock."""

    points: Points
    rate: float  # Of the sources that were found in it.
    timelines: Sequence[Timeline] = ()  # Empty for the whole job.
    child: str = ""
    pool: Pool = "memory"
    forecast: Forecast | None = None


@dataclass(frozen=True)
class Growth:
    faults: Sequence[GrowthFault] = ()
    harmless: Sequence[HarmlessGrowth] = ()
    #: Large holders that empty again, or have stopped growing.
    settled: Sequence[Container] = ()
    containers: Sequence[Container] = ()
    slowing: Sequence[Container] = ()  # Those that a finding about time tells of.
    usages: Sequence[MemoryUsage] = ()  # The whole job's comes first.
    #: The job's memory grows by less than this each second. None if it was not read enough.
    ruled_out: float | None = None
