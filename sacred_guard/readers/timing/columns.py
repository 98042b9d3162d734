"""Builds a timeline for each fit in rows of steps and times, whether a table or lines held them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...model import Note, Timeline
from ...model.errors import InputError
from ..parsing import Array, column_names, column_times
from ..parsing.column_names import EVALUATION, OF_ONE_STEP, names_a_step, names_a_time, words_of
from ..parsing.column_times import listed
from ..parsing.stamps import EARLIEST_DATE, Clock
from ..parsing.tables import Table
from . import counts, durations, timelines, updates
from .counts import Count
from .durations import Clues, Measure
from .updates import StepTrace

#: The columns that say whether a row is of training or of a test.
_MODES = ("mode", "phase", "split", "stage")
_MIN_ROWS = 3


@dataclass
class Rows:
    """What a log's rows hold. Each clock has a figure for each row, or NaN."""

    counts: Mapping[str, Count]
    clocks: Mapping[str, Clock]
    clues: Clues = field(default_factory=Clues)
    first_rows: Collection[int] = ()  # In which each logged name first appears.
    last_epochs: Array | None = None  # For each row, the number of the fit's last epoch.
    total_steps: float | None = None
    notes: Sequence[Note] = ()


class _Timing(NamedTuple):
    """One figure of time, and the clock that it gives for each row."""

    name: str
    clock: Clock
    measure: Measure

    @property
    def span(self) -> float:
        return float(np.nanmax(self.clock.seconds) - np.nanmin(self.clock.seconds))


def is_header(names: Collection[str]) -> bool:
    return any(map(names_a_step, names)) and any(map(names_a_time, names))


def is_wanted(name: str) -> bool:
    is_a_clue = column_names.names_the_time_left(name) or column_names.names_a_data_time(name)
    return names_a_step(name) or names_a_time(name) or is_a_clue or name in _MODES


def of_table(source: str, table: Table, total_steps: float | None = None) -> list[Timeline]:
    if len(table.lines) < _MIN_ROWS:
        return [Timeline(source, [])]
    counters = {
        name: table.numbers(name, whole="epoch" not in name)
        for name in filter(names_a_step, table.cells)
    }
    clocks = column_times.clocks_in(table)
    order = _in_order_of_time(clocks, counters)
    is_training = _training_rows(table)[order]
    unknown = np.full(len(order), np.nan)
    epochs = next((steps for name, steps in counters.items() if "epoch" in name), unknown)[order]
    found = {
        name: Count(np.arange(len(order)), steps[order], epochs, unknown)
        for name, steps in counters.items()
    }
    left = column_times.time_left(table)
    loads = any(map(column_names.names_a_data_time, table.cells))
    rows = Rows(
        {name: each.only(np.isfinite(each.steps) & is_training) for name, each in found.items()},
        {name: clock._replace(seconds=clock.seconds[order]) for name, clock in clocks.items()},
        Clues(None if left is None else left[order], loads),
        first_rows=table.first_rows.values() if (np.diff(order) > 0).all() else (),
        total_steps=total_steps or _stated_total(counters),
        notes=table.notes,
    )
    if fits := of_rows(source, rows):
        return fits
    raise InputError(
        f"the steps in {listed(counters)} do not rise from row to row: were the rows sorted, or "
        "are they of several runs?"
    )


def _in_order_of_time(clocks: Mapping[str, Clock], counters: Mapping[str, Array]) -> Array:
    """Order the rows by their dates. Elapsed time may restart, so it can only reverse them."""
    for clock in clocks.values():
        known = clock.seconds[np.isfinite(clock.seconds)]
        gaps = np.diff(known)
        counts_down = (gaps <= 0).all() and not any(map(updates.rises, counters.values()))
        if (gaps < 0).sum() > 1 and (known[0] > EARLIEST_DATE or counts_down):
            return np.lexsort((*counters.values(), clock.seconds))
    return np.arange(len(clock.seconds))


def _training_rows(table: Table) -> Array:
    is_training = np.ones(len(table.lines), dtype=bool)
    for name in table.cells.keys() & _MODES:
        is_training &= [not EVALUATION.search(str(cell).lower()) for cell in table.cells[name]]
    return is_training if is_training.any() else ~is_training


def _stated_total(counters: Mapping[str, Array]) -> float | None:
    """Find a column such as "total_steps" that never changes, beside one that counts steps."""
    counts_steps = any("step" in name and np.ptp(steps) for name, steps in counters.items())
    for name, steps in counters.items():
        if counts_steps and "total" in name and "step" in name and np.ptp(steps) == 0:
            return float(steps[-1])
    return None


def of_rows(source: str, rows: Rows) -> list[Timeline]:
    """Return a timeline for each fit that has a rising counter."""
    is_timed = np.any([np.isfinite(clock.seconds) for clock in rows.clocks.values()], axis=0)
    timed = {name: count.only(is_timed[count.rows]) for name, count in rows.counts.items()}
    fits, refusals = [], []
    for logged in counts.by_fit(timed):
        rising = {}
        for name, count in logged.items():
            last_epoch = np.nan if rows.last_epochs is None else rows.last_epochs[count.rows[-1]]
            if updates.rises((joined := counts.over_the_fit(count, last_epoch)).steps):
                rising[name] = joined
        try:
            fits += [_timeline(source, rows, rising)] if rising else []
        except InputError as error:
            refusals.append(error)
    if refusals and not any(map(timelines.has_enough, fits)):
        raise refusals[0]
    return fits


def _timeline(source: str, rows: Rows, rising: Mapping[str, Count]) -> Timeline:
    timing = _best_timing(rows, rising)
    if timing is None:
        return Timeline(source, [])
    seconds, cut_to, doubts = timing.clock
    timed = {name: count.only(np.isfinite(seconds[count.rows])) for name, count in rising.items()}
    traces = {name: [StepTrace(seconds[each.rows], each.steps)] for name, each in timed.items()}
    found = updates.find(traces, cut_to)
    lead = rising[found.counted]
    firsts = [row for row in rows.first_rows if lead.rows[0] <= row <= lead.rows[-1]]
    total = float(lead.totals[-1]) if lead.totals[-1] > 0 else None
    return timelines.build(
        source,
        found,
        first_points=seconds[firsts] if timing.measure is Measure.CLOCK else (),
        total_steps=total or rows.total_steps,
        resolution=cut_to,
        notes=(*rows.notes, *doubts),
    )


def _best_timing(rows: Rows, rising: Mapping[str, Count]) -> _Timing | None:
    timings: list[_Timing] = []
    refusal = None
    for name in rows.clocks:
        try:
            timings += filter(None, [_timing(name, rows, rising)])
        except InputError as error:
            refusal = refusal or error
    if not timings:
        if refusal:
            raise refusal
        return None
    most = max(np.isfinite(each.clock.seconds).sum() for each in timings)

    def merit(timing: _Timing) -> tuple[float, ...]:
        """A clock misses nothing between rows, and one with dates also shows pauses."""
        seconds, cut_to, doubts = timing.clock
        is_filled = np.isfinite(seconds).sum() > most / 2
        return is_filled, timing.measure is Measure.CLOCK, not doubts, -cut_to, np.nanmax(seconds)

    best = max(timings, key=merit)
    others = [
        each.name
        for each in timings
        if each.measure is best.measure is Measure.CLOCK
        and abs(each.span - best.span) > 0.1 * best.span + 2
    ]
    if not others:
        return best
    doubt = f"The times in {best.name!r} were used. Those in {listed(others)} differ from them."
    notes = (*best.clock.notes, Note("ambiguous_input", doubt))
    return best._replace(clock=best.clock._replace(notes=notes))


def _timing(name: str, rows: Rows, rising: Mapping[str, Count]) -> _Timing | None:
    clock = rows.clocks[name]
    seconds = np.full(len(clock.seconds), np.nan)
    every_row = np.concatenate([count.rows for count in rising.values()])
    if "timestamp" in name and np.isfinite(clock.seconds[every_row]).all():
        seconds[every_row] = clock.seconds[every_row]
        return _Timing(name, clock._replace(seconds=seconds), Measure.CLOCK)
    timed = {key: each.only(np.isfinite(clock.seconds[each.rows])) for key, each in rising.items()}
    moving = {key: each.only(updates.moving(each.steps)) for key, each in timed.items()}
    count = moving[max(moving, key=lambda key: _is_timed_by(name, key, moving[key]))]
    if len(count.rows) < _MIN_ROWS:
        return None
    measure = durations.measure_of(name, clock, count, rows.clues)
    figures = clock.seconds[count.rows]
    seconds[count.rows] = durations.running_total(figures, measure, count)
    if measure is Measure.CLOCK and (seconds[count.rows] == figures).all():
        seconds[every_row] = clock.seconds[every_row]  # The other counters' rows have times too.
    cut_to = clock.cut_to if measure is Measure.CLOCK else 0
    timing = _Timing(name, Clock(seconds, cut_to, clock.notes), measure)
    return timing if timing.span else None


def _is_timed_by(figure: str, counter: str, count: Count) -> tuple[bool, bool, int, float]:
    """Rank the counters whose steps a figure may be the time of. Tokens and frames are not."""
    is_enough = len(count.rows) >= _MIN_ROWS
    is_a_step = not words_of(counter) & {"tokens", "frames", "timesteps", "env"}
    is_named = bool(words_of(figure) & words_of(counter) & OF_ONE_STEP)
    return is_enough, is_a_step, len(count.rows), is_named
