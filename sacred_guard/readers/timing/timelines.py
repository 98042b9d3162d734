"""Builds from an unguarded run's updates the timeline that a guarded run would have."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...model import MemorySnapshot, Note, Timeline, Window
from ...model.counting import stall_threshold
from ..parsing import Array
from ..parsing.stamps import EARLIEST_DATE
from .tracker_memory import Gauge
from .updates import Updates

_MAX_WINDOWS = 1_000
_MAX_SNAPSHOTS = 1_000
_MAX_LONE_GAPS = 20
#: An update is held against the median of about this many neighbours.
_NEIGHBOURS = 31
#: With fewer updates than this, another log of the same run may tell more.
_ENOUGH_UPDATES = 20
#: Beside longer fits, one with fewer updates than this is a false start, and is not judged.
_FALSE_START = 6
NOT_TRAINING = Note("partial_input", "The log shows no training, so its other work was judged.")


def build(
    source: str,
    updates: Updates,
    *,
    first_points: Iterable[float] = (),
    total_steps: float | None = None,
    resolution: float = 0,
    stride: int = 1,
    notes: Sequence[Note] = (),
    **facts: Any,
) -> Timeline:
    """Build a timeline, of which `facts` are further fields.

    `first_points` has the time at which each name was first logged. `stride` is how many updates
    each of the given ones stands for.
    """
    if updates.restarts:
        times = "once" if updates.restarts == 1 else f"{updates.restarts} times"
        notes = [*notes, Note("restart", f"The run or its step counter restarted {times}.")]
    if total_steps is not None and total_steps >= updates.last_step:
        facts["steps_left"] = total_steps - updates.last_step
    if facts.get("state") and len(updates.ends):
        last_step = float(max([updates, *updates.other_stages], key=lambda s: s.origin).last_step)
        facts["state"] = replace(facts["state"], step=last_step)
    firsts = np.fromiter(first_points, dtype=float)
    windows, pauses = [], []
    stages = sorted([updates, *updates.other_stages], key=lambda stage: stage.origin)
    for stage in stages:
        start = stage.origin - updates.origin
        own_firsts = firsts - stage.origin
        if stage is not stages[-1]:
            own_firsts = own_firsts[own_firsts <= stage.ends.max(initial=0)]
        if stage is updates:
            windows += _windows(stage, own_firsts, resolution, stride)
        else:
            others = _windows(stage, own_firsts, resolution, stride=1)
            windows += [replace(each, end=start + each.end, axis=stage.counted) for each in others]
        pauses += [(start + at, seconds) for at, seconds in stage.pauses]
    return Timeline(
        source,
        windows,
        notes=tuple(notes),
        pauses=pauses,
        started=updates.origin if updates.origin > EARLIEST_DATE else None,
        counted=updates.counted,
        resolution=resolution,
        **facts,
    )


def _windows(updates: Updates, firsts: Array, resolution: float, stride: int) -> list[Window]:
    if not len(updates.ends):
        return []
    starts = _window_starts(updates)
    stops = np.append(starts[1:], len(updates.ends))
    ends = updates.ends[stops - 1]
    stalled = _stalled(updates, resolution)

    def totals(values: Array) -> Array:
        return np.add.reduceat(values, starts)

    seconds = totals(updates.seconds)
    # What is logged with the first update is not new, however it is ordered within that update.
    news = np.searchsorted(ends, firsts[firsts > updates.ends[0]]).clip(max=len(ends) - 1)
    columns = {
        "end": ends,
        "seconds": seconds,
        "updates": (stops - starts) * stride,
        "steps": totals(updates.steps),
        "fine_steps": _finer_steps(updates, ends) - _finer_steps(updates, ends - seconds),
        "longest": np.maximum.reduceat(updates.seconds, starts),
        "stalls": totals(stalled.astype(int)),
        "stall_seconds": totals(updates.seconds * stalled),
        "stall_steps": totals(updates.steps * stalled),
        "new_names": np.bincount(news, minlength=len(ends)),
    }
    rows = zip(*(column[seconds > 0].tolist() for column in columns.values()))
    return [Window(**dict(zip(columns, row))) for row in rows]


def _window_starts(updates: Updates) -> Array:
    """Cut the updates into windows of about equal time. None spans a pause or a lone long gap."""
    seconds = updates.seconds
    rank = min(_MAX_LONE_GAPS, max(1, len(seconds) // 20), len(seconds) - 1)
    lone = seconds > 10 * np.partition(seconds, -rank - 1)[-rank - 1] + 1
    after_pauses = np.searchsorted(updates.ends, [at for at, _ in updates.pauses], "right")
    borders = np.unique([*after_pauses, *np.flatnonzero(lone), *np.flatnonzero(lone) + 1])
    clock = np.cumsum(np.append(0, np.where(lone, 0, seconds)))
    width = max(clock[-1] / _MAX_WINDOWS, min(0.05, clock[-1] / 100), 1e-9)
    starts = [0]
    for border in [*borders.astype(int).tolist(), len(seconds)]:
        # What is left before a border joins the last window, unless it is half a window itself.
        while (start := int(clock.searchsorted(clock[starts[-1]] + width))) < border:
            if clock[border] - clock[start] < width / 2:
                break
            starts.append(start)
        if starts[-1] < border < len(seconds):
            starts.append(border)
    return np.array(starts)


def _stalled(updates: Updates, resolution: float) -> Array:
    """Mark the stalls, allowing more time to an update with many steps, such as a long episode."""
    by_steps = _local_median(updates.seconds / updates.steps) * updates.steps
    usual = np.maximum(_local_median(updates.seconds), by_steps)
    return np.asarray(updates.seconds > stall_threshold(usual) + resolution)


def _local_median(values: Array) -> Array:
    width = min(_NEIGHBOURS, len(values))
    groups = np.pad(values, (0, -len(values) % width), mode="reflect").reshape(-1, width)
    return np.repeat(np.partition(groups, width // 2)[:, width // 2], width)[: len(values)]


def _finer_steps(updates: Updates, moments: Array) -> Array:
    """Interpolate the finer counter at these moments. Beyond its points it keeps its mean rate."""
    if updates.finer is None:
        return np.zeros(len(moments))
    times, steps = updates.finer.times - updates.origin, updates.finer.steps
    rate = (steps[-1] - steps[0]) / max(times[-1] - times[0], 1e-9)
    inside = moments.clip(times[0], times[-1])
    return np.asarray(np.interp(inside, times, steps) + rate * (moments - inside))


def snapshots(updates: Updates, points: Mapping[str, Gauge]) -> list[MemorySnapshot]:
    """Make snapshots of a tracker's gauges, given by the field that each fills."""
    times = points["rss_bytes"].times if "rss_bytes" in points else np.empty(0)
    # With no update to go by, all of the run's memory is judged.
    origin, end = (updates.origin, updates.ends[-1]) if len(updates.ends) else (times[:1], np.inf)
    for stage in updates.other_stages:
        end = max(end, stage.origin - updates.origin + stage.ends.max(initial=0))
    at = times - origin
    at = at[(at >= 0) & (at <= end)]
    at = at[:: len(at) // _MAX_SNAPSHOTS + 1]
    columns = {
        "at": at,
        "updates": np.searchsorted(updates.ends, at, "right"),
        **{
            name: np.interp(at + origin, moments, values)
            for name, (moments, values) in points.items()
            if len(moments)
        },
    }
    rows = zip(*(column.tolist() for column in columns.values()))
    return [MemorySnapshot(**dict(zip(columns, row))) for row in rows]


def update_count(timeline: Timeline) -> float:
    return sum(window.updates for window in timeline.windows)


def has_enough(timeline: Timeline) -> bool:
    return update_count(timeline) >= _ENOUGH_UPDATES


def fullest(timelines: Sequence[Timeline]) -> Timeline:
    return fullest_fits([[timeline] for timeline in timelines])[0]


def fullest_fits(logs: Sequence[list[Timeline]]) -> list[Timeline]:
    """Choose the first of one job's logs that covers most of its training in enough updates."""
    counts = [sum(map(update_count, fits)) for fits in logs]
    trains = [
        count >= _FALSE_START and NOT_TRAINING not in fits[0].notes
        for fits, count in zip(logs, counts)
    ]
    places = [index for index in range(len(logs)) if trains[index] or not any(trains)]
    spans = {at: sum(each.seconds for fit in logs[at] for each in fit.windows) for at in places}
    longest = max(spans.values())

    def merit(index: int) -> tuple[bool, float, bool]:
        updates = min(counts[index], _ENOUGH_UPDATES)
        return spans[index] >= 0.4 * longest, updates, spans[index] >= 0.9 * longest

    return logs[max(places, key=merit)]


def without_false_starts(fits: Sequence[Timeline]) -> list[Timeline]:
    kept = [fit for fit in fits if update_count(fit) >= _FALSE_START]
    if not kept or len(kept) == len(fits):
        return list(fits)
    short = f"Of the {len(fits)} fits in the log, {len(fits) - len(kept)} ended too soon to judge."
    return [replace(fit, notes=(*fit.notes, Note("partial_input", short))) for fit in kept]
