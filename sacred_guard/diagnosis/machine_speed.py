"""Tells a machine that changes its speed from a program that does, by the timed fixed task."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from statistics import median

from ..model import Sample, merge
from . import trend
from .accounting import Comparison, account

#: A program slows by some power of the probe's slowing: 0 if it only waits, 1 if it is pure Python.
_POWERS = [tenths / 10 for tenths in range(10, -1, -1)]
_LAGS = (1, 2, 4)
_FURTHEST = math.log(3)  # A probe further from the usual one was disturbed.


def evened(samples: Sequence[Sample], paces: Sequence[float]) -> list[Sample]:
    """Each sample with the work that it would have done at the machine's usual speed.

    The power that fits this program is the one that leaves its paces smoothest, whatever their
    shape.
    """
    slowness = _slowness(samples)
    logs = [math.log(pace) for pace in paces]
    power = min(_POWERS, key=lambda p: _roughness([y - p * x for y, x in zip(logs, slowness)]))
    return [_sped_up(sample, math.exp(power * x)) for sample, x in zip(samples, slowness)]


def _slowness(samples: Sequence[Sample]) -> list[float]:
    """On a log scale. A sample with no probe, such as the last, is like the one before it."""
    usual = median([sample.probe for sample in samples if sample.probe] or [1])
    logs = [0.0]
    for sample in samples:
        logs.append(math.log(sample.probe / usual) if sample.probe else logs[-1])
    return [min(max(log, -_FURTHEST), _FURTHEST) for log in logs[1:]]


def _roughness(values: Sequence[float]) -> float:
    total = 0.0
    for lag in _LAGS:
        changes = [later - first for first, later in zip(values, values[lag:])]
        drift = median(changes or [0])
        total += sum(abs(change - drift) for change in changes)
    return total


def _sped_up(sample: Sample, factor: float) -> Sample:
    return dataclasses.replace(
        sample,
        updates=sample.updates * factor,
        steps=sample.steps * factor,
        fine_steps=sample.fine_steps * factor,
        overlapped_steps=sample.overlapped_steps * factor,
    )


def without_easing_contention(pair: Comparison) -> Comparison:
    """A rival that leaves would hide a slowdown of the program's own."""
    waits = [account(sample).cpu_wait for sample in (pair.early, pair.late)]
    if pair.gain(*waits) >= 0:
        return pair
    early, late = (
        dataclasses.replace(sample, seconds=max(sample.seconds - wait, 1e-9), cpu_wait=0, steal=0)
        for sample, wait in zip((pair.early, pair.late), waits)
    )
    return Comparison(early, late, pair.as_measured)


def most_slowdown(blocks: Sequence[Sample]) -> float:
    """How much slower the updates could be from the machine's speed alone."""
    probes = [block.probe or 0 for block in blocks]
    if not all(probes):
        return 1
    whole = merge(blocks)
    return 1 + max(0.0, trend.rise(probes) - 1) * min(1.0, (whole.cpu or 0) / whole.seconds)
