"""What the diagnosis concludes about the end of a run."""

from __future__ import annotations

from dataclasses import dataclass

from ..findings import Cause
from ..recorded.endings import Death, EndingKind, RunState
from ..recorded.memory import Holder, MemorySnapshot, Pool
from ..recorded.places import Frame
from ..recorded.timeline import Timeline


@dataclass(frozen=True)
class Burst:
    """A quick rise of memory that was still going on when the process was last heard of."""

    pool: Pool
    before: MemorySnapshot
    last: MemorySnapshot
    gained_bytes: float
    holder: Holder | None  # As last seen, if one explains most of the rise.


@dataclass(frozen=True)
class FatalGrowth:
    """The finding of a job that ran out of memory, or was killed in a burst."""

    cause: Cause
    pool: Pool
    burst: Burst | None


@dataclass(frozen=True)
class JudgedEnding:
    kind: EndingKind
    timeline: Timeline  # Of the process whose end stands for the job's.
    state: RunState | None
    death: Death | None
    step: float | None
    place: Frame | None
    is_place_exact: bool  # If not, it is where the process was last seen.
    fault: FatalGrowth | None = None
