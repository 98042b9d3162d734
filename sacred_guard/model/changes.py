"""What `compare` concludes of two runs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from .recorded.places import Activity, Location, Site
from .results import RunResult

ChangeOutcome = Literal[
    "cannot tell",
    "worse",
    "not fixed",
    "not healthy",
    "slower",
    "larger",
    "fixed",
    "faster",
    "healthy",
]
DifferenceKind = Literal["setting", "argument", "code", "package", "threads", "variable", "machine"]


@dataclass(frozen=True)
class MachineChange:
    """How much of a change in speed is the machine's doing."""

    before_wait_share: float  # Of the time, in which the run waited for a core that others had.
    after_wait_share: float
    slowness: float | None  # The CPU time of a fixed task after, over that before.
    is_the_difference: bool


@dataclass(frozen=True)
class SpeedChange:
    """The time of a step in both runs."""

    before_seconds: float  # As measured.
    after_seconds: float
    speed_up: float  # The time before, over that after, had the machine been the same.
    least: float
    most: float
    machine: MachineChange | None  # None unless both runs were guarded.

    @property
    def factors(self) -> tuple[float, float, float]:
        """The least, estimated and greatest factor of the change, whether slower or faster."""
        if self.speed_up < 1:
            return 1 / self.most, 1 / self.speed_up, 1 / self.least
        return self.least, self.speed_up, self.most

    def exceeds(self, tolerance: float) -> bool:
        """Whether the change is estimated beyond the tolerance, and is surely beyond half of it.

        If the whole margin had to clear the tolerance, a run that is surely slower, and probably
        by twice the tolerance, would often pass.
        """
        least, size, _ = self.factors
        return size > 1 + tolerance and least > 1 + tolerance / 2


class TimeChange(NamedTuple):
    """Seconds of a step in both runs, had the machine been the same."""

    before: float
    after: float
    is_sure: bool = False  # Whether the change is more than the noise of the stack samples.
    least: float = 0  # Its size, less the margin that this noise gives.

    @property
    def added(self) -> float:
        return self.after - self.before


class LineChange(NamedTuple):
    location: Location  # As in the second run, if the line is there.
    role: str  # That of the workers which run it, if they do.
    time: TimeChange


class SiteChange(NamedTuple):
    site: Site  # With the line as in the second run, if it is there.
    source: str
    time: TimeChange


@dataclass(frozen=True)
class Breakdown:
    """Where a step's time goes in both runs. The change that is surely largest comes first."""

    step: TimeChange | None = None
    phases: Mapping[Activity, TimeChange] = field(default_factory=dict)
    lines: tuple[LineChange, ...] = ()
    sites: tuple[SiteChange, ...] = ()  # Those of the training thread, for the flame graphs.


class Difference(NamedTuple):
    """A part of the set-up that differs. A value is None in a run that does not have it."""

    kind: DifferenceKind
    name: str
    before: Any
    after: Any


@dataclass(frozen=True)
class Change:
    """All that is reported of a run before a change and one after it."""

    before: RunResult
    after: RunResult
    outcome: ChangeOutcome
    tolerance: float
    speed: SpeedChange | None  # None if a run has no pace, or their steps are not of one kind.
    breakdown: Breakdown
    differences: tuple[Difference, ...]
    peak_memory_ratio: float | None
    unreached_onset_s: float | None  # When a problem began that the second run ended before.
    may_be_hidden: bool  # It looks fixed, but the second run is far shorter than the first.

    @property
    def speed_up(self) -> float | None:
        return self.speed.speed_up if self.speed else None

    @property
    def speed_up_range(self) -> tuple[float, float] | None:
        return (self.speed.least, self.speed.most) if self.speed else None

    @property
    def lines(self) -> tuple[LineChange, ...]:
        return self.breakdown.lines

    @property
    def exit_code(self) -> int:
        return {"cannot tell": 3, "fixed": 0, "faster": 0, "healthy": 0}.get(self.outcome, 1)
