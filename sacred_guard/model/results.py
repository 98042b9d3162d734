"""The results that the views show, already in words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .errors import Unreadable
from .findings import Finding, Saving, Verdict
from .recorded.endings import EndingKind
from .recorded.places import Activity, Location, Site
from .recorded.timeline import Note, Timeline
from .recorded.windows import Window
from .sweeps import Separation
from .trends import Segment, Track


@dataclass(frozen=True)
class Pace:
    """Milliseconds an update, early and late in the run, in all and by what took them."""

    early_ms: float
    late_ms: float
    late_step_seconds: float
    early_parts: Mapping[str, float]
    late_parts: Mapping[str, float]
    updates: float
    seconds: float
    series: Sequence[Window]  # The windows that were judged.
    counted: str = ""  # What an update is in this run, in words.
    segments: Sequence[Segment] = ()  # The fit of the seconds that a step takes.
    pauses: Sequence[tuple[float, float]] = ()  # As in `Timeline`.
    #: Seconds of an update by line, in the stretches that `early_ms` and `late_ms` describe.
    early_sites: Mapping[Site, float] = field(default_factory=dict)
    late_sites: Mapping[Site, float] = field(default_factory=dict)
    early_step_seconds: float = 0
    #: On the clock of `Window.end`: the first update, and the two stretches that are compared.
    origin: float = 0
    early: tuple[float, float] = (0, 0)
    late: tuple[float, float] = (0, 0)


@dataclass(frozen=True)
class Ending:
    """How a run ended, or that it has not."""

    kind: EndingKind
    summary: str
    step: float | None = None
    location: Location | None = None
    error: str = ""
    exit_code: int | None = None  # Minus the number of a signal that ended it.

    @property
    def is_early(self) -> bool:
        return self.kind not in ("running", "finished")


@dataclass(frozen=True)
class RunResult:
    """All that is reported of one run."""

    path: str
    verdict: Verdict
    summary: str
    findings: tuple[Finding, ...] = ()
    notes: tuple[Note, ...] = ()
    problems: tuple[str, ...] = ()  # The guard's own.
    pace: Pace | None = None
    timeline: Timeline | None = None
    tracks: tuple[Track, ...] = ()
    remaining_s: float | None = None  # Where a horizon or a total of steps is known.
    #: The share of a step that each activity takes, largest first. Empty where no stack was seen.
    activities: Mapping[Activity, float] = field(default_factory=dict)
    savings: tuple[Saving, ...] = ()  # Largest first.
    ending: Ending | None = None
    peak_bytes: float | None = None  # The most memory that the whole job held, without its GPUs'.
    workers: tuple[Timeline, ...] = ()  # Those of the process that `timeline` is of.

    @property
    def own_findings(self) -> list[Finding]:
        """The findings that are about the program, and not about its machine."""
        return [finding for finding in self.findings if not finding.is_of_machine]


@dataclass(frozen=True)
class CheckResult:
    """All that is reported of some runs, the worst of which comes first."""

    runs: tuple[RunResult, ...]
    unreadable: tuple[Unreadable, ...] = ()
    skipped: tuple[Unreadable, ...] = ()  # Passed over, with no effect on the exit code.
    separation: Separation | None = None

    @property
    def verdict(self) -> Verdict | None:
        """The verdict of the worst run."""
        return self.runs[0].verdict if self.runs else None

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The findings of the worst run."""
        return self.runs[0].findings if self.runs else ()

    @property
    def exit_code(self) -> int:
        verdicts = {run.verdict for run in self.runs}
        if verdicts - {"healthy", "too_short"}:
            return 1
        if self.unreadable:
            return 2
        return 0 if "healthy" in verdicts else 3
