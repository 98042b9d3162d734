"""Warns during the run, through the same diagnosis that `check` uses."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from ..model import Finding, MemorySnapshot, Process, Timeline, Window, merge
from ..model.results import RunResult
from .loading import late_imports
from .sampling.trimming import trimmed

_MAX_KEPT = 160
_MAX_WORKERS = 8
_FIRST_LOOK_SECONDS, _FIRST_CALM_LOOK_SECONDS = 5.0, 60.0
_LONGEST_WAIT_SECONDS, _LONGEST_CALM_WAIT_SECONDS = 600.0, 1800.0
#: Before this, a small loss may be warm-up, and growth may be a buffer that is about to be full.
_YOUNG_SECONDS, _CLEAR_SEVERITY, _URGENT_SECONDS = 30.0, 0.2, 600.0
_CLEAR_UNEXPLAINED_SEVERITY = 0.3
_MUCH_WORSE = 3
#: A look is worth making, and can confirm another, once there is this share more to see.
_MORE_TO_SEE = 0.4


def load_judge() -> Callable[..., RunResult]:
    with late_imports():
        from ..api.judging import judge
    return judge


class _CoarseCopy:
    """One process's records, in bounded memory however long the run."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.windows: list[Window] = []
        self.snapshots: list[MemorySnapshot] = []
        self._window_seconds = self._snapshot_seconds = 0.0

    def add(self, record: Window | MemorySnapshot) -> None:
        if isinstance(record, Window):
            self._keep(record)
        else:
            # The latest is always kept, and replaced until it is far enough from the one before.
            *_, older, last = [record, record, *self.snapshots[-2:]]
            if len(self.snapshots) > 1 and 0 <= last.at - older.at < self._snapshot_seconds:
                self.snapshots.pop()
            self.snapshots.append(record)
        if len(self.windows) > _MAX_KEPT:
            self._window_seconds = max(2 * self._window_seconds, self.windows[-1].end / _MAX_KEPT)
            windows, self.windows = self.windows, []
            for each in windows:
                self._keep(each)
            del self.windows[:-_MAX_KEPT]
        if len(self.snapshots) > _MAX_KEPT:
            self._snapshot_seconds = 1.5 * self.snapshots[-1].at / _MAX_KEPT
            del self.snapshots[1:-1:2]

    def _keep(self, window: Window) -> None:
        last = self.windows[-1] if self.windows else None
        if last and last.axis == window.axis and last.seconds < self._window_seconds:
            window = trimmed(merge([self.windows.pop(), window]))
        self.windows.append(window)


class _Suspect(NamedTuple):
    """A finding that one look has made, and that a later look has yet to confirm."""

    confirmed_from: float
    badness: float


class LiveVerdict:
    """Looking again and again would multiply false alarms, so two looks have to agree.

    Two looks at nearly the same data agree on a fluke too. So the second one counts only once it
    has seen a good deal more of the finding than the first, or finds it much worse.
    """

    def __init__(self) -> None:
        self._copies: dict[int, _CoarseCopy] = {}
        self._last_look = 0.0
        self._was_healthy = False
        self._suspects: dict[Hashable, _Suspect] = {}
        self._told: dict[Hashable, float] = {}

    def add(self, record: Process | Window | MemorySnapshot, worker: int = 0) -> None:
        if not isinstance(record, Process):
            if worker in self._copies:
                self._copies[worker].add(record)
        elif worker <= _MAX_WORKERS:
            self._copies.setdefault(worker, _CoarseCopy(record)).process = record

    def is_due(self, elapsed: float, is_amiss: bool, is_worsening: bool) -> bool:
        """A look costs as much as a minute of sampling, so a run that seems well gets few.

        So does one with a steady loss that the last look found harmless, such as the stalls of an
        agent that collects and learns in turn.
        """
        last = self._last_look
        if is_amiss or is_worsening or self._suspects:
            is_cleared = self._was_healthy and not (is_worsening or self._suspects)
            wait = min(last if is_cleared else _MORE_TO_SEE * last, _LONGEST_WAIT_SECONDS)
            return elapsed >= max(_FIRST_LOOK_SECONDS, last + wait)
        wait = min(last, _LONGEST_CALM_WAIT_SECONDS)
        return elapsed >= max(_FIRST_CALM_LOOK_SECONDS, last + wait)

    def look(self, elapsed: float, horizon: float | None, **facts: Any) -> list[Finding]:
        """The findings that are new, or much worse than when they were last told."""
        self._last_look, shared = elapsed, Timeline("live", (), finished=False, **facts)
        timelines = [
            dataclasses.replace(
                shared, process=copy.process, windows=copy.windows, snapshots=copy.snapshots
            )
            for _, copy in sorted(self._copies.items())
        ]
        report = load_judge()("", timelines, horizon)
        findings, self._was_healthy = report.findings, report.verdict == "healthy"
        clear = {_identity(each): each for each in reversed(findings) if _is_clear(each, elapsed)}
        news = {
            identity: finding
            for identity, finding in clear.items()
            if _badness(finding) >= _MUCH_WORSE * self._told.get(identity, 0)
        }
        agreed = [each for identity, each in news.items() if self._confirms(identity, each)]
        self._suspects = {
            identity: suspect
            for identity, suspect in self._suspects.items()
            if suspect.confirmed_from > elapsed or identity in news
        }
        return agreed[::-1]

    def _confirms(self, identity: Hashable, finding: Finding) -> bool:
        """Note what the latest look has found, and say whether it is now to be told."""
        now, badness, earlier = self._last_look, _badness(finding), self._suspects.get(identity)
        if earlier and (now >= earlier.confirmed_from or badness >= _MUCH_WORSE * earlier.badness):
            self._told[identity] = badness
            del self._suspects[identity]
            return True
        # Growth is known from exact counts, and what was told before needs no new proof.
        is_in_doubt = finding.symptom != "growth" and identity not in self._told
        due = now + is_in_doubt * _MORE_TO_SEE * (now - finding.evidence["onset_s"])
        earlier = earlier or _Suspect(due, badness)
        self._suspects[identity] = earlier._replace(confirmed_from=min(due, earlier.confirmed_from))
        return False


def _identity(finding: Finding) -> Hashable:
    """The figures in a culprit change from look to look."""
    name = re.sub(r"[\d.,]+", "", re.split(r" over | -> |, ", finding.culprit)[0])
    return finding.symptom, finding.cause, name


def _badness(finding: Finding) -> float:
    """For time, this is what is lost over what is used. For a resource, it is its urgency."""
    if finding.symptom == "growth":
        return 1 / min(max(finding.evidence.get("full_in_s") or math.inf, 60), 1e9)
    share = min(max(finding.share_now or finding.severity, 0.01), 0.999)
    return share / (1 - share)


def _is_clear(finding: Finding, elapsed: float) -> bool:
    is_young = elapsed < _YOUNG_SECONDS
    if finding.symptom == "growth":
        return not is_young or _badness(finding) > 1 / _URGENT_SECONDS
    if finding.cause == "unexplained":
        return finding.severity >= _CLEAR_UNEXPLAINED_SEVERITY
    return not is_young or finding.severity >= _CLEAR_SEVERITY
