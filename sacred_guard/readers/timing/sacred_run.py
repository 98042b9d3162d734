"""Builds a stock Sacred run's timeline from its timestamps and the sizes that beats rewrote."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...model import BeatHistory, Note, Timeline
from ...model.errors import InputError
from .. import trackers
from ..parsing import Array, configs
from ..parsing.json_stream import JsonPart
from . import timelines, updates
from .updates import StepTrace, Updates

MARKERS = ("run.json", "metrics.json")
_DEFAULT_BEAT_SECONDS = 10.0
_MAX_LATE_UPDATES = 20_000
#: Of a longer metric, every second, fourth or further point is kept, so that memory is bounded.
_MAX_POINTS = 1 << 19
# What stock Sacred takes on an ordinary machine. The diagnosis allows these a factor of four.
SECONDS_A_POINT = 5.5e-6
_SECONDS_AN_INFO_BYTE = 1.2e-7
_SECONDS_AN_OUTPUT_BYTE = 0.7e-7  # With a filter, which the files do not show. Without, none.


@dataclass
class _Column:
    count: int = 0
    stride: int = 1
    batches: list[Array] = field(default_factory=list)

    def extend(self, numbers: Array) -> None:
        self.batches.append(numbers[-self.count % self.stride :: self.stride].copy())
        self.count += len(numbers)
        while self.count > self.stride * _MAX_POINTS:
            self.batches, self.stride = [self.every(2 * self.stride).copy()], 2 * self.stride

    def every(self, stride: int) -> Array:
        return np.concatenate([np.empty(0), *self.batches])[:: stride // self.stride]


class Metrics:
    """Takes in a run's metrics one after another, and keeps those that may count its updates."""

    def __init__(self, parts: Iterable[JsonPart]) -> None:
        self.points = 0
        self.first_points: list[float] = []
        self.counters: dict[str, list[StepTrace]] = {}
        self.strides: dict[str, int] = {}
        refusal = None
        columns = (part for part in parts if len(part.keys) == 2 and isinstance(part.value, list))
        for name, batches in itertools.groupby(columns, lambda part: part.keys[0]):
            try:
                self._add(name, batches)
            except _NoDates as error:
                refusal = InputError(f"the timestamps of {name!r:.80} are not ISO dates: {error}")
        if refusal and not self.counters:
            raise refusal

    def _add(self, name: str, batches: Iterable[JsonPart]) -> None:
        steps, times = _Column(), _Column()
        for (_, column), items in batches:
            if column == "steps":
                steps.extend(_numbers(items))
            elif column == "timestamps":
                times.extend(_seconds(items))
        self.points += steps.count
        stride = max(steps.stride, times.stride)
        count = -(-min(steps.count, times.count) // stride)
        if not count:
            return
        trace = StepTrace(times.every(stride)[:count], steps.every(stride)[:count])
        self.first_points.append(trace.times[0])
        self.counters[name], self.strides[name] = [trace], stride
        kept = {name for _, *names in updates.choose_stages(self.counters) for name in names}
        self.counters = {name: each for name, each in self.counters.items() if name in kept}


class _NoDates(Exception):
    pass


def _numbers(steps: Sequence[Any]) -> Array:
    try:
        return np.fromiter(steps, dtype=float)
    except (TypeError, ValueError, OverflowError):
        return np.full(len(steps), np.nan)


def _seconds(timestamps: Sequence[Any]) -> Array:
    """Convert Sacred's timestamps, which are in UTC, to seconds since 1970."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # numpy converts a time zone, and warns that it did.
            moments = np.array(timestamps, dtype="datetime64[us]").reshape(len(timestamps))
    except (ValueError, TypeError, OverflowError) as error:
        raise _NoDates(f"{error!s:.120}") from None
    return np.asarray(moments.astype(float) / 1e6)


def rewriting_seconds(info_part: str, info_bytes: int, output_bytes: int) -> dict[str, float]:
    """Estimate the seconds that a beat spends on the run's info and on its output."""
    return {
        info_part: info_bytes * _SECONDS_AN_INFO_BYTE,
        "captured output and its filter": output_bytes * _SECONDS_AN_OUTPUT_BYTE,
    }


def timeline_of(
    source: str,
    entry: Mapping[str, Any],
    metrics: Metrics,
    rewritten: Mapping[str, float],
    notes: Sequence[Note],
) -> Timeline:
    """Build the timeline. `entry` is the content of run.json, or the run's document."""
    found = updates.find(metrics.counters)
    interval = _beat_interval(entry)
    has_beats = interval > 0 and sum(rewritten.values()) > 0 and len(found.ends) > 10
    name, host = configs.name_and_host(entry)
    return timelines.build(
        source,
        found,
        first_points=metrics.first_points,
        stride=metrics.strides.get(found.counted, 1),
        notes=notes,
        beat_history=_beat_history(interval, rewritten, found) if has_beats else None,
        finished=entry.get("status") != "RUNNING",
        state=trackers.sacred_state(entry, interval),
        name=name,
        host=host,
        config=configs.flat(entry.get("config")),
    )


def _beat_interval(entry: Mapping[str, Any]) -> float:
    try:
        option = entry["meta"]["options"]["--beat-interval"]
        return float(option) if option else _DEFAULT_BEAT_SECONDS
    except (KeyError, TypeError, ValueError):
        return _DEFAULT_BEAT_SECONDS


def _beat_history(interval: float, rewritten: Mapping[str, float], found: Updates) -> BeatHistory:
    # Updates far shorter than the interval are taken in groups, which steadies their times.
    group = int(
        min(max(1, interval / 100 / max(found.seconds.mean(), 1e-9)), len(found.ends) // 10)
    )
    starts = np.arange(0, len(found.ends), group)
    seconds, steps = (np.add.reduceat(column, starts) for column in (found.seconds, found.steps))
    ends = found.ends[np.append(starts[1:], len(found.ends)) - 1]
    early = (seconds / steps)[: max(5, len(ends) // 4)]
    late = np.flatnonzero((ends > 0.5 * ends[-1]) & (seconds > 0))[-_MAX_LATE_UPDATES:]
    return BeatHistory(
        interval,
        rewritten,
        early_pace=max(float(np.quantile(early, 0.1)), 1e-12),
        late_updates=list(zip(ends[late].tolist(), seconds[late].tolist(), steps[late].tolist())),
    )
