"""The frozen records that cross the layers. What was not measured is None or empty, never 0."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, Literal, NamedTuple

Verdict = Literal["healthy", "logging", "other", "unexplained", "too_short"]
Symptom = Literal["slowdown", "overhead", "stalls", "growth"]
Cause = Literal["logging", "other", "unexplained"]

#: The `program` of the empty journal that stands for a launch in which nothing was recorded.
LAUNCHER = "sacred-guard run"

#: Rivals for the cores that belong to the job itself.
OWN_THREADS = "own threads"
OWN_WORKERS = "own workers"


class Site(NamedTuple):
    """The user's innermost line on a sampled stack, and the library function that it was in."""

    kind: str  # logging, environment, learner, communication, data, io, evaluation or code
    function: str
    file: str
    line: int
    callee: str

    def __str__(self) -> str:
        place = f"{self.function} ({self.file}:{self.line})"
        return f"{place} -> {self.callee}" if self.callee else place


@dataclass(frozen=True)
class Sample:
    """Totals over a window of whole updates. Every time is in seconds."""

    end: float  # Since shortly before the first update, on its own monotonic clock.
    seconds: float
    updates: float
    steps: float
    axis: str = ""  # Steps of different axes cannot be compared.
    fine_steps: float = 0  # Advance of a finer axis that is logged too rarely to lead.
    longest: float = 0  # The longest single update.
    stalls: int = 0
    stall_seconds: float = 0
    cpu: float | None = None  # Of the training thread.
    cpu_wait: float | None = None  # Runnable, but with no core.
    steal: float | None = None
    throttled: float | None = None
    io_bytes: float | None = None
    job_cpu: float | None = None  # Of the whole process and its children.
    cores: float | None = None  # What affinity and quotas let it use.
    probe: float | None = None  # CPU time of a fixed task: the machine's own speed.
    probes: int = 0  # How many timings that is the mean of.
    gc: float | None = None
    guard: float | None = None
    beats: int = 0
    beat_seconds: float = 0
    cpu_during_beats: float = 0  # Of the training thread.
    overlapped_seconds: float = 0  # Of the updates that met a beat.
    overlapped_steps: float = 0
    beat_parts: Mapping[str, float] = field(default_factory=dict)  # CPU, by observer and part.
    calls: Mapping[str, float] = field(default_factory=dict)  # In log calls, by method and tag.
    logger_threads: Mapping[str, float] = field(default_factory=dict)  # CPU.
    user_threads: Mapping[str, float] = field(default_factory=dict)  # CPU.
    rivals: Mapping[str, float] = field(default_factory=dict)  # CPU used on the same cores.
    gpu_rivals: Mapping[str, float] = field(default_factory=dict)  # GPU time of other processes.
    stack_samples: int = 0
    sites: Mapping[Site, float] = field(default_factory=dict)
    stall_sites: Mapping[Site, float] = field(default_factory=dict)

    @property
    def step_seconds(self) -> float:
        return self.seconds / self.steps

    @property
    def blocked(self) -> float:
        """Time in which the training thread neither ran nor could: sleep, I/O, locks, the GIL."""
        if self.cpu is None:
            return 0
        return max(0.0, self.seconds - self.cpu - (self.cpu_wait or 0))


_SAMPLE_FIELDS = [each.name for each in fields(Sample)]


def merge(samples: Sequence[Sample]) -> Sample:
    """One sample that covers all of these."""
    if len(samples) == 1:
        return samples[0]
    merged: dict[str, Any] = dict.fromkeys(_SAMPLE_FIELDS)
    for name, column in zip(_SAMPLE_FIELDS, zip(*map(attrgetter(*_SAMPLE_FIELDS), samples))):
        values = [value for value in column if value is not None] if None in column else column
        if not values:
            continue
        if name in ("end", "axis"):
            merged[name] = values[-1]
        elif name == "longest":
            merged[name] = max(values)
        elif name == "probe":
            merged[name] = math.prod(value ** (1 / len(values)) for value in values)
        elif name == "cores":
            merged[name] = sorted(values)[len(values) // 2]
        elif isinstance(values[0], dict):
            totals = merged[name] = {}
            for table in values:
                for key, amount in table.items():
                    totals[key] = totals.get(key, 0) + amount
        else:
            merged[name] = sum(values)
    return Sample(**merged)


@dataclass(frozen=True)
class Holder:
    """Something that has been seen to grow, at one moment."""

    name: str
    type: str
    length: float
    unit: str = "items"
    item_bytes: float = 0
    chain: str = ""  # The references that lead to it from a name that the user knows.
    limit: float | None = None
    logger: bool = False
    used_by: str = ""  # Sampled functions that mention it and `function:line`, with spaces.


@dataclass(frozen=True)
class Reading:
    """What the process held at one moment."""

    at: float
    updates: float
    rss_bytes: float
    reserved_bytes: float  # Stays flat while a preallocated buffer fills.
    python_blocks: float
    free_bytes: float | None = None
    cuda_bytes: float | None = None
    cuda_free_bytes: float | None = None
    holders: tuple[Holder, ...] = ()


@dataclass(frozen=True)
class Process:
    """Who recorded a journal."""

    job: str  # The same in all the processes of one run.
    host: str
    pid: int
    started: float
    program: str = ""
    rank: int | None = None
    worker: str = ""
    watch_only: bool = False
    job_folder: str = ""  # Where the job's other processes may have put their journals.


@dataclass(frozen=True)
class BeatHistory:
    """What the files of an unguarded Sacred run tell about its heartbeat."""

    interval: float
    rewritten: Mapping[str, float]  # Estimated CPU seconds of the last beat, by part.
    early_pace: float  # Seconds a step of the fastest tenth of the early updates.
    late_updates: Sequence[tuple[float, float, float]]  # The end, seconds and steps of each.


@dataclass(frozen=True)
class Timeline:
    """One process of one run, whether it was guarded or not."""

    source: str
    samples: Sequence[Sample]
    readings: Sequence[Reading] = ()
    process: Process | None = None
    beat_history: BeatHistory | None = None
    printed_rates: Sequence[tuple[float, float]] = ()  # (seconds, cumulative steps a second)
    notes: Sequence[Note] = ()
    problems: Sequence[str] = ()
    finished: bool = True


@dataclass(frozen=True)
class Finding:
    symptom: Symptom
    cause: Cause
    culprit: str
    summary: str
    advice: str
    evidence: Mapping[str, Any]
    severity: float = 0  # Orders findings; for time, the share of it that is lost.


@dataclass(frozen=True)
class Note:
    kind: str
    summary: str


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
    series: Sequence[Sample]  # The samples that were judged.


@dataclass(frozen=True)
class RunReport:
    path: str
    verdict: Verdict
    summary: str
    findings: tuple[Finding, ...] = ()
    notes: tuple[Note, ...] = ()
    problems: tuple[str, ...] = ()  # The guard's own.
    pace: Pace | None = field(default=None, repr=False)
    timeline: Timeline | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Unreadable:
    path: str
    error: str

    def __str__(self) -> str:
        return self.error if self.error.startswith("mongodb") else f"{self.path}: {self.error}"


@dataclass(frozen=True)
class Report:
    """Runs come worst first."""

    runs: tuple[RunReport, ...]
    unreadable: tuple[Unreadable, ...] = ()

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
