"""Decides from cheap signals how densely stacks are sampled, and whether time is being lost."""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Iterable
from statistics import median_high

from ...model import Site, Window

_BASELINE_SECONDS = 3.0
#: The share of the full rate that is enough to know what a step is like while no time is lost.
_BASELINE_SHARE = 0.5
#: It ends sooner once no line's share is less sure than 60 samples leave that of half a step.
_SURE_VARIANCE = 0.25 / 60
#: The full rate is kept up for this long. After that it falls as the dense sampling goes on.
_DENSE_SECONDS = 10.0
_DENSE_SECONDS_OF_AN_UPDATE = 3.0
#: How long it takes for dense sampling to be affordable again.
_RECOVERY_SECONDS = 600.0
#: While all is well, a run is sampled at the first rate until the age given. The rate then falls
#: as the run ages, down to the second, as a longer run has more samples anyway.
_YOUNG_HZ, _OLD_HZ, _QUIET_FALLS_FROM_SECONDS = 4.0, 1.0, 30.0
_NOTABLE_RISE = 1.15
#: A briefer rise is mostly a slow spell of the machine, and too short to become a finding.
_LASTING_SECONDS = 2.0
#: Past this rise nearly every stack sample lands on the added work, so ever fewer are needed.
_OBVIOUS_RISE = 10
_NOTABLE_SHARE = 0.08
#: Once this many stack samples have landed on work that does not grow, its lines and its share
#: are known to within a few percent, and the quiet rate is enough to keep them up to date.
_ENOUGH_SAMPLES = 200
#: Stalls are timed, so their samples need only name the lines, and this many are enough.
_ENOUGH_STALL_SAMPLES = 60
#: A young run that spends this share on work that a setting may avoid is sampled densely, so that
#: the gain can be told. An older one has had enough samples at the quiet rate.
_AVOIDABLE_SHARE, _YOUNG_SECONDS = 0.25, 20.0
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
        computing = max(map(_computing_share, self._latest))
        return min(max(learned, _MIN_SENSITIVITY * min(computing, 1)), 1)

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


class _Baseline:
    """Collects the first samples, until they show well enough how a step divides among lines."""

    def __init__(self) -> None:
        self.is_known = False
        self._sites: Counter[Site] = Counter()
        self._samples = 0

    def note(self, window: Window, watched_seconds: float) -> None:
        if self.is_known:
            return
        self._samples += window.stack_samples
        self._sites.update(window.sites)
        top = max(self._sites.values()) / sum(self._sites.values()) if self._sites else 0
        # Two samples are added to each side, or the first few that agree would seem certain.
        count = self._samples + 4
        share = (max(top, 0.5) * self._samples + 2) / count
        is_sure = share * (1 - share) / count <= _SURE_VARIANCE
        self.is_known = is_sure or watched_seconds >= _BASELINE_SECONDS


class SamplingRate:
    """Sets `hz`: high at first, and after that only while a cheap signal moves."""

    def __init__(self, full_hz: float) -> None:
        self._full_hz = full_hz
        self._baseline = _Baseline()
        self._first: list[Window] = []
        self._recent: deque[Window] = deque(maxlen=_RECENT_WINDOWS)
        self._had_suspect: deque[bool] = deque(maxlen=_RECENT_WINDOWS)  # For each of those.
        self._sensitivity = _Sensitivity()
        self._watched_seconds = self._worse_seconds = 0.0
        self._dense_seconds = self._known = 0.0  # Both fade with time. Enough samples make 1.
        self._avoidable_seconds = 0.0
        self.hz = full_hz
        #: Whether steps take longer in a way that a growing container could cause.
        self.is_slower = False
        #: Whether time is being lost to something that is measured, or that stacks would name.
        self.has_loss = False
        #: Whether steps take longer than they did at first.
        self.is_worsening = False

    @property
    def quiet_hz(self) -> float:
        """The rate while all is well, and while the job's CPU budget is used up."""
        ageing = max(1, self._watched_seconds / _QUIET_FALLS_FROM_SECONDS)
        return min(self._full_hz, max(_YOUNG_HZ / ageing, _OLD_HZ))

    @property
    def is_calm(self) -> bool:
        """Whether the baseline is known, and no signal calls for a closer look."""
        has_signal = self.is_worsening or self.has_loss or self.hz > self.quiet_hz
        return self._baseline.is_known and not has_signal

    def note(self, window: Window, something_grows: bool) -> None:
        if self._first and window.axis != self._first[0].axis:
            self._first, self._sensitivity = [], _Sensitivity()
            self._recent.clear()
            self._had_suspect.clear()
        self._watched_seconds += window.seconds
        fading = math.exp(-window.seconds / _RECOVERY_SECONDS)
        self._dense_seconds *= fading
        suspect_seconds, enough = _suspect_work(window)
        self._known = fading * self._known + self.hz * suspect_seconds / enough
        self._had_suspect.append(suspect_seconds > _NOTABLE_SHARE * window.seconds)
        self._recent.append(window)
        rise = self._rise_with(window)
        self._worse_seconds = self._worse_seconds + window.seconds if rise > _NOTABLE_RISE else 0
        has_lasted, has_suspect = self._worse_seconds >= _LASTING_SECONDS, any(self._had_suspect)
        # Stalls that grow raise the pace only in the windows that hold them.
        self.is_worsening = has_lasted or (has_suspect and rise > _NOTABLE_RISE)
        # A job that only waits is not going through a container.
        self.is_slower = has_lasted and _computing_share(window) > _NOTABLE_SHARE
        self.has_loss = has_suspect or any(map(_has_measured_loss, self._recent))
        needs_lines = self.is_worsening or (has_suspect and self._known < 1)
        needs_lines |= self._may_have_a_saving(window)
        self._baseline.note(window, self._watched_seconds)
        share = 0 if self._baseline.is_known else _BASELINE_SHARE
        if needs_lines or something_grows:
            self._dense_seconds += window.seconds
            share = min(1, _DENSE_SECONDS / self._dense_seconds)
            share *= 1 if needs_lines else _BASELINE_SHARE
        if rise > _OBVIOUS_RISE:
            share *= _OBVIOUS_RISE / rise
        self.hz = max(self._full_hz * share, self.quiet_hz)

    def note_overdue(self, waited: float) -> None:
        """Fall to the quiet rate once an update that is overdue has had enough samples.

        No window ends during an evaluation of minutes, so none could lower the rate. What was
        suspect before it is then out of date, and the next windows decide anew.
        """
        if waited > _DENSE_SECONDS_OF_AN_UPDATE:
            self.hz = self.quiet_hz
            self._had_suspect.clear()

    def _may_have_a_saving(self, window: Window) -> bool:
        if self._watched_seconds > _YOUNG_SECONDS:
            return False
        for site, seconds in window.sites.items():
            if site.purpose.mechanism == "anomaly_trace":  # Stacks may show little of its cost.
                self._avoidable_seconds = math.inf
            elif site.purpose.mechanism or site.purpose.interlude:
                self._avoidable_seconds += seconds
        return self._avoidable_seconds > _AVOIDABLE_SHARE * self._watched_seconds

    def _rise_with(self, window: Window) -> float:
        """Take in a window, and return the ratio of the recent time for a step to the first."""
        # One long window, which may hold a warm-up or an evaluation, is no baseline by itself.
        has_few = len(self._first) < _RECENT_WINDOWS
        if has_few or sum(each.seconds for each in self._first) < _BASELINE_SECONDS:
            self._first.append(window)
        self._sensitivity.note(window)
        power = self._sensitivity.power
        early = _pace(self._first, power)
        return _pace(self._recent, power) / early if early > 0 else 1


def _pace(windows: Iterable[Window], power: float = 0) -> float:
    """The median time for a step, without the waits for a core, over a power of the probe."""
    return median_high(
        (each.seconds - (each.cpu_wait or 0)) / each.steps / (each.probe or 1) ** power
        for each in windows
    )


def _computing_share(window: Window) -> float:
    """The cores that the job kept busy, or one if that is unknown."""
    return 1 if window.job_cpu is None else window.job_cpu / window.seconds


def _has_measured_loss(window: Window) -> bool:
    losses = (window.cpu_wait, window.gc, window.beat_seconds, sum(window.calls.values()))
    return max(loss or 0 for loss in losses) > _NOTABLE_SHARE * window.seconds


def _suspect_work(window: Window) -> tuple[float, int]:
    """The time that only stacks can explain, and how many samples of it are enough.

    That is the time in stalls or, if there is more of it, in untimed loggers and avoidable work.
    """
    suspect = sum(
        seconds
        for site, seconds in window.sites.items()
        if site.kind in ("logging", "subprocess") or site.for_log
    )
    return max((window.stall_seconds, _ENOUGH_STALL_SAMPLES), (suspect, _ENOUGH_SAMPLES))
