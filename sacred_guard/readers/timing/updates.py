"""Finds the updates between logged points, from their times and steps.

Only what the files prove is settled here: a gap across a restart is a pause. Whether any other long
gap is one is for the diagnosis to say, as it does for a guarded run.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...model.counting import leading_name, stall_threshold
from ..parsing import Array
from ..parsing.stamps import EARLIEST_DATE
from . import time_estimates

#: How many points late a line of another rank, or a step that is done again, may come.
_ECHO_POINTS = 16
#: A counter that starts again this often counts within an epoch.
_MIN_CYCLES = 3
#: A counter has jumped if it moves this many times as far and as fast as it usually does.
_JUMP = 20
#: A stage needs this many points, and a run has at most this many stages.
_MIN_STAGE_POINTS, _MAX_STAGES = 20, 8


class StepTrace(NamedTuple):
    """The points of one counter that one process wrote."""

    times: Array
    steps: Array

    def after(self, moment: float) -> StepTrace:
        is_later = self.times > moment
        return StepTrace(self.times[is_later], self.steps[is_later])


#: The traces of each counter, by its name.
Counters = Mapping[str, Sequence[StepTrace]]


@dataclass(frozen=True)
class Updates:
    counted: str
    origin: float  # The time of the first point, on the clock of the files.
    ends: Array  # Since the origin, pauses included.
    seconds: Array
    steps: Array
    last_step: float = 0
    pauses: Sequence[tuple[float, float]] = ()
    restarts: int = 0
    finer: StepTrace | None = None  # A finer counter that is logged too rarely to lead.
    other_stages: Sequence[Updates] = ()  # What other counters show before or after this one.


def find(counters: Counters, cut_to: float = 0) -> Updates:
    """Find the updates of the leading counter, whose times were cut down to the unit `cut_to`."""
    stages = []
    for points, lead, finer in choose_stages(counters):
        stage = _between_points(lead, *_joined(points[lead]), cut_to)
        if finer is not None and not stage.restarts:
            stage = dataclasses.replace(stage, finer=StepTrace(*_joined(points[finer])[:2]))
        stages.append(stage)
    if not stages:
        return Updates("", 0, *np.empty((3, 0)))
    return dataclasses.replace(stages[0], other_stages=stages[1:])


def choose_stages(counters: Counters) -> Iterator[tuple[Counters, str, str | None]]:
    """Yield each stage's points, its leading counter, and a much finer counter if it has one."""
    waiting = [counters]
    for _ in range(_MAX_STAGES):
        if not waiting:
            return
        counters = waiting.pop()
        sizes = {name: sum(len(each.steps) for each in traces) for name, traces in counters.items()}
        moves = {name: size for name, size in sizes.items() if size}
        if not moves:
            return
        advances = {name: _advance(counters[name]) for name in moves}
        lead = leading_name(moves, advances)
        finer = [name for name in moves if advances[name] > 3 * advances[lead] and moves[name] > 3]
        yield counters, lead, max(finer, key=advances.__getitem__, default=None)
        waiting += filter(None, (_ended_before(lead, counters), _after_end_of(lead, counters)))


def _ended_before(lead: str, counters: Counters) -> Counters:
    """Return the counters that had ended at the lead's first point, and have enough for a stage."""
    start = min(trace.times.min(initial=np.inf) for trace in counters[lead])
    return {
        name: traces
        for name, traces in counters.items()
        if sum(len(each.times) for each in traces) > _MIN_STAGE_POINTS
        and all(EARLIEST_DATE < each.times.max(initial=0) <= start for each in traces)
    }


def _after_end_of(lead: str, counters: Counters) -> Counters:
    """Return the points after the lead's last, of the counters that have enough for a stage."""
    end = max(trace.times.max(initial=0) for trace in counters[lead])
    if end <= EARLIEST_DATE:  # Times that are no dates may start again, so none is surely later.
        return {}
    later = {}
    for name, traces in counters.items():
        rests = [each.after(end) for each in traces]
        if sum(len(rest.times) for rest in rests) > _MIN_STAGE_POINTS:
            later[name] = [rest for rest in rests if len(rest.times)]
    return later


def _advance(traces: Sequence[StepTrace]) -> float:
    steps = np.concatenate([trace.steps for trace in traces])
    some = _usable(steps[:: max(1, len(steps) // 1000)])
    return float(np.maximum(np.diff(some), 0).sum()) + 1


def rises(steps: Array) -> bool:
    """Say whether these numbers count something. A measurement falls as often as it rises."""
    changes = np.diff(steps[~_echoes(steps)])
    return bool((changes > 0).sum() > 3 * (changes < 0).sum())


def _usable(steps: Array) -> Array:
    """Return the steps or, if they are no numbers or never change, a count of the points."""
    if not (np.abs(steps) < 1e30).all() or (steps == steps[:1]).all():
        return np.arange(len(steps), dtype=float)
    return steps


def _joined(traces: Sequence[StepTrace]) -> tuple[Array, Array, Array]:
    """Return the time, step and trace number of each point that moves the counter."""
    ordered = [trace for trace in traces if len(trace.times)]
    if all(trace.times[0] > EARLIEST_DATE for trace in ordered):
        ordered = _one_at_a_time(ordered)
    times = np.concatenate([trace.times for trace in ordered])
    steps = _usable(np.concatenate([trace.steps for trace in ordered]))
    numbers = np.repeat(np.arange(len(ordered)), [len(trace.times) for trace in ordered])
    kept = moving(steps)
    numbers += np.cumsum(_goes_back_after_a_gap(times, steps))
    return times[kept], steps[kept], numbers[kept]


def _goes_back_after_a_gap(times: Array, steps: Array) -> Array:
    """Mark where a job resumed from a checkpoint so recent that its steps pass for echoes."""
    gaps, advances = np.diff(times, prepend=times[0]), np.diff(steps, prepend=steps[0])
    goes_on = np.append(advances[1:] > 0, False) & (np.roll(steps, -1) <= np.roll(steps, 1))
    usual = float(np.median(gaps[advances > 0])) if (advances > 0).any() else np.inf
    is_late = (gaps > stall_threshold(max(usual, 1))) & _echoes(steps)
    return np.asarray((advances < 0) & goes_on & is_late)


def moving(steps: Array) -> Array:
    """Return the places of the points that move a counter, without other ranks' repeats."""
    kept = np.flatnonzero(~_echoes(steps))
    return np.asarray(kept[np.diff(steps[kept], prepend=np.nan) != 0])


def _one_at_a_time(traces: Sequence[StepTrace]) -> list[StepTrace]:
    """Put traces in order of time. Of ranks that wrote side by side, only the first is kept."""
    kept: list[StepTrace] = []
    for trace in sorted(traces, key=lambda each: each.times[0]):
        if not kept or (trace.times[0] + trace.times[-1]) / 2 >= kept[-1].times[-1]:
            kept.append(trace)
    return kept


def _echoes(steps: Array) -> Array:
    """Mark the points that lag behind a counter which soon goes on rising."""
    if not (steps[1:] < steps[:-1]).any():
        return np.zeros(len(steps), dtype=bool)
    # Past the last point the counter is taken to go on, so that a torn last line is no restart.
    padded = np.pad(steps, _ECHO_POINTS, constant_values=(-np.inf, np.inf))
    highest = np.lib.stride_tricks.sliding_window_view(padded, _ECHO_POINTS).max(axis=1)
    before, after = highest[: len(steps)], highest[_ECHO_POINTS + 1 :]
    return np.asarray((steps < before) & (after > before))


def _between_points(
    counted: str, times: Array, steps: Array, trace_numbers: Array, cut_to: float
) -> Updates:
    seconds, advances = np.diff(times), np.diff(steps)
    forward = (seconds >= 0) & (seconds < 1e10)
    ordinary = forward & (advances > 0)
    if not ordinary.any():
        return Updates(counted, float(times[0]), *np.empty((3, 0)))
    usual_gap = max(float(np.median(seconds[ordinary])), cut_to)
    usual_advance = float(np.median(advances[ordinary]))

    fell = advances <= 0
    to_the_start = fell & (steps[1:] <= steps.min() + usual_advance)
    cycled = to_the_start & (to_the_start.sum() >= _MIN_CYCLES)
    restarted = (fell & ~cycled) | (np.diff(trace_numbers) != 0)
    jumped = (advances > _JUMP * usual_advance) & (
        advances / usual_advance > _JUMP * seconds / max(usual_gap, 1e-9)
    )
    paused = restarted & forward & (seconds > stall_threshold(usual_gap))
    counts = forward & ~paused & ~jumped

    advances[fell | jumped] = usual_advance
    clock = np.cumsum(np.concatenate([[0], np.where(forward, seconds, 0)]))
    if cut_to:
        clock = time_estimates.within_bounds(
            np.cumsum(np.append(0, advances)), clock, clock + cut_to
        )
        clock -= clock[0]
    seconds = np.diff(clock)
    return Updates(
        counted,
        origin=float(times[0]),
        ends=clock[1:][counts],
        seconds=seconds[counts],
        steps=advances[counts],
        last_step=float(steps[-1]),
        pauses=list(zip(clock[:-1][paused].tolist(), seconds[paused].tolist())),
        restarts=int(restarted.sum()),
    )
