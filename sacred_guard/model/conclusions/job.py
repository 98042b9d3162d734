"""What the diagnosis concludes about a process, and about a whole job."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..findings import Verdict
from ..recorded.blind_spots import BlindSpot
from ..recorded.places import Activity
from ..recorded.silence import Silence
from ..recorded.timeline import Timeline
from ..recorded.windows import Window
from ..trends import Segment
from .ending import JudgedEnding
from .growth import Growth, GrowthFault
from .savings import AvoidableCost
from .standstill import Standstill
from .time import Comparison, Remark, Stretch, TimeFault


@dataclass(frozen=True)
class Pacing:
    """How the pace of a process went, whether or not it has a fault."""

    whole: Stretch
    ends: Comparison  # The first stable stretch of its last phase, and its last stretch.
    segments: Sequence[Segment]
    max_drift: float  # The ratio above which a drift is ruled out.
    #: It ends much slower than it began, but the data are too few or too noisy to be sure of that.
    is_doubtful: bool


@dataclass(frozen=True)
class JudgedProcess:
    """One process. It has no pacing if too little of it was recorded."""

    timeline: Timeline = field(repr=False)
    windows: Sequence[Window] = field(repr=False)
    pauses: Sequence[tuple[float, float]]
    pacing: Pacing | None
    observed: Stretch | None
    faults: Sequence[TimeFault]
    remarks: Sequence[Remark]


class MinimumRun(NamedTuple):
    """The least that a verdict on time needs."""

    updates: int
    seconds: float


@dataclass(frozen=True)
class Diagnosis:
    verdict: Verdict
    shown: JudgedProcess  # The process whose pace the report gives.
    trainers: Sequence[JudgedProcess]  # The processes that were judged by their own updates.
    waiting: Sequence[Timeline]  # Those among them that only waited for another.
    findings: Sequence[TimeFault | GrowthFault]  # Most important first.
    growth: Growth
    remaining_s: float | None
    minimum: MinimumRun
    #: The early and the late stretch that stand for the run. They are those of the first finding
    #: that has a rise, so that all the figures of a report agree.
    compared: Comparison | None
    remarks: Sequence[Remark]
    #: What was not measured, and whether that could hide a fault that the rest hints at.
    blind_spots: Mapping[BlindSpot, bool]
    activities: Mapping[Activity, float]  # The share of a step that each takes now.
    savings: Sequence[AvoidableCost]  # Largest first.
    ending: JudgedEnding | None = None
    peak_bytes: float | None = None
    standstill: Standstill | None = None  # It comes before all the findings.
    silence: Silence | None = None  # What the run ends in, if that is no standstill.
    may_stand_still: bool = False  # That silence is why it is not called healthy.
