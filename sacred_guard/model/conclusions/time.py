"""What the diagnosis concludes about time."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Union

from ..findings import Cause, Identity, Symptom
from ..recorded.places import Site
from ..recorded.timeline import Timeline
from ..recorded.windows import Window
from ..tables import summed
from .growth import Container

Kind = Literal[
    # The parts into which the training thread's time divides.
    "heartbeat",
    "log_call",
    "logger_thread",
    "collection",
    "core_wait",
    "thread",
    "code",
    "unseen",
    # Why it may have waited for a core, and causes that lie outside it.
    "rival",
    "steal",
    "quota",
    "own_threads",
    "own_workers",
    "gpu_rival",
    "machine",
]
Reason = Literal[
    "",
    "awaited",
    "in_proportion",
    "subprocess",
    "log_value",
    "straggler",
    "beat_pattern",
    "observed",
]
LOGGING: tuple[Kind, ...] = ("heartbeat", "log_call", "logger_thread")
OWN_WORK: tuple[Kind, ...] = ("code", "unseen")
#: A rank's GPU waits for those of the other ranks, so a wait for the device may be one for them.
_WAITING_KINDS = ("communication", "data", "device", "waiting")
_GROUPS: list[tuple[Kind, ...]] = [OWN_WORK, LOGGING, ("collection",), ("core_wait",), ("thread",)]


class Estimate(NamedTuple):
    """A value that surely lies within its margin."""

    value: float
    margin: float

    @property
    def low(self) -> float:
        return self.value - self.margin

    @property
    def high(self) -> float:
        return self.value + self.margin


class Part(NamedTuple):
    """One thing that takes time. `name` is the call, thread or process, as it was recorded."""

    kind: Kind
    name: str = ""
    site: Site | None = None

    @property
    def function(self) -> Hashable:
        """What the lines of one function have in common."""
        return (self.kind, self.site.file, self.site.function) if self.site else self

    @property
    def is_a_wait(self) -> bool:
        """Whether its line waits for another process or thread."""
        return self.site is not None and (self.site.waits or self.site.kind in _WAITING_KINDS)

    def total_in(self, table: Mapping[Part, float]) -> float:
        """The total of all the lines of this part's function."""
        return sum(amount for part, amount in table.items() if part.function == self.function)


class Stretch(NamedTuple):
    """Consecutive windows as one. Times are on the clock of `Window.end`."""

    start: float
    window: Window
    parts: Mapping[Part, float]  # The seconds that each took.

    @property
    def end(self) -> float:
        return self.window.end

    def seconds_in(self, kinds: tuple[Kind, ...]) -> float:
        return sum(only(self.parts, *kinds).values())

    def share_in(self, kinds: tuple[Kind, ...]) -> float:
        return self.seconds_in(kinds) / self.window.seconds


@dataclass(frozen=True)
class Comparison:
    """An early stretch against a late one. A gain is in seconds a step, at equal machine speed."""

    early: Stretch
    late: Stretch
    machine: float = 1  # The factor by which the machine's own speed has slowed the program.

    @property
    def stretches(self) -> tuple[Stretch, Stretch]:
        return self.early, self.late

    @property
    def lengthening(self) -> float:
        """The factor by which the steps in an update have grown."""
        early, late = (each.window.steps / each.window.updates for each in self.stretches)
        return late / early

    @property
    def ratio(self) -> float:
        """The ratio as it was measured, with the machine's own speed left in."""
        return self.late.window.step_seconds / self.early.window.step_seconds

    def gain(self, early_seconds: float, late_seconds: float) -> float:
        late = late_seconds / self.late.window.steps / self.machine
        return late - early_seconds / self.early.window.steps

    def gain_in(self, kinds: tuple[Kind, ...]) -> float:
        return self.gain(self.early.seconds_in(kinds), self.late.seconds_in(kinds))

    def gains(self) -> dict[Part, float]:
        early, late = self.early.parts, self.late.parts
        return {
            part: self.gain(early.get(part, 0), late.get(part, 0)) for part in {**early, **late}
        }

    def share_of_rise(self, gain: float) -> float:
        """The share that a gain has of all the costs that rose. Those that eased are left out."""
        added = sum(max(0.0, self.gain_in(kinds)) for kinds in _GROUPS)
        return min(1.0, max(0.0, gain / added)) if added else 0

    @property
    def is_waiting(self) -> bool:
        """Whether the added time went to waiting and not to computing."""
        waited = self.gain(self.early.window.blocked, self.late.window.blocked)
        added = self.gain_in(OWN_WORK)
        return added > 0 and waited > added - waited


@dataclass(frozen=True)
class PaceRise:
    """A time in which steps were slower than in the first stable stretch."""

    comparison: Comparison
    ratio: float  # From the fit of the series in which it was found.
    onset: float
    ended: float | None
    is_sudden: bool
    lost_s: float
    growth: Estimate | None  # What each further second adds to `ratio`, if it still rises.


@dataclass(frozen=True)
class TimeFault:
    """Time that is being lost, and to what."""

    symptom: Symptom
    cause: Cause
    culprit: Part  # Where the cause is unexplained, this is only the largest part.
    timeline: Timeline = field(repr=False)  # Of the process in which the culprit lies.
    whole: Stretch = field(repr=False)  # All that was judged.
    share: float  # Of the time: in the late stretch of a rise, and otherwise in the whole.
    rise: PaceRise | None = None
    explained: float = 0  # The share of that rise which the culprit holds.
    #: Why steady work is a fault, or what else was seen than a line or a measured cost.
    reason: Reason = ""
    figures: Mapping[str, float] = field(default_factory=dict)  # That go with the reason.
    workers: tuple[int, int] | None = None  # In how many like workers it lies, and of how many.
    shared_by: tuple[Timeline, ...] = field(default=(), repr=False)  # All processes that have it.
    container: Container | None = None  # The growing one that the culprit goes through.

    @property
    def identity(self) -> Identity:
        """Only code is told apart by name, since each measured cost has one fault at most."""
        if self.cause == "unexplained":
            return Identity("time", "unexplained")
        site = self.culprit.site if self.culprit.kind == "code" else None
        name = f"{site.file}:{site.function}" if site else ""
        return Identity("time", self.culprit.kind, name, self.timeline.role)

    @property
    def lost_s(self) -> float:
        return self.rise.lost_s if self.rise else self.share * self.whole.window.seconds

    @property
    def share_now(self) -> float:
        """The share of a step that would be saved now, were it mended."""
        if self.rise is None:
            return self.share
        return 1 - 1 / self.rise.ratio if self.goes_on else 0

    @property
    def is_waiting(self) -> bool:
        """Whether more of the lost time went to waiting than to computing."""
        blocked = self.whole.window.blocked
        return self.rise.comparison.is_waiting if self.rise else blocked > self.lost_s - blocked

    @property
    def goes_on(self) -> bool:
        """Whether it is a rise that has not ended."""
        return self.rise is not None and self.rise.ended is None

    @property
    def severity(self) -> float:
        return max(self.share_now, self.lost_s / self.whole.window.seconds)


class Shift(NamedTuple):
    """A change of pace that is no fault of the program."""

    kind: Literal[
        "new_work", "settling", "warm_up", "longer_updates", "shorter_episodes", "slower_machine"
    ]
    comparison: Comparison
    site: Site | None = None  # Where the added time is.


class RecurringWork(NamedTuple):
    """Long updates that come again and again, or a pace that goes in cycles."""

    whole: Window
    site: Site | None = None
    cycles: int = 0  # Zero for long updates.


class StolenTime(NamedTuple):
    share: float


class IdleCores(NamedTuple):
    whole: Stretch


class PrintedRate(NamedTuple):
    """A rate that the program printed fell, but it is an average since the start."""

    highest: float
    last: float
    comparison: Comparison


Remark = Union[Shift, RecurringWork, StolenTime, IdleCores, PrintedRate]
Conclusion = Union[TimeFault, Remark]


def only(table: Mapping[Part, float], *kinds: Kind) -> dict[Part, float]:
    return {part: amount for part, amount in table.items() if part.kind in kinds}


def lines_of(table: Mapping[Part, float]) -> dict[Site, float]:
    return summed((part.site, amount) for part, amount in table.items() if part.site)
