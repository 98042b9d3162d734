"""Builds the timeline of a table that has columns of steps and of times."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from ...model import Timeline
from ...model.errors import InputError
from ..parsing import Array, column_times
from ..parsing.column_names import OF_ONE_STEP, names_a_step, names_a_time, words_of
from ..parsing.column_times import Times
from ..parsing.stamps import EARLIEST_DATE
from ..parsing.tables import Table
from . import timelines, updates
from .updates import StepTrace


def is_header(names: Collection[str]) -> bool:
    return any(map(names_a_step, names)) and any(map(names_a_time, names))


def is_wanted(name: str) -> bool:
    return names_a_step(name) or names_a_time(name)


def timeline_of(source: str, table: Table, total_steps: float | None = None) -> Timeline:
    if len(table.lines) < 3:
        return Timeline(source, [])
    counters = {
        name: table.numbers(name, whole="epoch" not in name)
        for name in filter(names_a_step, table.cells)
    }
    times = column_times.best_in(table)
    seconds = times.clock.seconds
    is_in_order = times.are_lengths or not _needs_sorting(seconds[np.isfinite(seconds)])
    order = np.arange(len(seconds)) if is_in_order else np.lexsort((*counters.values(), seconds))
    traces = {}
    for name, steps in counters.items():
        rows = order[np.isfinite(steps + seconds)[order]]
        if updates.rises(steps[rows]):
            traces[name] = [_trace(times, rows, steps[rows])]
    if not traces:
        raise InputError(
            f"the steps in {column_times.listed(counters)} do not rise from row to row: were the "
            "rows sorted, or are they of several runs?"
        )
    found = updates.find(traces, times.clock.cut_to)
    has_moments = is_in_order and not times.are_lengths
    return timelines.build(
        source,
        found,
        first_points=seconds[list(table.first_rows.values())] if has_moments else (),
        total_steps=total_steps or _stated_total(counters, found.counted),
        resolution=times.clock.cut_to,
        notes=(*table.notes, *times.clock.notes),
    )


def _needs_sorting(seconds: Array) -> bool:
    """Say whether to sort the rows by time. Elapsed time may restart, so it only reverses them."""
    gaps = np.diff(seconds)
    return bool((gaps < 0).sum() > 1 and (seconds[0] > EARLIEST_DATE or (gaps <= 0).all()))


def _trace(times: Times, rows: Array, steps: Array) -> StepTrace:
    seconds = times.clock.seconds[rows]
    if not times.are_lengths:
        return StepTrace(seconds, steps)
    if words_of(times.name) & OF_ONE_STEP:  # It stands for each step since the last row.
        seconds = seconds * np.diff(steps, prepend=steps[0]).clip(min=1)
    return StepTrace(np.cumsum(seconds), steps)


def _stated_total(counters: Mapping[str, Array], counted: str) -> float | None:
    """Find a column such as "total_steps" that never changes, in the unit that is counted."""
    for name, steps in counters.items():
        if "total" in name and "step" in name and "step" in counted and np.ptp(steps) == 0:
            return float(steps[-1])
    return None
