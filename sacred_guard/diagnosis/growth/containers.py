"""One process's snapshots as curves, and what each of its holders did over them."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...model import Holder, MemorySnapshot, Timeline
from ...model.conclusions.growth import Container, SizeRise
from ...model.recorded.memory import OBJECTS, RESOURCE, Pool
from .. import policy
from .curves import Curve


@dataclasses.dataclass(frozen=True)
class SnapshotSeries:
    """The snapshots of one process within one trial, or one snapshot from each of its trials."""

    timeline: Timeline
    snapshots: Sequence[MemorySnapshot]
    child: str = ""  # The name of the descendants that they describe, if not the process itself.
    across_trials: bool = False

    def curve(self, field: str) -> Curve:
        having = [snapshot for snapshot in self.snapshots if getattr(snapshot, field) is not None]
        return Curve([each.at for each in having], [getattr(each, field) for each in having])

    @functools.cached_property
    def used(self) -> dict[Pool, Curve]:
        # A worker that is forked anew from a parent that has grown has not grown itself.
        at_fork = np.maximum.accumulate([each.inherited_bytes or 0 for each in self.snapshots])
        resident = [each.rss_bytes for each in self.snapshots] - at_fork
        times = [each.at for each in self.snapshots]
        return {"memory": Curve(times, resident), "cuda": self.curve("cuda_bytes")}

    @functools.cached_property
    def rises(self) -> dict[Pool, SizeRise | None]:
        return {pool: curve.rise(policy.NOISE_BYTES) for pool, curve in self.used.items()}

    def room_of(self, curve: Curve, max_share: float, *, is_table: bool = False) -> float:
        """How much more one of its curves will gain, if that is levelling off within a trial.

        When the pace changes, a steady leak dwindles either by the second or by the update, so
        both have to show it. But a cache's misses take time, so for a table updates are enough.
        """
        if self.across_trials:
            return math.inf
        by_time, updates = curve.room(max_share), self.curve("updates")
        if updates.values[-1] <= updates.values[0]:
            return by_time
        by_update = curve.room(max_share, updates)
        return by_update if is_table else max(by_update, by_time)

    def seconds_an_update(self, rise: SizeRise) -> float:
        counts = self.curve("trial" if self.across_trials else "updates")
        rate = counts.rate_since(rise.measured_from) or counts.rate_since(rise.onset)
        return 1 / rate if rate else 0


def containers_in(series: SnapshotSeries) -> Iterator[Container]:
    """Join what the snapshots say of each holder into one `Container`, with its rise if any."""
    seen: dict[tuple[str, str, str], list[tuple[float, Holder]]] = {}
    for snapshot in series.snapshots:
        for holder in snapshot.holders:
            # Two containers can have one name, and then their chains tell them apart.
            place = holder.chain if holder.type not in (OBJECTS, RESOURCE) else ""
            at = snapshot.at - snapshot.holders_age * (holder.type != RESOURCE)
            seen.setdefault((holder.name, place, holder.unit), []).append((at, holder))
    for points in seen.values():
        times, holders = zip(*points)
        weight = float(np.median([holder.item_bytes for holder in holders[-policy.WEIGHINGS :]]))
        holder = dataclasses.replace(holders[-1], item_bytes=weight)
        curve = Curve(times, [each.length for each in holders])
        rise, spread = _rise_of(holder, curve, series), float(np.ptp(curve.values))
        unseen = min(curve.values[0], rise.rate * (times[0] - rise.onset)) if rise else 0
        room = series.room_of(curve, policy.MAX_LEVELLING_SHARE, is_table=holder.is_table)
        is_levelling = holder.length + room < (holder.limit or math.inf)
        yield Container(
            holder=holder,
            timeline=series.timeline,
            points=curve.points,
            rise=rise,
            gained=curve.gain_since(rise.onset) + max(0, unseen) if rise else spread,
            empties=curve.deepest_drop > policy.MAJORITY * spread,
            seconds_an_update=series.seconds_an_update(rise) if rise else 0,
            across_trials=series.across_trials,
            levels_off_at=holder.length + room if is_levelling else None,
        )


def _rise_of(holder: Holder, curve: Curve, series: SnapshotSeries) -> SizeRise | None:
    first, last = series.snapshots[0].at, series.snapshots[-1].at
    rise = curve.rise(policy.NOISE_COUNT if holder.type == RESOURCE else 0, policy.MIN_PIECE_POINTS)
    if rise is None or last - rise.end > policy.MAJORITY * rise.seconds:
        return None  # It is gone, or was let go as idle.
    if rise.onset > curve.times[0]:
        return rise
    # It was growing before it was found: since it was empty, or since the process began to.
    emptied = rise.onset - curve.values[0] / rise.rate
    process = series.rises.get(holder.pool)
    began = min(rise.onset, process.onset) if process else first
    return rise._replace(onset=float(max(first, emptied, began)))
