"""How often the guard looks. A short run needs detail, and a long one needs to be left alone."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..model import Sample

_BASELINE_SECONDS = 3.0
#: The share of the full rate that is enough to know what a step is like while no time is lost.
_BASELINE_EAGERNESS = 0.5
_EAGER_SECONDS = 10.0
#: How long it takes for dense sampling to be affordable again.
_RECOVERY_SECONDS = 600.0
#: While all is well, a young run is sampled at the first rate, and an old one at the second.
_YOUNG_HZ, _OLD_HZ, _OLD_SECONDS = 4.0, 1.0, 600.0
_NOTABLE_RISE = 1.15
#: Past this rise nearly every stack sample lands on the added work, so ever fewer are needed.
_OBVIOUS_RISE = 10
_NOTABLE_SHARE = 0.08
#: When the machine slows, training that computes slows by at least this power of the probe.
_LEAST_SENSITIVITY = 0.4
_RECENT_SAMPLES = 3


def window_seconds(elapsed: float) -> float:
    """A week takes under 2,000 windows, which bounds the journal."""
    return max(0.25, min(elapsed / 20, 1), min(elapsed / 120, 600))


def round_seconds(elapsed: float) -> float:
    """The time between two rounds of the monitor thread."""
    return max(0.25, min(elapsed / 6, 2), min(elapsed / 60, 10))


def idle_round_seconds(waited: float) -> float:
    """The time between two rounds, while the first update has yet to come."""
    return min(max(waited / 20, 0.05), 1)


def probe_seconds(elapsed: float) -> float:
    return window_seconds(elapsed) / 4


class _Sensitivity:
    """Learns by what power of the probe's slowing this program slows, as the machine's speed moves.

    Without it, every slow spell of a shared machine would be searched as a slowdown of the program.
    """

    def __init__(self) -> None:
        self._latest: deque[Sample] = deque(maxlen=2 * _RECENT_SAMPLES)
        self._pace_moved = self._probe_moved = 0.0  # Both are sums of logarithms.

    @property
    def power(self) -> float:
        learned = self._pace_moved / self._probe_moved if self._probe_moved else 0
        return min(max(learned, _LEAST_SENSITIVITY), 1)

    def note(self, sample: Sample) -> None:
        self._latest.append(sample)
        latest = list(self._latest)
        before, after = latest[:_RECENT_SAMPLES], latest[_RECENT_SAMPLES:]
        if len(after) < _RECENT_SAMPLES or not all(each.probe for each in latest):
            return
        fast, slow = sorted((before, after), key=_probe)
        # A smaller move may be the probe's own noise, from which nothing can be learned.
        if _probe(slow) > _NOTABLE_RISE * _probe(fast) and min(_pace(fast), _pace(slow)) > 0:
            self._probe_moved += math.log(_probe(slow) / _probe(fast))
            self._pace_moved += math.log(_pace(slow) / _pace(fast))


class Attention:
    """Stacks are sampled densely at first, and after that only when a cheap signal moves."""

    def __init__(self, full_hz: float) -> None:
        self._full_hz = full_hz
        self._first: list[Sample] = []
        self._recent: deque[Sample] = deque(maxlen=_RECENT_SAMPLES)
        self._sensitivity = _Sensitivity()
        self._watched_seconds = 0.0
        self._dense_seconds = 0.0  # Fades with time.
        self.hz = full_hz
        #: Whether steps take longer in a way that a growing container could cause.
        self.is_slower = False
        #: Whether time is being lost, so that the run is worth judging more often.
        self.is_amiss = False

    def note(self, sample: Sample, something_grows: bool) -> None:
        if self._first and sample.axis != self._first[0].axis:
            self._first, self._sensitivity = [], _Sensitivity()
            self._recent.clear()
        self._watched_seconds += sample.seconds
        self._dense_seconds *= math.exp(-sample.seconds / _RECOVERY_SECONDS)
        self._recent.append(sample)
        is_baseline = sum(each.seconds for each in self._first) < _BASELINE_SECONDS
        if is_baseline:
            self._first.append(sample)
        self._sensitivity.note(sample)
        power = self._sensitivity.power
        early, late = _pace(self._first, power), _pace(self._recent, power)
        is_slower = late > _NOTABLE_RISE * early
        self.is_slower = is_slower and _is_busy(sample)
        needs_lines = is_slower or any(map(_is_notable, self._recent))
        self.is_amiss = needs_lines or any(map(_has_measured_loss, self._recent))
        eagerness = _BASELINE_EAGERNESS * (self._watched_seconds < _BASELINE_SECONDS)
        if needs_lines or something_grows:
            self._dense_seconds += sample.seconds
            eagerness = min(1, _EAGER_SECONDS / self._dense_seconds)
            eagerness *= 1 if needs_lines else _BASELINE_EAGERNESS
        if late > _OBVIOUS_RISE * early > 0:
            eagerness *= _OBVIOUS_RISE * early / late
        quiet_hz = _OLD_HZ if self._watched_seconds >= _OLD_SECONDS else _YOUNG_HZ
        self.hz = max(self._full_hz * eagerness, min(self._full_hz, quiet_hz))


def _pace(samples: Iterable[Sample], power: float = 0) -> float:
    """The median time for a step, without the waits for a core, over a power of the probe."""
    return _median(
        (each.seconds - (each.cpu_wait or 0)) / each.steps / (each.probe or 1) ** power
        for each in samples
    )


def _probe(samples: Iterable[Sample]) -> float:
    return _median(each.probe or 1 for each in samples)


def _median(values: Iterable[float]) -> float:
    ordered = sorted(values)
    return ordered[len(ordered) // 2]


def _is_busy(sample: Sample) -> bool:
    """Going through a container takes CPU time, so a job that only waits is not doing that."""
    return sample.job_cpu is None or sample.job_cpu > _NOTABLE_SHARE * sample.seconds


def _has_measured_loss(sample: Sample) -> bool:
    losses = (sample.cpu_wait, sample.gc, sample.beat_seconds, sum(sample.calls.values()))
    return max(loss or 0 for loss in losses) > _NOTABLE_SHARE * sample.seconds


def _is_notable(sample: Sample) -> bool:
    """Stalls, untimed loggers and avoidable work are known only from stack samples."""
    suspect = sum(
        seconds
        for site, seconds in sample.sites.items()
        if site.kind in ("logging", "subprocess") or site.for_log
    )
    return max(sample.stall_seconds, suspect) > _NOTABLE_SHARE * sample.seconds
