"""Reads columns of CSV and JSON Lines files, as programs and spreadsheets save them."""

from __future__ import annotations

import csv
import itertools
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...model import Note
from ...model.errors import InputError
from . import Array, text

#: Says whether a line with these names, in lower case, is the header that a format looks for.
IsHeader = Callable[[Collection[str]], bool]

_MAX_TITLE_LINES = 30
_MAX_RECORDS_TRIED = 200
_SPACING = re.compile(r"[\s'\u2019_]")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([,.])\d{3})(?:\1\d{3})*")
_SPREADSHEET_EXPONENT = re.compile(r"\d[.,]?(\d*)E\+(\d+)")
#: How a row of totals or a comment begins.
_NO_DATA = re.compile(r"(grand |sub)?total|sum|average|mean|#[ {].*", re.IGNORECASE)
#: A cell with a digit, unless it is a spreadsheet's error such as #DIV/0!.
_HAS_A_NUMBER = re.compile(r"(?!#)\D*\d")


@dataclass
class Table:
    """The cells of the wanted columns. A row that lacks a cell has None."""

    cells: dict[str, list[Any]]
    lines: list[int] = field(default_factory=list)
    first_rows: dict[str, int] = field(default_factory=dict)  # Of every column, wanted or not.
    notes: tuple[Note, ...] = ()

    def add(self, line: int, record: Mapping[str, Any]) -> None:
        for name in record.keys() - self.first_rows.keys():
            self.first_rows[name] = len(self.lines)
        for name, column in self.cells.items():
            column.append(record.get(name))
        self.lines.append(line)

    def numbers(self, name: str, whole: bool = False) -> Array:
        """Read a column, with NaN for no number. If it is `whole`, 2,048 and 2.048 are 2048."""
        column = self.cells[name]
        written = {
            row: _SPACING.sub("", cell)
            for row, cell in enumerate(column)
            if isinstance(cell, str) and _HAS_A_NUMBER.match(cell)
        }
        mark = self._decimal_mark(name, written, whole)
        numbers = np.array([_plain_number(cell) for cell in column])
        for row, cell in written.items():
            exponent = _SPREADSHEET_EXPONENT.fullmatch(cell)
            if exponent and len(exponent[1]) < int(exponent[2]):
                raise self.refusal(name, row, "which has lost digits; use the original file")
            try:
                numbers[row] = float(cell.replace(",."[mark == ","], "").replace(",", "."))
            except ValueError:
                if row < len(column) - 1:  # The last row may be torn, or a remark.
                    raise self.refusal(name, row, "where a number belongs") from None
        return np.where(np.abs(numbers) < 1e30, numbers, np.nan)

    def _decimal_mark(self, name: str, written: Mapping[int, str], whole: bool) -> str:
        """Find the column's decimal mark, from any cell that can be read in one way only."""
        doubtful = None
        for row, cell in written.items():
            if grouped := _GROUPED.fullmatch(cell):
                doubtful = doubtful or (row, grouped[1])
                if whole or cell.count(grouped[1]) > 1:
                    return ",."[grouped[1] == ","]
            elif marks := re.findall("[,.]", cell):
                return str(marks[-1])
        if doubtful and doubtful[1] == ",":
            if any(cell.isdigit() and len(cell) < 4 for cell in written.values()):
                return "."  # Small numbers have no comma, so it groups the thousands of large ones.
            problem = "whose comma may mark decimals or thousands; save it without separators"
            raise self.refusal(name, doubtful[0], problem)
        return "."

    def refusal(self, name: str, row: int, problem: str) -> InputError:
        cell = self.cells[name][row]
        return InputError(f"line {self.lines[row]} has {cell!r:.40} for {name:.40}, {problem}")


def _plain_number(cell: Any) -> float:
    return float(cell) if type(cell) in (int, float) and abs(cell) < 1e30 else np.nan


class _Header(NamedTuple):
    names: list[str]
    delimiter: str = ""  # JSON Lines have none.
    line: int = 0


def has_header(file: text.File, is_header: IsHeader) -> bool:
    return _header(file.excerpt, is_header) is not None


def _header(excerpt: str, is_header: IsHeader) -> _Header | None:
    lines = excerpt.split("\n")
    records = itertools.islice(_json_records(lines), _MAX_RECORDS_TRIED)
    names = list(dict.fromkeys(name for _, record in records for name in record))
    if is_header(names):
        return _Header(names)
    for number, line in enumerate(lines[:_MAX_TITLE_LINES], 1):
        for delimiter in ",;\t|":
            if delimiter in line and not line.lstrip().startswith("{"):
                try:
                    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                except csv.Error:
                    continue
                if is_header(names := [_name(cell.lstrip("#")) for cell in cells]):
                    return _Header(names, delimiter, number)
    return None


def _name(written: str) -> str:
    return written.strip().lower()


def by_name(record: Mapping[str, Any]) -> dict[str, Any]:
    return {_name(key): value for key, value in record.items() if value is not None}


def read(path: Path, is_header: IsHeader, is_wanted: Callable[[str], object]) -> Table:
    header = _header(text.File(path, named=True).excerpt, is_header)
    if header is None:
        return Table({})
    table = Table({name: [] for name in header.names if is_wanted(name)})
    lines = text.lines(path)
    for line, record in _csv_records(lines, header) if header.delimiter else _json_records(lines):
        if record:
            table.add(line, record)
        elif not table.notes:
            damage = f"Line {line} of {path.name} is not valid JSON. Such lines were left out."
            table.notes = (Note("damaged_input", damage),)
    return table


def _json_records(lines: Iterable[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each line's number and record. A damaged record is empty, and a torn one left out."""
    for number, line in enumerate(lines, 1):
        if (line := line.strip().rstrip(",")).startswith("{") and line.endswith("}"):
            try:
                if record := by_name(json.loads(line)):
                    yield number, record
            except (ValueError, RecursionError):
                if line.startswith('{"'):  # A dict that Python printed never was JSON.
                    yield number, {}


def _csv_records(lines: Iterable[str], header: _Header) -> Iterator[tuple[int, dict[str, Any]]]:
    body = (line.replace("\0", "") + "\n" for line in itertools.islice(lines, header.line, None))
    rows = csv.reader(body, delimiter=header.delimiter, skipinitialspace=True)
    held = None  # A short row is passed on only if another follows: the last one may be torn.
    try:
        for cells in rows:
            record = {name: cell.strip() for name, cell in zip(header.names, cells) if cell.strip()}
            first = next(iter(record.values()), "")
            if not first or _NO_DATA.fullmatch(first) or _name(first) in header.names:
                continue
            if held:
                yield held
            held = header.line + rows.line_num, record
            if len(cells) >= len(header.names):
                yield held
                held = None
    except csv.Error as error:
        raise InputError(f"line {header.line + rows.line_num} is not CSV: {error}") from None
