"""Builds the timeline of one MLflow run, from either of its local stores.

MLflow's own store classes are not used, because opening one writes to it: they make folders, create
tables, and refuse a database whose schema is of another release.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np

from ...model import Timeline
from .. import trackers
from ..parsing import Array, configs
from . import timelines, tracker_memory, updates
from .tracker_memory import Supply

_SYSTEM = "system/"
_UNFINISHED = ("RUNNING", "SCHEDULED", "1", "2")  # Files have the numbers.
#: A job on several machines puts each one's name after the prefix, as in system/node_0/.
_MEMORY = re.compile(r"(system/(.*?)(?:system|gpu_(\d+))_memory_usage)_megabytes")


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
    machines, cards = _supplies(metrics)
    gauges, notes = tracker_memory.of_cards(cards)
    if machines:
        machine = max(machines, key=lambda each: each.used.gain)
        gauges |= {"rss_bytes": machine.used, "free_bytes": machine.free}
    return timelines.build(
        source,
        found,
        first_points=(each[0].times[0] for each in counters.values()),
        snapshots=timelines.snapshots(found, gauges),
        notes=notes,
        machine_wide=True,
        finished=status not in _UNFINISHED,
        state=trackers.mlflow_state(status),
        name=name,
        config={key: configs.typed(value) for key, value in params.items()},
    )


def _supplies(metrics: Mapping[str, Array]) -> tuple[list[Supply], dict[str, Supply]]:
    """Return the memory of each machine, and of each card by its name. MLflow logs every card."""
    machines, cards = [], {}
    for found in filter(None, map(_MEMORY.fullmatch, metrics)):
        stem, node, card = found.groups()
        used, percent = (
            metrics.get(f"{stem}_{unit}", np.empty((0, 3))) / (1e3, 1, 1)
            for unit in ("megabytes", "percentage")
        )
        supply = tracker_memory.supply(
            tracker_memory.gauge(used, 1e6), tracker_memory.gauge(percent)
        )
        if supply and card:
            cards[f"{node}{card}"] = supply
        elif supply:
            machines.append(supply)
    return machines, cards
