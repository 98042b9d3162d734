"""Printed progress: Stable-Baselines3's three formats, MAPPO's lines and PyMARL's console log."""

from __future__ import annotations

import csv
import json
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..model import Timeline
from . import limits, updates
from .true_time import straightest_path

SUFFIXES = (".log", ".txt", ".out", ".err", ".csv", ".json", ".jsonl", ".tsv")
_HEAD_BYTES = 1 << 18
_MOST_ROWS = 2_000
_DAY = 86_400

_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_MAPPO = re.compile(r"total num timesteps (\d+)(?:\.0)?/[\d.e+]+, FPS (\d+)")
_PYMARL = re.compile(r"\[\w+ (\d\d):(\d\d):(\d\d)\][^\n\[]{0,120}?t_env: *(\d+)")
_TABLE = re.compile(r"\| +(?:time/)?(fps|time_elapsed|total[_ ]timesteps) +\| +([\d.e+]+) +\|")
_COLUMNS = ("time/total_timesteps", "time/fps", "time/time_elapsed")
_GROUPED = re.compile(r"\d{1,3}([,.'\s]\d{3})+(?=([.,]0{1,2})?$)")


class Row(NamedTuple):
    """Each figure was cut down to a whole number."""

    steps: float
    rate: float | None
    elapsed: float | None


def is_progress_log(path: Path) -> bool:
    if path.suffix.lower() not in SUFFIXES or not path.is_file():
        return False
    if path.name in ("progress.csv", "progress.json"):
        return True
    try:
        with open(path, "rb") as file:
            head = _COLOUR.sub("", file.read(_HEAD_BYTES).decode(errors="replace"))
    except OSError:
        return False
    return _COLUMNS[0] in head[:4096] or any(p.search(head) for p in (_MAPPO, _PYMARL, _TABLE))


def read_log(path: Path) -> Timeline:
    text = _COLOUR.sub("", limits.read_text(path))
    readers = {
        "Stable-Baselines3 progress": _json_rows if text.lstrip().startswith("{") else _csv_rows,
        "Stable-Baselines3 console tables": _table_rows,
        "MAPPO console lines": _mappo_rows,
        "PyMARL console log": _pymarl_rows,
    }
    for source, reader in readers.items():
        try:
            rows = [row for row in reader(text) if all(0 <= (x or 0) < 1e18 for x in row)]
        except (ValueError, csv.Error, RecursionError) as error:
            raise InputError(f"{path.name}: {error!s:.200}") from None
        if rows:
            return _timeline(source, rows)
    if not text.strip() or _COLUMNS[0] in text:
        return Timeline("an empty log", [])
    raise InputError(f"{path.name} has no progress lines of Stable-Baselines3, MAPPO or PyMARL")


def _json_rows(text: str) -> Iterator[Row]:
    for line in text.splitlines():
        try:
            record = json.loads(line)
            yield Row(*(float(record[name]) for name in _COLUMNS))
        except (ValueError, KeyError, TypeError, OverflowError):
            continue  # An evaluation's record, or the last line of a killed run.


def _csv_rows(text: str) -> Iterator[Row]:
    found = re.search(
        rf"([,;\t])?[ \"]{{0,3}}{_COLUMNS[0]}[ \"]{{0,3}}([,;\t])?", text[:_HEAD_BYTES], re.I
    )
    if found is None or not (found[1] or found[2]):
        return
    start = text.rfind("\n", 0, found.start()) + 1
    lines = csv.reader(text[start:].splitlines(), delimiter=found[1] or found[2])
    header = [name.strip().lower() for name in next(lines)]
    if missing := [name for name in _COLUMNS if name not in header]:
        raise ValueError(f"the column {missing[0]} is missing")
    places = [header.index(name) for name in _COLUMNS]
    for cells in lines:
        wanted = [cells[place].strip() for place in places if place < len(cells)]
        if len(wanted) == len(places) and all(wanted) and wanted[0].lower() != _COLUMNS[0]:
            line = lines.line_num + text.count("\n", 0, start)
            yield Row(*(_whole_number(cell, line) for cell in wanted))


def _whole_number(cell: str, line: int) -> float:
    """These columns hold whole numbers, so a separator before three digits groups thousands."""
    if grouped := _GROUPED.match(cell):
        return float(re.sub(r"\D", "", grouped[0]))
    if re.fullmatch(r"\d+([.,]0+)?", cell):
        return float(cell.replace(",", "."))
    raise ValueError(
        f"line {line} has {cell!r:.40} where a whole number belongs; use the original file"
    )


def _table_rows(text: str) -> Iterator[Row]:
    seen: dict[str, float] = {}
    for name, value in _TABLE.findall(text):
        if not name.startswith("total"):
            seen[name] = float(value)
        elif seen:  # A table's keys are sorted, so the steps come last.
            yield Row(float(value), seen.get("fps"), seen.get("time_elapsed"))
            seen = {}


def _mappo_rows(text: str) -> Iterator[Row]:
    return (Row(float(steps), float(rate), None) for steps, rate in _MAPPO.findall(text))


def _pymarl_rows(text: str) -> Iterator[Row]:
    days, before = 0, 0
    for hours, minutes, seconds, steps in _PYMARL.findall(text):
        clock = 3600 * int(hours) + 60 * int(minutes) + int(seconds)
        days += clock < before - _DAY / 2
        before = clock
        yield Row(float(steps), None, clock + days * _DAY)


def _timeline(source: str, rows: Sequence[Row]) -> Timeline:
    runs: list[list[Row]] = []
    for row in rows:
        last = runs[-1][-1] if runs else None
        if last is None or row.steps < last.steps or (row.elapsed or 0) < (last.elapsed or 0):
            runs.append([row])
        elif row.steps > last.steps:
            runs[-1].append(row)
    if len(runs) > max(3, 0.4 * len(rows)):
        raise InputError("the steps do not rise from line to line: were the rows sorted?")
    stretches, printed, offset = [], [], 0.0
    for run in runs:
        kept = run[:: len(run) // _MOST_ROWS + 1]
        bounded = [
            (row, bounds) for row, bounds in zip(kept, _bounds(kept)) if bounds[1] < math.inf
        ]
        if bounded:
            steps = [row.steps for row, _ in bounded]
            times = straightest_path(steps, *zip(*(bounds for _, bounds in bounded)))
            stretches.append((np.array(times), np.array(steps)))
            printed += [
                (offset + at - times[0], row.rate)
                for at, (row, _) in zip(times, bounded)
                if row.rate is not None
            ]
            offset += times[-1] - times[0]
    found = updates.updates_of(stretches)
    return Timeline(source, updates.samples_of(found), printed_rates=printed, notes=found.notes)


def _bounds(rows: Sequence[Row]) -> list[tuple[float, float]]:
    """The earliest and the latest that each row can have been printed."""

    def by_clock(row: Row) -> tuple[float, float]:
        return (0, math.inf) if row.elapsed is None else (row.elapsed, row.elapsed + 1)

    def by_both(row: Row, first_step: float) -> tuple[float, float]:
        earliest, latest = by_clock(row)
        if not row.rate:
            return earliest, latest
        done = row.steps - first_step
        return max(earliest, done / (row.rate + 1)), min(latest, done / row.rate)

    # A resumed Stable-Baselines3 run counts its rate from a step that it does not print.
    for first_step in (0, 2 * rows[0].steps - rows[min(1, len(rows) - 1)].steps):
        bounds = [by_both(row, first_step) for row in rows]
        if sum(earliest > latest + 0.01 for earliest, latest in bounds) <= len(rows) / 50:
            return [(min(pair), max(pair)) for pair in bounds]
    return list(map(by_clock, rows))
