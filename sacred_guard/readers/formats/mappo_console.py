"""The progress lines of MAPPO, and of the code bases that descend from it."""

from __future__ import annotations

import re

from ...model import Timeline
from .. import rates, text
from . import Detail, Format, Source

_LINE = re.compile(r"total num timesteps (\d+)(?:\.0)?/(\d+(?:\.\d+)?(?:e\+?\d+)?), FPS (\d+)")


def recognises(file: text.File) -> bool:
    return bool(_LINE.search(file.sample))


def read(source: Source) -> Timeline:
    rows, total = [], None
    for found in text.matches(source.paths[0], _LINE):
        steps, total, rate = map(float, found.groups())
        rows.append(rates.Row(steps, rate))
    return rates.timeline_of("MAPPO console lines", "total num timesteps", rows, total)


FORMAT = Format(recognises, read, Detail.PRINTED, exclusive=False, prints_rate=True)
