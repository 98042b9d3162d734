"""Reads a table's columns of times."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

import numpy as np

from ...model.errors import InputError
from . import Array, stamps
from .column_names import (
    DATE,
    OF_ONE_ROW,
    SECONDS_IN,
    SINCE_THE_START,
    names_a_time,
    names_the_time_left,
    words_of,
)
from .stamps import EARLIEST_DATE, Clock
from .tables import Table

#: A spreadsheet counts days. These are 1 January 1970, and the days of this century.
_SPREADSHEET_1970 = 25_569
_SPREADSHEET_DAYS = (36_526, 73_050)


def clocks_in(table: Table) -> dict[str, Clock]:
    """Read each column of times in seconds, whether it is a running total or a duration."""
    names = list(filter(names_a_time, table.cells))
    clocks, refusal = {}, None
    for name in names:
        try:
            clock = _clock(table, name)
        except InputError as error:
            refusal = refusal or error
            continue
        known = clock.seconds[np.isfinite(clock.seconds)]
        if len(known) > 2 and known.any() and (known[0] < EARLIEST_DATE or np.ptp(known)):
            clocks[name] = clock
    if not clocks:
        raise refusal or InputError(f"the times in {listed(names)} are missing, or never change")
    return clocks


def time_left(table: Table) -> Array | None:
    for name in filter(names_the_time_left, table.cells):
        with contextlib.suppress(InputError):  # It is only a clue to the other columns.
            return _clock(table, name).seconds
    return None


def _clock(table: Table, name: str) -> Clock:
    if any(isinstance(cell, str) and ":" in cell for cell in table.cells[name][:100]):
        return _written_clock(table, name)
    numbers, words = table.numbers(name), words_of(name)
    known = numbers[np.isfinite(numbers)]
    usual = float(np.median(known)) if len(known) else 0
    unit = min((SECONDS_IN[word] for word in words if word in SECONDS_IN), default=1)
    if usual > 1_000 * EARLIEST_DATE:  # A date, in milliseconds, microseconds or nanoseconds.
        unit = 1e-3 ** (np.log10(usual / EARLIEST_DATE) // 3)
    elif words & DATE and _are_spreadsheet_days(known):
        numbers, unit = numbers - _SPREADSHEET_1970, 86_400
    return Clock.rounded(numbers, unit)


def _are_spreadsheet_days(numbers: Array) -> bool:
    first, last = _SPREADSHEET_DAYS
    earliest, latest = numbers.min(initial=np.inf), numbers.max(initial=-np.inf)
    return bool(first < earliest < latest < min(last, earliest + 100))


def _written_clock(table: Table, name: str) -> Clock:
    cells = {row: str(cell) for row, cell in enumerate(table.cells[name]) if ":" in str(cell)}
    seconds = np.full(len(table.lines), np.nan)
    spans = list(map(stamps.span_seconds, cells.values()))
    is_a_length = words_of(name) & (SINCE_THE_START | OF_ONE_ROW) or names_the_time_left(name)
    if None not in spans and is_a_length:
        seconds[list(cells)] = np.array(spans, dtype=float)
        return Clock(seconds, cut_to=float(np.nanmax(seconds % 1) == 0))
    found = stamps.Stamps()
    for row, cell in cells.items():
        stamp = stamps.find(cell)
        if stamp is None:
            raise table.refusal(name, row, "where a time belongs")
        if not stamp.date and stamp.resolution == 60:
            raise table.refusal(name, row, "which may be hours or minutes; call the column elapsed")
        found.add(stamp)
    clock = found.clock()
    seconds[list(cells)] = clock.seconds
    return clock._replace(seconds=seconds)


def listed(names: Iterable[str]) -> str:
    return " and ".join(f"{name!r:.40}" for name in list(names)[:3])
