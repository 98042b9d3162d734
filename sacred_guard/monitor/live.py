"""Warns during the run, through the same diagnosis that `check` uses."""

from __future__ import annotations

import dataclasses

from ..judging import judge
from ..model import Finding, Process, Reading, Sample, Timeline, merge
from ..runtime.boundary import warn
from .tally import largest

_MOST_KEPT = 96
_FIRST_LOOK_SECONDS = 5.0
_CLEAR_SEVERITY = 0.2
#: Before this, growth may be a buffer that is about to be full.
_CLEAR_GROWTH_SECONDS = 30.0


class LiveWarning:
    """Keeps a coarse copy of the run in bounded memory."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._samples: list[Sample] = []
        self._readings: list[Reading] = []
        self._resolution = 0.0
        self._next_look = _FIRST_LOOK_SECONDS
        self._suspect: tuple[str, str] | None = None
        self.warned = False

    def add(self, sample: Sample, reading: Reading | None) -> None:
        self._keep(sample)
        if reading and (
            not self._readings or reading.at - self._readings[-1].at >= self._resolution
        ):
            self._readings.append(reading)
        if len(self._samples) > _MOST_KEPT:
            self._resolution = max(2 * self._resolution, 2 * sample.end / _MOST_KEPT)
            samples, self._samples = self._samples[-2 * _MOST_KEPT :], []
            for each in samples:
                self._keep(each)
            del self._samples[:-_MOST_KEPT]
        if len(self._readings) > _MOST_KEPT:
            del self._readings[1::2]
        if sample.end >= self._next_look:
            # A look costs more than a second of sampling, so a run with no finding gets few.
            later = 1.4 if self._look(sample.end) else 2.5
            self._next_look = min(sample.end * later, sample.end + 600)

    def _keep(self, sample: Sample) -> None:
        last = self._samples[-1] if self._samples else None
        if last and last.axis == sample.axis and last.seconds < self._resolution:
            merged = merge([self._samples.pop(), sample])
            tables = {k: largest(v, 24) for k, v in vars(merged).items() if isinstance(v, dict)}
            sample = dataclasses.replace(merged, **tables)  # type: ignore[arg-type]
        self._samples.append(sample)

    def _look(self, elapsed: float) -> bool:
        """Warn of a strong finding that two looks in a row agree on. False if all is well."""
        timeline = Timeline("live", self._samples, self._readings, self._process)
        report = judge("", [timeline])
        clear = [finding for finding in report.findings if _is_strong(finding, elapsed)]
        suspect, self._suspect = self._suspect, None
        if clear:
            self._suspect = (clear[0].cause, clear[0].culprit.partition(" ")[0])
            if self._suspect == suspect:
                self.warned = True
                warn(
                    f"{clear[0].symptom}: {clear[0].culprit}. {clear[0].summary} {clear[0].advice}"
                )
        return report.verdict != "healthy"


def _is_strong(finding: Finding, elapsed: float) -> bool:
    if finding.symptom == "growth":
        urgent = finding.evidence.get("seconds_left", float("inf")) < 20 * _CLEAR_GROWTH_SECONDS
        return urgent or elapsed >= _CLEAR_GROWTH_SECONDS
    return finding.severity >= _CLEAR_SEVERITY and finding.cause != "unexplained"
