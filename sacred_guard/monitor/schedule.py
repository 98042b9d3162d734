"""How often the guard looks. A short run needs detail, and a long one needs to be left alone."""

from __future__ import annotations

from collections import deque
from statistics import median

from ..model import Sample

#: Imports and loading data count for this much at most, or they would use up the close looks.
MOST_START_UP_SECONDS = 2.0
_BASELINE_SECONDS = 3.0
_EAGER_SECONDS = 10.0
_QUIET_HZ = 4.0
_NOTABLE_RISE = 1.15
_NOTABLE_LOGGING = 0.08
#: Training slows less than the probe does when the machine slows: by about this power of it.
_USUAL_SENSITIVITY = 0.4


def window_seconds(elapsed: float) -> float:
    """A week takes under 4,000 windows, which bounds the journal."""
    return max(0.25, min(elapsed / 20, 1), min(elapsed / 300, 600))


def round_seconds(elapsed: float) -> float:
    """Between two rounds of the monitor thread."""
    return min(window_seconds(elapsed), 2)


def probe_seconds(elapsed: float) -> float:
    return window_seconds(elapsed) / 8


def census_seconds(elapsed: float) -> float:
    return max(0.45, min(elapsed / 12, 2), elapsed / 60)


class SampleRate:
    """Stacks are sampled densely at first, and after that only while something looks amiss."""

    def __init__(self, full_hz: float) -> None:
        self._full_hz = full_hz
        self._first: list[Sample] = []
        self._recent: deque[Sample] = deque(maxlen=3)
        self._watched_seconds = 0.0
        self.hz = full_hz

    def note(self, sample: Sample, something_grows: bool) -> None:
        self._watched_seconds += sample.seconds
        self._recent.append(sample)
        if self._watched_seconds < _BASELINE_SECONDS or not self._first:
            self._first.append(sample)
            return
        is_amiss = something_grows or self._is_slower() or any(map(_is_notable, self._recent))
        eager = min(1, _EAGER_SECONDS / self._watched_seconds) if is_amiss else 0
        self.hz = max(self._full_hz * eager, min(self._full_hz, _QUIET_HZ), self._full_hz / 10)

    def _is_slower(self) -> bool:
        """By more than the machine itself is."""
        recent, first = (
            median(s.step_seconds / (s.probe or 1) ** _USUAL_SENSITIVITY for s in samples)
            for samples in (self._recent, self._first)
        )
        return recent > _NOTABLE_RISE * first


def _is_notable(sample: Sample) -> bool:
    """Stalls and untimed loggers are known only from stack samples."""
    logging = sum(seconds for site, seconds in sample.sites.items() if site.kind == "logging")
    return sample.stalls > 0 or logging > _NOTABLE_LOGGING * sample.seconds
