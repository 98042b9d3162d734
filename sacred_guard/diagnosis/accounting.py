"""Divides a sample's time among the things that took it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from ..model import Sample, Site
from ..units import duration

K = TypeVar("K")


@dataclass(frozen=True)
class Account:
    """Seconds of the training thread's time. The parts do not overlap, unless they say so."""

    heartbeat: Mapping[str, float]
    calls: Mapping[str, float]  # Timed or sampled, and the writers' threads.
    collection: float
    cpu_wait: float
    cpu_wait_for_threads: float  # The part of that in which the user's threads had the core.
    user_threads: Mapping[str, float]
    sites: Mapping[Site, float]
    own: float  # All that is left for the program itself, which `sites` divides.

    @property
    def logging(self) -> float:
        return sum(self.heartbeat.values()) + sum(self.calls.values())

    def by_group(self) -> dict[str, float]:
        groups = {
            "heartbeats": sum(self.heartbeat.values()),
            "log calls": sum(self.calls.values()),
            "garbage collection": self.collection,
            "waiting for a CPU": self.cpu_wait,
            "other threads": sum(self.user_threads.values()),
        }
        names = {"code": "your code", "io": "I/O", "data": "data loading"}
        groups |= summed((names.get(s.kind, s.kind), t) for s, t in self.sites.items())
        groups["not measured"] = self.own - sum(self.sites.values())
        return {name: seconds for name, seconds in groups.items() if seconds > 1e-9}


def account(sample: Sample) -> Account:
    beats = _lost_to_beats(sample)
    calls = sum(sample.calls.values())
    # Another thread takes the GIL, which shows as being blocked, or takes the core.
    blocked = max(0.0, sample.blocked - beats)
    cpu_wait = max(0.0, (sample.cpu_wait or 0) - max(0.0, beats - sample.blocked))
    busy = min(1.0, (sample.cpu or 0) / sample.seconds)
    writing, threading = sum(sample.logger_threads.values()), sum(sample.user_threads.values())
    writing_with_gil = min(writing, max(0.0, blocked - calls))
    writers = writing_with_gil * busy
    threads = min(threading, max(0.0, blocked - calls - writers))
    # Where the job fills its cores, the wait for one is a wait for its own threads.
    crowded = cpu_wait if _fills_its_cores(sample) else 0
    displaced = min(crowded, writing - writing_with_gil)
    for_threads = min(crowded - displaced, threading - threads)
    # Stolen time shows as being blocked too, and only the machine's mean of it is known.
    steal = sample.steal or 0
    exposed = min(1.0, (sample.cpu or 0) / max(sample.seconds - steal, 1e-9))
    cpu_wait += min(steal * exposed, blocked - writers - threads)
    cpu_wait, writers = cpu_wait - displaced, writers + displaced
    # The wait for a core, or for the GIL, falls inside log calls as it does everywhere else.
    calls *= max(0.0, 1 - (cpu_wait + beats + threads) / sample.seconds)
    collection = min(sample.gc or 0, sample.seconds)
    rest = max(0.0, sample.seconds - beats - calls - writers - threads - cpu_wait - collection)
    sites = scaled(sample.sites, rest)
    logged = summed((_logger_label(s), t) for s, t in sites.items() if s.kind == "logging")
    return Account(
        heartbeat=scaled(sample.beat_parts, beats),
        calls=scaled(sample.calls, calls) | scaled(sample.logger_threads, writers) | logged,
        collection=collection,
        cpu_wait=cpu_wait,
        cpu_wait_for_threads=for_threads,
        user_threads=scaled(sample.user_threads, threads),
        sites={site: seconds for site, seconds in sites.items() if site.kind != "logging"},
        own=rest - sum(logged.values()),
    )


def _fills_its_cores(sample: Sample) -> bool:
    return (sample.job_cpu or 0) > 0.8 * (sample.cores or math.inf) * sample.seconds


def _logger_label(site: Site) -> str:
    return f"{site.callee} from {site._replace(callee='')}" if site.function else "other logging"


def _lost_to_beats(sample: Sample) -> float:
    """How much less got done while beats ran. It cannot exceed what they took themselves."""
    work = sum(sample.beat_parts.values())
    if not work:
        return 0
    outside = sample.seconds - sample.beat_seconds
    busy = ((sample.cpu or 0) - sample.cpu_during_beats) / outside if outside > 0 else 1
    busy = min(1.0, max(busy, 1e-6))
    clear_steps = sample.steps - sample.overlapped_steps
    if busy < 0.7 and clear_steps / sample.steps * sample.updates >= 5:
        pace = (sample.seconds - sample.overlapped_seconds) / clear_steps
        lost = sample.overlapped_seconds - sample.overlapped_steps * pace
    else:
        lost = sample.beat_seconds * busy - sample.cpu_during_beats
    return max(0.0, min(lost, 1.25 * work, sample.seconds))


def scaled(table: Mapping[K, float], total: float) -> dict[K, float]:
    whole = sum(table.values())
    return {key: value * total / whole for key, value in table.items()} if whole > 0 else {}


def summed(entries: Iterable[tuple[K, float]]) -> dict[K, float]:
    totals: dict[K, float] = {}
    for key, value in entries:
        totals[key] = totals.get(key, 0) + value
    return totals


def top(table: Mapping[K, float]) -> K:
    return max(table, key=table.__getitem__)


def top_site(table: Mapping[Site, float]) -> tuple[Site, float] | None:
    """The busiest line of the busiest function, and that whole function's total."""
    functions = summed((site[1:3], value) for site, value in table.items() if site.function)
    if not functions:
        return None
    function = top(functions)
    return top({s: v for s, v in table.items() if s[1:3] == function}), functions[function]


@dataclass(frozen=True)
class Comparison:
    """Early against late, for a step. Figures for people are scaled to a typical update."""

    early: Sample
    late: Sample
    #: Where the machine's changes of speed have been taken out of these two, the pair with them.
    as_measured: Comparison | None = None

    @property
    def added(self) -> float:
        return self.late.step_seconds - self.early.step_seconds

    @property
    def ratio(self) -> float:
        return self.late.step_seconds / self.early.step_seconds

    def milliseconds(self, step_seconds: float) -> float:
        return 1000 * step_seconds * self.late.steps / self.late.updates

    def gain(self, early_seconds: float, late_seconds: float) -> float:
        return late_seconds / self.late.steps - early_seconds / self.early.steps

    def gains(self, early: Mapping[K, float], late: Mapping[K, float]) -> dict[K, float]:
        return {key: self.gain(early.get(key, 0), late.get(key, 0)) for key in {*early, *late}}

    def share(self, gain: float) -> float:
        return min(1.0, max(0.0, gain / self.added)) if self.added > 0 else 0

    def evidence(self, gain: float) -> dict[str, float]:
        early, late = (self.as_measured or self)._update_milliseconds()
        explained = round(self.share(gain), 2)
        return {"early_ms": round(early, 3), "late_ms": round(late, 3), "explained": explained}

    def sentence(self) -> str:
        shown = self.as_measured or self
        differs = abs(math.log(self.ratio / shown.ratio)) > 0.1
        aside = f" ({self._change()} at equal machine speed)" if differs else ""
        return f"Updates went {shown._change()}{aside}"

    def _update_milliseconds(self) -> list[float]:
        return [self.milliseconds(part.step_seconds) for part in (self.early, self.late)]

    def _change(self) -> str:
        early, late = (duration(each / 1000) for each in self._update_milliseconds())
        return f"from {early} to {late}"
