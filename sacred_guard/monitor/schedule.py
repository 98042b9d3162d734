"""How often the guard looks. A short run needs detail, and a long one needs to be left alone."""

from __future__ import annotations

from collections import deque
from statistics import median

from ..model import Sample

_BASELINE_SECONDS = 4.0
_EAGER_SECONDS = 10.0
_QUIET_HZ = 4.0
_NOTABLE_RISE = 1.15


def window_seconds(elapsed: float) -> float:
    """A week takes under 4,000 windows, which bounds the journal."""
    return max(0.25, min(elapsed / 20, 1), min(elapsed / 300, 600))


def round_seconds(elapsed: float) -> float:
    """Between two rounds of the monitor thread."""
    return min(window_seconds(elapsed), 2)


def census_seconds(elapsed: float) -> float:
    return max(0.45, min(elapsed / 12, 2), elapsed / 60)


class SampleRate:
    """Stacks are sampled densely at first, and after that only while updates are slower."""

    def __init__(self, full_hz: float) -> None:
        self._full_hz = full_hz
        self._first_paces: list[float] = []
        self._recent: deque[Sample] = deque(maxlen=3)
        self._watched_seconds = 0.0
        self.hz = full_hz

    def note(self, sample: Sample) -> None:
        self._watched_seconds += sample.seconds
        self._recent.append(sample)
        if self._watched_seconds < _BASELINE_SECONDS or not self._first_paces:
            self._first_paces.append(sample.step_seconds)
            return
        pace = median(each.step_seconds for each in self._recent)
        stalled = sum(each.stalls for each in self._recent)
        is_slower = stalled or pace > _NOTABLE_RISE * median(self._first_paces)
        eager = min(1, _EAGER_SECONDS / self._watched_seconds) ** 2 if is_slower else 0
        self.hz = max(self._full_hz * eager, min(self._full_hz, _QUIET_HZ), self._full_hz / 10)
