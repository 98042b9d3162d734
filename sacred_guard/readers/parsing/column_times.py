"""Reads a table's columns of times, and chooses among them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...model import Note
from ...model.errors import InputError
from . import Array, stamps
from .column_names import DATE, OF_ONE_ROW, SECONDS_IN, SINCE_THE_START, names_a_time, words_of
from .stamps import EARLIEST_DATE, Clock
from .tables import Table

#: A spreadsheet counts days. These are 1 January 1970, and the days of this century.
_SPREADSHEET_1970 = 25_569
_SPREADSHEET_DAYS = (36_526, 73_050)


class Times(NamedTuple):
    name: str
    clock: Clock
    are_lengths: bool  # Each is the time that its own row took, and no reading of a clock.

    @property
    def span(self) -> float:
        return float(np.nanmax(self.clock.seconds) - np.nanmin(self.clock.seconds))


def best_in(table: Table) -> Times:
    names = list(filter(names_a_time, table.cells))
    candidates, refusal = [], None
    for name in names:
        try:
            clock = _clock(table, name)
        except InputError as error:
            refusal = refusal or error
            continue
        known = clock.seconds[np.isfinite(clock.seconds)]
        if len(known) > 2 and known.any():
            candidates.append(_interpreted(name, clock, known))
    candidates = [each for each in candidates if each.are_lengths or each.span]
    if not candidates:
        raise refusal or InputError(f"the times in {listed(names)} are missing, or never change")
    best = max(candidates, key=_merit)
    others = [
        each.name
        for each in candidates
        if not each.are_lengths and abs(each.span - best.span) > 0.1 * best.span + 2
    ]
    if others and not best.are_lengths:
        doubt = f"The times in {best.name!r} were used. Those in {listed(others)} differ from them."
        return best._replace(clock=_doubted(best.clock, doubt))
    return best


def _merit(times: Times) -> tuple[float, ...]:
    """Rank a column. A clock misses nothing between rows, and one with dates also shows pauses."""
    seconds, cut_to, doubts = times.clock
    is_filled = np.isfinite(seconds).mean() > 0.5
    return is_filled, not times.are_lengths, not doubts, -cut_to, np.nanmax(seconds)


def _interpreted(name: str, clock: Clock, known: Array) -> Times:
    """Decide whether a column is a clock or each row's length. Only a clock rises from zero."""
    words, gaps = words_of(name), np.diff(known)
    as_lengths = Times(name, clock._replace(cut_to=0), are_lengths=True)
    if known[0] > EARLIEST_DATE or words & DATE:
        return Times(name, clock, are_lengths=False)
    says_elapsed = bool(words & SINCE_THE_START)
    if words & OF_ONE_ROW and not says_elapsed:
        return as_lengths
    rises, falls = (gaps > 0).sum(), (gaps < 0).sum()
    moves_one_way = min(rises, falls) < 0.2 * (rises + falls)
    if moves_one_way and known.min() <= 10 * np.abs(gaps).mean() + clock.cut_to:
        return Times(name, clock, are_lengths=False)
    if moves_one_way and (says_elapsed or not falls or known.min() > 3_600):
        doubt = f"The column {name!r} was taken as a clock. If it is none, call it 'duration'."
        return Times(name, _doubted(clock, doubt), are_lengths=False)
    doubt = f"The column {name!r} was taken as each row's own time, for it does not keep rising."
    return as_lengths._replace(clock=_doubted(as_lengths.clock, doubt))


def _doubted(clock: Clock, doubt: str) -> Clock:
    return clock._replace(notes=(*clock.notes, Note("ambiguous_input", doubt)))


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
    decimals = next((n for n in range(6) if np.allclose(known, known.round(n), 0, 1e-7)), 9)
    return Clock.cut(numbers * unit, unit * 10.0**-decimals)


def _are_spreadsheet_days(numbers: Array) -> bool:
    first, last = _SPREADSHEET_DAYS
    earliest, latest = numbers.min(initial=np.inf), numbers.max(initial=-np.inf)
    return bool(first < earliest < latest < min(last, earliest + 100))


def _written_clock(table: Table, name: str) -> Clock:
    cells = {row: str(cell) for row, cell in enumerate(table.cells[name]) if ":" in str(cell)}
    seconds = np.full(len(table.lines), np.nan)
    spans = list(map(stamps.span_seconds, cells.values()))
    if None not in spans and words_of(name) & (SINCE_THE_START | OF_ONE_ROW):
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
