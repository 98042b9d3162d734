"""From the times and steps of logged points to the samples that a guarded run would have."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ..model import Note, Sample
from ..units import duration

K = TypeVar("K")
Array = np.ndarray[Any, Any]
#: The times and the steps of one metric, over one stretch without a restart.
Stretch = tuple[Array, Array]

_MOST_SAMPLES = 400
_MOST_PAUSES = 10


@dataclass(frozen=True)
class Updates:
    ends: Array
    seconds: Array
    steps: Array
    notes: tuple[Note, ...]


def choose_axes(steps: Mapping[K, Sequence[Any]]) -> tuple[K | None, K | None]:
    """The finest axis among the regular metrics, and a finer one among the rest, if any."""
    advances = {name: _advance(points) for name, points in steps.items() if len(points)}
    if not advances:
        return None, None
    most = max(len(steps[name]) for name in advances)
    regular = [name for name in advances if len(steps[name]) >= 0.3 * most]
    lead = max(regular, key=lambda name: advances[name] * len(steps[name]) ** 0.5)
    finer = [
        name for name in advances if advances[name] > 3 * advances[lead] and len(steps[name]) > 3
    ]
    return lead, max(finer, key=advances.__getitem__, default=None)


def _advance(steps: Sequence[Any]) -> float:
    some = as_numbers(steps[:: max(1, len(steps) // 1000)])
    return float(np.maximum(np.diff(some), 0).sum()) + 1


def as_numbers(steps: Sequence[Any]) -> Array:
    """Steps that are not numbers, or that never change, are counted instead."""
    try:
        numbers = np.array(steps, dtype=float)
    except (TypeError, ValueError, OverflowError):
        numbers = np.array([np.nan])
    if numbers.ndim != 1 or not (np.abs(numbers) < 1e30).all() or (numbers == numbers[:1]).all():
        return np.arange(len(steps), dtype=float)
    return numbers


def updates_of(stretches: Sequence[Stretch]) -> Updates:
    """The time between stretches is not counted, nor is a jump of the clock or of the step."""
    gaps, advances = [np.empty(0)], [np.empty(0)]
    for times, steps in stretches:
        changes = np.flatnonzero(np.diff(steps, prepend=np.nan) != 0)
        gaps.append(np.diff(times[changes]))
        advances.append(np.diff(steps[changes]))
    seconds, steps = np.concatenate(gaps), np.concatenate(advances)
    valid = (steps > 0) & (seconds >= 0) & (seconds < 1e10)
    notes = []
    if restarts := len(stretches) - 1 + int((steps < 0).sum()) if stretches else 0:
        notes.append(Note("restart", f"The run or its step counter restarted {restarts} times."))
    if valid.any():
        usual_gap, usual_step = np.median(seconds[valid]), np.median(steps[valid])
        valid &= (steps < 200 * usual_step) | (seconds > 20 * usual_gap)
        paused = valid & (seconds > max(60, 100 * usual_gap)) & (steps < 20 * usual_step)
        if 0 < paused.sum() <= _MOST_PAUSES:
            length = duration(seconds[paused].sum())
            notes.append(Note("pause", f"The run stood still for {length}, which is not counted."))
            valid &= ~paused
    return Updates(np.cumsum(seconds[valid]), seconds[valid], steps[valid], tuple(notes))


def samples_of(
    updates: Updates, fine_steps_by: Callable[[float], float] | None = None
) -> list[Sample]:
    count = len(updates.ends)
    if not count:
        return []
    least_seconds = min(0.1, updates.ends[-1] / _MOST_SAMPLES)
    samples, start = [], 0
    for stop in np.unique(np.linspace(0, count, _MOST_SAMPLES + 1).astype(int))[1:].tolist():
        seconds = updates.seconds[start:stop]
        total, end = float(seconds.sum()), float(updates.ends[stop - 1])
        if total <= least_seconds / 4:
            continue  # A burst of points, which goes with the next gap.
        around = updates.seconds[max(0, start - 10) : stop + 10]
        stalled = seconds[seconds > 4 * np.median(around) + 0.03]
        samples.append(
            Sample(
                end=end,
                seconds=total,
                updates=stop - start,
                steps=float(updates.steps[start:stop].sum()),
                fine_steps=fine_steps_by(end) - fine_steps_by(end - total) if fine_steps_by else 0,
                longest=float(seconds.max()),
                stalls=len(stalled),
                stall_seconds=float(stalled.sum()),
            )
        )
        start = stop
    return samples


def interpolated(stretch: Stretch, origin: float) -> Callable[[float], float]:
    """The step of a second axis at any time since `origin`, at its mean rate beyond its ends."""
    times, steps = stretch[0] - origin, stretch[1]
    rate = (steps[-1] - steps[0]) / max(times[-1] - times[0], 1e-9)

    def step_at(at: float) -> float:
        inside = min(max(at, times[0]), times[-1])
        return float(np.interp(inside, times, steps) + rate * (at - inside))

    return step_at
