"""Builds the timeline of one MLflow run, from either of its local stores.

MLflow's own store classes are not used, because opening one writes to it: they make folders, create
tables, and refuse a database whose schema is of another release.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...model import Timeline
from .. import trackers
from ..parsing import Array, configs
from . import timelines, updates

_SYSTEM = "system/"
_UNFINISHED = ("RUNNING", "SCHEDULED", "1", "2")  # Files have the numbers.


def timeline_of(
    source: str,
    metrics: Mapping[str, Array],
    params: Mapping[str, str],
    name: str,
    status: str,
) -> Timeline:
    """Build it from metrics with a row for each point: milliseconds since 1970, value and step."""
    counters = {}
    for key, points in metrics.items():
        if len(points) and not key.startswith(_SYSTEM):
            milliseconds, _, steps = points[np.lexsort((points[:, 2], points[:, 0]))].T
            counters[key] = [updates.StepTrace(milliseconds / 1e3, steps)]
    found = updates.find(counters)
    gauges = {
        **_gauges(metrics, "system_memory_usage", "rss_bytes", "free_bytes"),
        **_gauges(metrics, _fullest_card(metrics), "cuda_bytes", "cuda_free_bytes"),
    }
    return timelines.build(
        source,
        found,
        first_points=(each[0].times[0] for each in counters.values()),
        snapshots=timelines.snapshots(found, gauges),
        machine_wide=True,
        finished=status not in _UNFINISHED,
        state=trackers.mlflow_state(status),
        name=name,
        config={key: configs.typed(value) for key, value in params.items()},
    )


def _fullest_card(metrics: Mapping[str, Array]) -> str:
    shares = {
        key.removeprefix(_SYSTEM).removesuffix("_percentage"): points[:, 1].max(initial=0)
        for key, points in metrics.items()
        if key.startswith(f"{_SYSTEM}gpu_") and key.endswith("_memory_usage_percentage")
    }
    return max(shares, key=shares.__getitem__, default="")


def _gauges(
    metrics: Mapping[str, Array], stem: str, used_name: str, free_name: str
) -> dict[str, list[tuple[float, float]]]:
    """Work out used and free bytes from MLflow's used megabytes and percentage."""
    used, percent = (
        metrics.get(f"{_SYSTEM}{stem}_{unit}", np.empty((0, 3)))
        for unit in ("megabytes", "percentage")
    )
    times, used_bytes = (used[:, 0] / 1e3).tolist(), used[:, 1] * 1e6
    gauges = {used_name: list(zip(times, used_bytes.tolist()))}
    if len(used) and percent[:, 1].sum() > 0:
        total = 100 * used_bytes.mean() / percent[:, 1].mean()
        gauges[free_name] = list(zip(times, (total - used_bytes).clip(min=0).tolist()))
    return gauges
