"""Decides what a log's figures of time measure, and makes a clock of them.

A figure called "time" can be a running total, the time of one step, or the time since the last row.
The last two differ by the steps between rows, so a guess would be wrong by a factor such as 50.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ...model.errors import InputError
from ...model.units import duration
from ..parsing import Array
from ..parsing.column_names import DATE, OF_ONE_ROW, OF_ONE_STEP, SINCE_THE_START, words_of
from ..parsing.stamps import EARLIEST_DATE, Clock
from .counts import Count

#: A clock has started again if it fell below this share. Those of ranks differ by far less.
_RESTART_SHARE = 0.75
#: Two estimates of one time agree within this ratio.
_AGREEMENT = 1.6
#: A rising figure beyond this is the system's uptime or a time of day, and no step's length.
_HOUR = 3_600


class Measure(Enum):
    CLOCK = auto()
    ROW = auto()  # The time since the row before.
    MEAN_STEP = auto()  # The mean of the steps since the row before.
    LAST_STEP = auto()  # One step, which stands for the others since the row before.


class Clues(NamedTuple):
    """What else a log holds that tells how long one step takes."""

    seconds_left: Array | None = None  # For each row.
    times_its_loader: bool = False  # Loggers that print a data time print both for one step.


def measure_of(name: str, clock: Clock, count: Count, clues: Clues) -> Measure:
    """Decide what a figure measures at the points of a count, or raise an error if it is open."""
    words, seconds = words_of(name), clock.seconds[count.rows]
    if seconds[0] > EARLIEST_DATE or words & DATE or _runs_on(name, seconds, clock.cut_to, count):
        return Measure.CLOCK
    if words & OF_ONE_STEP or {"per", "epoch"} <= words:
        return Measure.MEAN_STEP if "per" in words or clues.times_its_loader else Measure.LAST_STEP
    advance = float(np.median(np.diff(count.steps)))
    if advance <= 1:
        return Measure.ROW
    usual = float(np.median(seconds))
    readings: Mapping[Measure, float] = {Measure.MEAN_STEP: usual, Measure.ROW: usual / advance}
    for step in _step_by_time_left(count, clues), _step_by_short_rows(count, seconds, advance):
        agreeing = [each for each, value in readings.items() if _agree(step, value)]
        if len(agreeing) == 1:
            return agreeing[0]
    if words & (OF_ONE_ROW | SINCE_THE_START):
        return Measure.ROW
    if clues.times_its_loader:
        return Measure.MEAN_STEP
    if "ms" in words:  # Nobody prints the time of many steps in milliseconds without saying so.
        return Measure.LAST_STEP
    whole = float(seconds.sum())
    raise InputError(
        f"{name!r:.40} may be the time of one step, which makes a run of "
        f"{duration(whole * advance)}, or of the {advance:g} steps since the last row, which makes "
        f"{duration(whole)}. {_say_which('step_time', 'duration')}"
    )


def _say_which(one: str, other: str) -> str:
    return f"Call it {one} or {other} to say which, as a column or as a group of --pattern"


def _agree(one: float, other: float) -> bool:
    return other / _AGREEMENT < one < other * _AGREEMENT


def _runs_on(name: str, seconds: Array, cut_to: float, count: Count) -> bool:
    """Say whether a figure is a running total, which may start again from about zero."""
    words, gaps = words_of(name), np.diff(seconds)
    rises, falls = (gaps > 0).sum(), gaps < 0
    if not rises or "per" in words:
        return False
    tick = float(np.median(gaps[gaps > 0]))
    restarts = seconds[1:] < _RESTART_SHARE * seconds[:-1]
    from_zero = restarts & (seconds[1:] <= 2 * tick + cut_to)
    with_the_epoch = from_zero & (np.diff(count.epochs) > 0)
    if (falls & ~with_the_epoch).sum() <= rises / 20 and 1 < with_the_epoch.sum() <= rises:
        return True
    if words & OF_ONE_ROW and not words & SINCE_THE_START:
        return bool(not falls.any() and not words & OF_ONE_STEP and seconds[-1] > 10 * seconds[0])
    if (falls & ~restarts).sum() > rises / 20 or falls.sum() > 0.55 * rises:
        return False
    # The total of a resumed run begins late, but in proportion to its steps.
    pace = tick / float(np.median(np.diff(count.steps)))
    # Epochs that each take longer look like a clock that began a little late, so more is asked.
    slack = 3 if np.array_equal(count.steps, count.epochs) else 10
    begins_at_zero = seconds.min() <= max(slack * tick + cut_to, slack * seconds.max() / 60)
    if begins_at_zero or _agree(pace * count.steps[0], seconds[0]):
        return True
    if words & SINCE_THE_START or seconds.min() > _HOUR:
        return True
    if falls.any() or rises < len(gaps) / 2:
        return False
    raise InputError(
        f"{name!r:.40} keeps rising, but not from zero. It may be a clock, which makes a run of "
        f"{duration(float(np.ptp(seconds)))}, or each row's own time, which makes "
        f"{duration(float(seconds.sum()))}. {_say_which('elapsed', 'duration')}"
    )


def _step_by_time_left(count: Count, clues: Clues) -> float:
    if clues.seconds_left is None:
        return math.nan
    paces = -np.diff(clues.seconds_left[count.rows]) / np.diff(count.steps)
    paces = paces[np.isfinite(paces)]
    return float(np.median(paces)) if len(paces) else math.nan


def _step_by_short_rows(count: Count, seconds: Array, advance: float) -> float:
    """Estimate a step from the rows that follow far fewer steps than usual, such as step 1."""
    advances = np.diff(count.steps, prepend=0).clip(min=1)
    single = seconds[(advances == 1) & (advance > _AGREEMENT**2)]
    # A first step that took long may only have warmed up, so it counts only if it was short.
    is_telling = len(single) > 2 or (len(single) and single.max() < np.median(seconds) / _AGREEMENT)
    return float(np.median(single)) if is_telling else math.nan


def running_total(seconds: Array, measure: Measure, count: Count) -> Array:
    """Return the time of each point of a count, given the figure at each."""
    advances = np.diff(count.steps, prepend=count.steps[0])
    advances = np.where(advances > 0, advances, np.median(advances[1:]).clip(min=1))
    if measure is Measure.CLOCK:
        restarts = np.append(False, seconds[1:] < _RESTART_SHARE * seconds[:-1])
        new_epoch = np.diff(count.epochs, prepend=count.epochs[0]) > 0
        # A clock that is reset by the loop has timed the row. One that was resumed has not.
        is_reset = restarts & (new_epoch | (restarts.sum() > 2))
        return np.asarray(seconds + np.cumsum(np.roll(seconds, 1) * is_reset))
    if measure is Measure.ROW:
        return np.cumsum(seconds)
    if measure is Measure.MEAN_STEP:
        return np.cumsum(seconds * advances)
    # The step that was timed is often the one that also evaluates, so its neighbours stand in.
    around = np.lib.stride_tricks.sliding_window_view(np.pad(seconds, 2, "reflect"), 5)
    return np.cumsum(seconds + (advances - 1).clip(min=0) * np.median(around, axis=1))
