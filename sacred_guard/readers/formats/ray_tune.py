"""The result.json of one trial of Ray Tune, Ray Train or RLlib."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from ...model import Timeline
from ..parsing import Array, tables
from ..parsing.text import File
from ..timing import time_estimates, timelines, updates
from ..timing.updates import StepTrace
from . import Detail, Format, RunLog, Scope

_ITERATION = "training_iteration"
_COUNTERS = (_ITERATION, "timesteps_total", "num_env_steps_sampled_starttime")
_COLUMNS = (*_COUNTERS, "time_total_s", "timestamp", "iterations_since_restore", "hostname")


def _is_header(names: Collection[str]) -> bool:
    return {_ITERATION, "time_total_s", "timestamp"} <= set(names)


def recognises(file: File) -> bool:
    return (file.named or file.name == "result.json") and tables.has_header(file, _is_header)


def read(log: RunLog) -> Timeline:
    table = tables.read(log.path, _is_header, _COLUMNS.__contains__)
    worked, stamps = table.numbers("time_total_s"), table.numbers("timestamp", whole=True)
    counters = {name: table.numbers(name, whole=True) for name in _COUNTERS if name in table.cells}
    rows = np.flatnonzero(np.isfinite(worked + stamps + counters[_ITERATION]))
    restored = np.diff(worked[rows]) < 0
    if "iterations_since_restore" in table.cells:
        restored |= np.diff(table.numbers("iterations_since_restore", whole=True)[rows]) <= 0
    starts = [start for start in np.split(rows, np.flatnonzero(restored) + 1) if len(start)]
    times = np.full(len(worked), np.nan)
    for start in starts:
        times[start] = _wall_clock(worked[start], stamps[start])
    rising = {
        name: [StepTrace(times[start], steps[start]) for start in starts]
        for name, steps in counters.items()
        if np.isfinite(steps[rows]).all() and updates.rises(steps[rows])
    }
    hosts = [host for host in table.cells.get("hostname", ()) if host]
    return timelines.build(
        "Ray Tune results",
        updates.find(rising),
        first_points=times[list(table.first_rows.values())],
        name=log.path.resolve().parent.name,
        host=str(hosts[-1]) if hosts else "",
    )


def _wall_clock(worked: Array, stamps: Array) -> Array:
    """Combine the exact times of iterations with timestamps that have only whole seconds."""
    worked = worked + 1e-6 * np.arange(len(worked))  # It must rise, also where a row is repeated.
    return time_estimates.within_bounds(worked, stamps, stamps + 1)


FORMAT = Format(recognises, read, Detail.EXACT, Scope.FOLDER)
