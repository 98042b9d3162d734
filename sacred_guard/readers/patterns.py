"""Makes a format of the regular expression that the user gives as `--pattern`."""

from __future__ import annotations

import functools
import re

from ..model import Timeline
from ..model.errors import InputError
from .formats import Detail, Format, RunLog
from .parsing import column_names, text
from .parsing.tables import Table
from .timing import columns, rates

_SOURCE = "lines that match the pattern"
_GROUPS = "step, and time, elapsed, duration or rate"
#: Stands in for a time group: the line's own timestamp is then read from it.
_LINE = "timestamp"


def format_for(pattern: str) -> Format:
    try:
        compiled = re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise InputError(f"the pattern is not a regular expression: {error}") from None
    if not any(map(column_names.names_a_step, compiled.groupindex)):
        raise InputError(f"the pattern needs named groups, as in (?P<step>\\d+): {_GROUPS}")
    return Format(
        functools.partial(_recognises, compiled), functools.partial(_read, compiled), Detail.GUESSED
    )


def _recognises(pattern: re.Pattern[str], file: text.File) -> bool:
    return file.named or any(map(pattern.search, file.excerpt.split("\n")))


def _read(pattern: re.Pattern[str], log: RunLog) -> list[Timeline]:
    names = [name.lower() for name in pattern.groupindex]
    has_time = "rate" in names or any(map(column_names.names_a_time, names))
    table = Table({name: [] for name in (names if has_time else [*names, _LINE])})
    for number, line in enumerate(text.lines(log.path), 1):
        for found in pattern.finditer(line):
            cells = {name.lower(): cell.strip() for name, cell in found.groupdict().items() if cell}
            table.add(number, cells if has_time else {**cells, _LINE: line[:100]})
    if not table.lines:
        raise InputError("no line matches the pattern")
    if not has_time and not any(":" in line for line in table.cells[_LINE]):
        raise InputError(f"its lines have no timestamp, so the pattern needs the groups {_GROUPS}")
    total = float(table.numbers("total", whole=True)[-1]) if "total" in names else None
    if any(map(column_names.names_a_time, table.cells)):
        return columns.of_table(_SOURCE, table, total_steps=total)
    counted = next(filter(column_names.names_a_step, names))
    steps, whole_rates = table.numbers(counted, whole=True), table.numbers("rate") // 1
    rows = list(map(rates.RateRow, steps.tolist(), whole_rates.tolist()))
    return [rates.timeline_of(_SOURCE, counted, rows, total)]
