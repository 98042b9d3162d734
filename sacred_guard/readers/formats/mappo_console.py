"""The progress lines of MAPPO, and of the code bases that descend from it."""

from __future__ import annotations

import re

from ...model import Timeline
from ..parsing import text
from ..timing import rates
from . import Detail, Format, RunLog

_LINE = re.compile(r"total num timesteps (\d+)(?:\.0)?/(\d+(?:\.\d+)?(?:e\+?\d+)?), FPS (\d+)")


def recognises(file: text.File) -> bool:
    return bool(_LINE.search(file.excerpt))


def read(log: RunLog) -> Timeline:
    rows, total = [], None
    for found in text.matches(log.path, _LINE):
        steps, total, rate = map(float, found.groups())
        rows.append(rates.RateRow(steps, rate))
    return rates.timeline_of("MAPPO console lines", "total num timesteps", rows, total)


FORMAT = Format(recognises, read, Detail.PRINTED, exclusive=False, prints_rate=True)
