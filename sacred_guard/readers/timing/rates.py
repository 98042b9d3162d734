"""Builds the timeline of a log that prints its mean rate so far, and perhaps whole seconds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...model import Note, Timeline
from ...model.errors import InputError
from ..parsing import Array
from . import time_estimates, timelines, updates
from .updates import StepTrace


class RateRow(NamedTuple):
    """The figures of one line, each cut down to a whole number, or NaN if it was not printed."""

    steps: float
    rate: float
    elapsed: float = np.nan
    iteration: float = np.nan
    new_names: int = 0  # How many names are printed here for the first time.


def timeline_of(
    source: str, counted: str, rows: Sequence[RateRow], total: float | None = None
) -> Timeline:
    rows = [row for row in rows if 0 <= row.steps < 1e18]
    if sum(late.steps < early.steps for early, late in zip(rows, rows[1:])) > 2 + 0.6 * len(rows):
        raise InputError("the steps do not rise from line to line: were the rows sorted?")
    calls = _calls(rows)
    pieces, timed, before = [], [], 0.0
    for call in calls:
        earliest, latest, origin = _bounds(call, before)
        known = np.flatnonzero(np.isfinite(latest))
        piece = np.column_stack([[row.steps for row in call], earliest, latest])[known]
        if len(calls) > 1 and origin < call[0].steps:
            piece = np.vstack([(origin, 0, 0), piece])
        else:
            known = known[1:]  # Time is counted from this row on.
        if len(piece):
            pieces.append(piece)
            timed += [call[index] for index in known]
        before = call[-1].steps
    if not timed:
        return Timeline(source, [], counted=counted)
    times, steps = time_estimates.end_to_end(pieces)
    moments = list(zip(times[1:].tolist(), timed))
    printed, notes = [], []
    if len(calls) == 1:
        moments.insert(0, (0.0, calls[0][-len(timed) - 1]))
        printed = [(at, row.rate) for at, row in moments if row.rate >= 0]
    else:
        restarts = f"The run's clock started again {len(calls) - 1} times; the parts were joined."
        notes = [Note("restart", restarts)]
    return timelines.build(
        source,
        updates.find({counted: [StepTrace(times, steps)]}),
        first_points=(at for at, row in moments for _ in range(row.new_names)),
        resolution=float(np.median(np.concatenate([each[:, 2] - each[:, 1] for each in pieces]))),
        steps_left=total - before if total and total >= before else None,
        printed_rates=printed,
        notes=notes,
    )


def _calls(rows: Sequence[RateRow]) -> list[list[RateRow]]:
    """Split the rows where the clock starts again: on resuming, or at each call of `learn()`."""
    calls: list[list[RateRow]] = []
    for row in rows:
        if not calls or _starts_again(calls[-1][-1], row):
            calls.append([row])
        elif row.steps > calls[-1][-1].steps:
            calls[-1].append(row)
    return calls


def _starts_again(last: RateRow, row: RateRow) -> bool:
    advance = row.steps - last.steps
    if advance < 0 or row.elapsed < last.elapsed or row.iteration < last.iteration:
        return True
    if row.iteration == last.iteration == 1:
        return True
    # Rate times seconds is the work since the clock started. It may cover the new steps only.
    too_little = (row.rate + 1) * (row.elapsed + 1) < advance + last.rate * last.elapsed
    return too_little and row.rate * row.elapsed <= advance


def _bounds(call: Sequence[RateRow], before: float) -> tuple[Array, Array, float]:
    """Return the earliest and latest time of each row, and the step at time zero."""
    steps, rate, elapsed = np.array(call)[:, :3].T
    by_clock = np.nan_to_num(elapsed), np.where(elapsed >= 0, elapsed + 1, np.inf)
    # The rate counts from a step that is not printed: where the last call ended, or zero, or
    # where a resumed run began.
    origins = [before, 0, 2 * steps[0] - steps[min(1, len(steps) - 1)]]
    origins.append(steps[0] - (rate[0] + 0.5) * (elapsed[0] + 0.5))
    for origin in (origin for origin in origins if origin < steps[0]):
        with np.errstate(divide="ignore"):
            earliest = np.fmax(by_clock[0], (steps - origin) / (rate + 1))
            latest = np.fmin(by_clock[1], (steps - origin) / rate)
        if (earliest > latest + 0.01).sum() <= len(call) / 50:
            return np.minimum(earliest, latest), np.maximum(earliest, latest), origin
    return (*by_clock, np.inf)
