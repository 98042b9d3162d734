"""CleanRL's lines: `SPS`, the steps a second since the start, among lines with `global_step`."""

from __future__ import annotations

import re

import numpy as np

from ...model import Timeline
from ...model.errors import InputError
from ..parsing import text
from ..timing import rates
from . import Detail, Format, RunLog

_RATE = r"\bSPS[:=] ?(\d{1,12})"
_FIGURES = re.compile(rf"\bglobal_step[:=] ?(\d{{1,15}})(?:[^\n]{{0,400}}?{_RATE})?|{_RATE}")


def recognises(file: text.File) -> bool:
    return "SPS" in file.excerpt and bool(re.search(_RATE, file.excerpt))


def read(log: RunLog) -> Timeline:
    rows: list[rates.RateRow] = []
    steps: list[float] = []
    bare_rates: list[tuple[int, float]] = []  # Each with the count of steps printed before it.
    for found in text.matches(log.path, _FIGURES):
        step, its_rate, bare_rate = found.groups()
        if its_rate:
            rows.append(rates.RateRow(float(step), float(its_rate)))
        elif bare_rate:
            bare_rates.append((len(steps), float(bare_rate)))
        elif steps and float(step) < steps[-1]:  # Another run begins.
            rows += _placed(bare_rates, steps)
            steps, bare_rates = [float(step)], []
        else:
            steps.append(float(step))
    rows += _placed(bare_rates, steps)
    if bare_rates and not rows and not steps:
        raise InputError("it has SPS but no global_step, so no times; check its event files")
    return rates.timeline_of("CleanRL console lines", "global_step", rows)


def _placed(bare_rates: list[tuple[int, float]], steps: list[float]) -> list[rates.RateRow]:
    """Give each rate its step. Rates come at even intervals, fitted from the steps around them."""
    between = [
        (number, (steps[count - 1] + steps[count]) / 2, steps[count] - steps[count - 1] + 1)
        for number, (count, _) in enumerate(bare_rates)
        if 0 < count < len(steps)
    ]
    if len(between) < 2:
        return []
    numbers, middles, widths = np.array(between).T
    interval, first = np.polyfit(numbers, middles, 1, w=1 / widths)
    return [rates.RateRow(first + interval * n, rate) for n, (_, rate) in enumerate(bare_rates)]


FORMAT = Format(recognises, read, Detail.PRINTED, exclusive=False, prints_rate=True)
