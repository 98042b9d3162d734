"""What `check` returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ..runtime.imports import OwnImports
from .places import Location, Site
from .sweeps import Separation
from .timeline import Note, Timeline
from .trends import Segment, Track
from .windows import Window

Verdict = Literal["healthy", "logging", "other", "unexplained", "too_short"]
Symptom = Literal["slowdown", "overhead", "stalls", "growth"]
Cause = Literal["logging", "other", "unexplained"]


class Identity(NamedTuple):
    """Tells findings apart, and stays the same from one look at a live run to the next.

    So it holds nothing that more data may change: no figure, line number, log tag or rank, and no
    symptom, since a steady cost may turn out to be a rising one.
    """

    resource: str = ""  # What is lost: "time", or the `Pool` that fills.
    kind: str = ""  # The kind of part that takes the time, or of source that grows.
    name: str = ""  # The function or the holder, if there is one.
    process: str = ""  # The role of the workers that it lies in, or the name of the children.


@dataclass(frozen=True)
class Finding:
    symptom: Symptom
    cause: Cause
    culprit: str
    summary: str
    advice: str
    evidence: Mapping[str, Any]
    severity: float = 0  # Orders findings; for time, the share of it that is lost.
    location: Location | None = None
    share_now: float | None = None  # The share of a late step that the fix would remove.
    identity: Identity = field(default_factory=Identity)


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
    series: Sequence[Window]  # The samples that were judged.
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


class _Shown:
    """Prints as the terminal's text, and displays as HTML. The views load when first used."""

    def _whole(self) -> Report:
        raise NotImplementedError

    def _label(self) -> str:
        raise NotImplementedError

    # IPython looks no further for `_repr_pretty_` than the class that defines `__repr__`.
    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._label()}>"

    def __str__(self) -> str:
        with OwnImports():
            from ..report import terminal

        return terminal.text(self._whole())

    def _repr_html_(self) -> str:
        with OwnImports():
            from ..report import html

        return html.cell(self._whole())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


@dataclass(frozen=True, repr=False)
class RunReport(_Shown):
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

    def _label(self) -> str:
        culprit = f", {self.findings[0].culprit!r}" if self.findings else ""
        return f"{self.path!r}: {self.verdict}{culprit}"

    def _whole(self) -> Report:
        return Report((self,))


@dataclass(frozen=True)
class Unreadable:
    path: str
    error: str

    def __str__(self) -> str:
        return self.error if self.error.startswith("mongodb") else f"{self.path}: {self.error}"


@dataclass(frozen=True, repr=False)
class Report(_Shown):
    """Runs come worst first."""

    runs: tuple[RunReport, ...]
    unreadable: tuple[Unreadable, ...] = ()
    skipped: tuple[Unreadable, ...] = ()  # Passed over, with no effect on the exit code.
    separation: Separation | None = None

    def _label(self) -> str:
        count = len(self.runs)
        return f"{count} run{'s' * (count != 1)}: {self.verdict}"

    def _whole(self) -> Report:
        return self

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
