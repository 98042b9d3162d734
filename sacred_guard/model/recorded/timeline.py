"""All that is known of one process of one run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .blind_spots import BlindSpot
from .endings import Death, PeakSnapshot, RunState
from .library_use import LibraryUse
from .memory import MemorySnapshot
from .places import Frame, Location, Site
from .process import Process
from .setup import Setup
from .silence import Silence
from .windows import Window


@dataclass(frozen=True)
class Note:
    kind: str
    summary: str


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
    windows: Sequence[Window]
    snapshots: Sequence[MemorySnapshot] = ()
    process: Process | None = None
    beat_history: BeatHistory | None = None
    printed_rates: Sequence[tuple[float, float]] = ()  # (seconds, cumulative steps a second)
    notes: Sequence[Note] = ()
    problems: Sequence[str] = ()
    blind_spots: Sequence[BlindSpot] = ()
    finished: bool = True
    state: RunState | None = None
    death: Death | None = None
    peaks: Sequence[PeakSnapshot] = ()
    #: The text of lines of the user's code, by file and line.
    sources: Mapping[tuple[str, int], str] = field(default_factory=dict)
    #: Gaps that no window covers: the `Window.end` that each follows, and its seconds.
    pauses: Sequence[tuple[float, float]] = ()
    started: float | None = None  # The wall clock at zero of `Window.end`, as from time.time().
    steps_left: float | None = None  # After the last window, where the run states its total.
    counted: str = ""  # The metric, column or bar whose steps are the updates of an unguarded run.
    resolution: float = 0  # Seconds by which a printed time may be off. Zero where times are exact.
    machine_wide: bool = False  # The snapshots are of the whole machine, not of this run.
    #: The windows that `attach` saw from outside. They hold no updates, and follow `windows`.
    observed: Sequence[Window] = ()
    silence: Silence | None = None  # The latest time without updates that was looked into.
    name: str = ""  # What its owner calls the run.
    host: str = ""
    config: Mapping[str, Any] = field(default_factory=dict)  # The run's settings, by dotted name.
    setup: Setup | None = None
    library_use: LibraryUse | None = None

    @property
    def role(self) -> str:
        """What this process shares with like workers. It is empty if it is no worker."""
        return (self.process.role or self.process.worker) if self.process else ""

    @property
    def rank(self) -> int | None:
        return self.process.rank if self.process else None

    @property
    def origin(self) -> float:
        """The time of the first update, on the clock of `Window.end`."""
        return self.windows[0].start if self.windows else 0

    def location(self, place: Frame | Site) -> Location:
        source = self.sources.get((place.file, place.line), "")
        return Location(place.file, place.line, place.function, source.strip())
