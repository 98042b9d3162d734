"""Tells a machine that changes its speed from a program that does, by the timed fixed task."""

from __future__ import annotations

import math

import numpy as np

from .conclusions import Comparison
from .fit import Array
from .series import Series, filled

_FURTHEST = math.log(3)  # A probe further than this from the usual one was disturbed.


def machine_slowness(series: Series, paces: Array) -> Array:
    """How much of each block's pace is due to the machine. Both are on a log scale.

    A program slows by some power of the probe's slowing: 0 if it only waits, and 1 if it is pure
    Python. The power that fits is the one that leaves its paces smoothest, whatever their shape.
    """
    probes = series.column(lambda block: block.probe or 0)
    if not probes.any():
        return np.zeros(len(series))
    logs = np.log(filled(probes))
    slowness = np.clip(logs - np.median(logs), -_FURTHEST, _FURTHEST)
    return min((p * slowness for p in np.linspace(0, 1, 11)), key=lambda x: _roughness(paces - x))


def _roughness(values: Array) -> float:
    changes = (values[lag:] - values[:-lag] for lag in (1, 2, 4) if lag < len(values))
    return sum(float(np.abs(change - np.median(change)).sum()) for change in changes)


def most_due_to_machine(comparison: Comparison) -> float:
    """The most that the machine can have added, as a share of the early time.

    A machine that slows smoothly leaves no roughness from which to learn the power, so a rise
    must also exceed this.
    """
    early, late = comparison.early.sample, comparison.late.sample
    if not early.probe or not late.probe:
        return 0
    computing = min(1.0, (early.cpu or 0) / (early.seconds - (early.cpu_wait or 0) or math.inf))
    return max(0.0, late.probe / early.probe - 1) * computing
