"""The tables that Stable-Baselines3 prints, and writes to log.txt."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from pathlib import Path

from ...model import Timeline
from ..parsing import text
from ..timing import rates
from . import Detail, Format, RunLog

_CELL = re.compile(r"\| +(?:time/)?([\w/ .]{1,60}?) +\| +(-?\d+(?:\.\d+)?(?:e[+-]\d+)?) +\|")
_STEPS = re.compile(r"\| +(?:time/)?total[_ ]timesteps +\|")


def recognises(file: text.File) -> bool:
    return bool(_STEPS.search(file.excerpt))


def read(log: RunLog) -> Timeline:
    rows = list(_rows(log.path))
    return rates.timeline_of("Stable-Baselines3 console tables", "total_timesteps", rows)


def _rows(path: Path) -> Iterator[rates.RateRow]:
    names: set[str] = set()
    known = 0
    table: dict[str, float] = {}
    for found in text.matches(path, _CELL):
        name, value = found.groups()
        names.add(name)
        table[name] = float(value)
        if name in ("total_timesteps", "total timesteps"):  # Keys are sorted, so the times are in.
            rate, elapsed, iteration = (
                table.get(each, math.nan) for each in ("fps", "time_elapsed", "iterations")
            )
            if rate >= 0 or elapsed >= 0:
                yield rates.RateRow(table[name], rate, elapsed, iteration, len(names) - known)
                known = len(names)
            table = {}


FORMAT = Format(recognises, read, Detail.PRINTED, exclusive=False, prints_rate=True)
