"""Decides from cheap signals how densely stacks are sampled, and whether anything is amiss."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable
from statistics import median_high

from ...model import Window

_BASELINE_SECONDS = 3.0
#: The share of the full rate that is enough to know what a step is like while no time is lost.
_BASELINE_EAGERNESS = 0.5
_EAGER_SECONDS = 10.0
#: How long it takes for dense sampling to be affordable again.
_RECOVERY_SECONDS = 600.0
#: While all is well, a young run is sampled at the first rate, and an old one at the second.
_YOUNG_HZ, _OLD_HZ, _OLD_SECONDS = 4.0, 1.0, 600.0
_NOTABLE_RISE = 1.15
#: A container that grows never lets the pace recover, so a briefer rise is not searched for one.
_LASTING_SECONDS = 2.0
#: Past this rise nearly every stack sample lands on the added work, so ever fewer are needed.
_OBVIOUS_RISE = 10
_NOTABLE_SHARE = 0.08
#: Once this many stack samples have landed on work that does not grow, its lines and its share
#: are known to within a few percent, and the quiet rate is enough to keep them up to date.
_ENOUGH_SIGHTINGS = 200
#: When the machine slows, training that computes slows by at least this power of the probe.
_MIN_SENSITIVITY = 0.4
_RECENT_WINDOWS = 3


class _Sensitivity:
    """Learns by what power of the probe's slowing this program slows, as the machine's speed moves.

    Without it, every slow spell of a shared machine would be searched as a slowdown of the program.
    """

    def __init__(self) -> None:
        self._latest: deque[Window] = deque(maxlen=2 * _RECENT_WINDOWS)
        self._pace_moved = self._probe_moved = 0.0  # Both are sums of logarithms.

    @property
    def power(self) -> float:
        learned = self._pace_moved / self._probe_moved if self._probe_moved else 0
        return min(max(learned, _MIN_SENSITIVITY), 1)

    def note(self, window: Window) -> None:
        self._latest.append(window)
        latest, half = list(self._latest), _RECENT_WINDOWS
        probes = [each.probe for each in latest if each.probe]
        if len(probes) < 2 * half:
            return
        moved = math.log(median_high(probes[half:]) / median_high(probes[:half]))
        # A smaller move may be the probe's own noise, from which nothing can be learned.
        if abs(moved) > math.log(_NOTABLE_RISE):
            before, after = _pace(latest[:half]), _pace(latest[half:])
            if min(before, after) > 0:
                self._probe_moved += abs(moved)
                self._pace_moved += math.log(after / before if moved > 0 else before / after)


class SamplingRate:
    """Stacks are sampled densely at first, and after that only when a cheap signal moves."""

    def __init__(self, full_hz: float) -> None:
        self._full_hz = full_hz
        self._first: list[Window] = []
        self._recent: deque[Window] = deque(maxlen=_RECENT_WINDOWS)
        self._had_suspect: deque[bool] = deque(maxlen=_RECENT_WINDOWS)  # For each of those.
        self._sensitivity = _Sensitivity()
        self._watched_seconds = self._worse_seconds = 0.0
        self._dense_seconds = self._sightings = 0.0  # Both fade with time.
        self.hz = full_hz
        #: Whether steps take longer in a way that a growing container could cause.
        self.is_slower = False
        #: Whether time is being lost, so that the run is worth judging more often.
        self.is_amiss = False
        #: Whether the loss is one that has grown, and not one that has been there all along.
        self.is_worsening = False

    def note(self, window: Window, something_grows: bool) -> None:
        if self._first and window.axis != self._first[0].axis:
            self._first, self._sensitivity = [], _Sensitivity()
            self._recent.clear()
            self._had_suspect.clear()
        self._watched_seconds += window.seconds
        fading = math.exp(-window.seconds / _RECOVERY_SECONDS)
        self._dense_seconds *= fading
        suspect_seconds = _suspect_seconds(window)
        self._sightings = fading * self._sightings + self.hz * suspect_seconds
        self._had_suspect.append(suspect_seconds > _NOTABLE_SHARE * window.seconds)
        self._recent.append(window)
        is_baseline = sum(each.seconds for each in self._first) < _BASELINE_SECONDS
        if is_baseline:
            self._first.append(window)
        self._sensitivity.note(window)
        power = self._sensitivity.power
        early, late = _pace(self._first, power), _pace(self._recent, power)
        self.is_worsening = late > _NOTABLE_RISE * early
        self._worse_seconds = self._worse_seconds + window.seconds if self.is_worsening else 0
        self.is_slower = self._worse_seconds >= _LASTING_SECONDS and _is_busy(window)
        has_suspect = any(self._had_suspect)
        has_loss = has_suspect or any(map(_has_measured_loss, self._recent))
        self.is_amiss = self.is_worsening or has_loss
        needs_lines = self.is_worsening or (has_suspect and self._sightings < _ENOUGH_SIGHTINGS)
        eagerness = _BASELINE_EAGERNESS * (self._watched_seconds < _BASELINE_SECONDS)
        if needs_lines or something_grows:
            self._dense_seconds += window.seconds
            eagerness = min(1, _EAGER_SECONDS / self._dense_seconds)
            eagerness *= 1 if needs_lines else _BASELINE_EAGERNESS
        if late > _OBVIOUS_RISE * early > 0:
            eagerness *= _OBVIOUS_RISE * early / late
        quiet_hz = _OLD_HZ if self._watched_seconds >= _OLD_SECONDS else _YOUNG_HZ
        self.hz = max(self._full_hz * eagerness, min(self._full_hz, quiet_hz))


def _pace(windows: Iterable[Window], power: float = 0) -> float:
    """The median time for a step, without the waits for a core, over a power of the probe."""
    return median_high(
        (each.seconds - (each.cpu_wait or 0)) / each.steps / (each.probe or 1) ** power
        for each in windows
    )


def _is_busy(window: Window) -> bool:
    """Going through a container takes CPU time, so a job that only waits is not doing that."""
    return window.job_cpu is None or window.job_cpu > _NOTABLE_SHARE * window.seconds


def _has_measured_loss(window: Window) -> bool:
    losses = (window.cpu_wait, window.gc, window.beat_seconds, sum(window.calls.values()))
    return max(loss or 0 for loss in losses) > _NOTABLE_SHARE * window.seconds


def _suspect_seconds(window: Window) -> float:
    """Stalls, untimed loggers and avoidable work are known only from stack samples."""
    suspect = sum(
        seconds
        for site, seconds in window.sites.items()
        if site.kind in ("logging", "subprocess") or site.for_log
    )
    return max(window.stall_seconds, suspect)
