"""Sets a job's growth, projected over its horizon, against what is left."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Hashable, Iterator, Sequence

from ...model import Cause, Timeline
from ...model.conclusions.growth import (
    Container,
    Growth,
    GrowthFault,
    GrowthSource,
    HarmlessGrowth,
    MemoryUsage,
)
from ...model.tables import grouped
from ...model.trends import Forecast
from .. import policy
from .curves import Curve
from .processes import accounts_of, host_of, own_snapshots, usages_of


def judge_growth(
    timelines: Sequence[Timeline], horizon: float | None = None, planned: float | None = None
) -> Growth:
    """Judge all that grows in a job, whose lead process comes first.

    `horizon` is the run's stated length in seconds, and `planned` what its total of steps takes.
    """
    if horizon is None:
        shortest = policy.MIN_PLANNED_SECONDS
        horizon = max(planned, shortest) if planned else policy.USUAL_HORIZON_SECONDS
    containers, sources = accounts_of(timelines)
    pools = [_Pool(each, timelines, horizon) for each in grouped(sources, _place)]
    found = [fault for pool in pools for fault in pool.faults()]
    found = sorted((_weighed_among(found, fault) for fault in found), key=_rank, reverse=True)
    faults = [_joined(like) for like in grouped(found, lambda fault: fault.source.identity)]
    # Leaked threads and the memory that they hold are one fault, and the worse of the two tells.
    faults = [like[0] for like in grouped(faults, _threads_or_identity)]
    blamed = {fault.source.identity for fault in faults}
    named = (each for fault in faults for each in (fault.source.container, fault.source.kept_by))
    held = {container.holder.name for container in named if container}
    harmless = [
        source
        for source in sorted(sources, key=lambda source: -source.rise.rate)
        if source.identity not in blamed
        and not (source.container and source.container.holder.name in held)
        and (source.kind == "holder" or not any(f.source.pool == source.pool for f in faults))
    ]
    usages = [_with_forecast(usage, faults) for usage in usages_of(timelines, sources)]
    return Growth(
        faults=faults,
        harmless=[_harmless(like) for like in _by_cause(harmless)],
        settled=[
            each for each in containers if _has_settled(each) and each.holder.name not in held
        ],
        containers=containers,
        usages=usages,
        ruled_out=_ruled_out(usages[0]) if usages else None,
    )


def _threads_or_identity(fault: GrowthFault) -> Hashable:
    container, identity = fault.source.container, fault.source.identity
    is_threads = container is not None and container.holder.unit == "threads"
    return identity._replace(resource="", kind="") if is_threads else identity


def _by_cause(sources: Sequence[GrowthSource]) -> list[list[GrowthSource]]:
    return grouped(sources, lambda source: source.identity)


def _harmless(like: Sequence[GrowthSource]) -> HarmlessGrowth:
    container = like[0].container
    is_large = sum(source.gained for source in like) >= policy.NOTED_BYTES
    has_many = container is None or container.gained >= policy.NOTED_ITEMS
    return HarmlessGrowth(like, is_notable=is_large or (has_many and not like[0].is_bounded))


def _place(source: GrowthSource) -> Hashable:
    """The supply that it draws on: its machine's memory, or its own GPU or limit on a count."""
    if source.pool == "memory":
        return host_of(source.timeline)
    return id(source.timeline), source.container if source.pool == "count" else None


class _Pool:
    """All that draws on one supply."""

    def __init__(
        self, sources: Sequence[GrowthSource], timelines: Sequence[Timeline], horizon: float
    ):
        self._sources, self._timelines, self._horizon = sources, timelines, horizon
        self._left = self._measured_left()

    def _measured_left(self) -> float | None:
        first = self._sources[0]
        if first.container and first.pool == "count":
            holder = first.container.holder
            return None if holder.limit is None else max(0, holder.limit - holder.length)
        if first.pool == "cuda":
            return own_snapshots(first.timeline, self._timelines[0])[-1].cuda_free_bytes
        for timeline in self._timelines:
            for snapshot in reversed(own_snapshots(timeline, self._timelines[0])):
                if snapshot.free_bytes is not None and host_of(timeline) == host_of(first.timeline):
                    return snapshot.free_bytes
        return None

    def _pressure(self, sources: Sequence[GrowthSource]) -> float:
        """The share of what is left that these would take. A buffer counts if it cannot fit."""
        if self._sources[0].pool == "count":
            left = policy.USUAL_COUNT_LIMIT if self._left is None else self._left
            left = min(left, policy.MAX_COUNT_LIMIT)
        else:
            left = policy.USUAL_FREE_BYTES if self._left is None else self._left
        unbounded = sum(self._projected(s) for s in sources if not s.is_bounded)
        bounded = sum(self._projected(s) for s in sources if s.is_bounded)
        cannot_fit = sum(s.room for s in sources if s.is_bounded) > left
        return (unbounded + bounded * cannot_fit) / max(left, 1)

    def _projected(self, source: GrowthSource) -> float:
        reach = policy.MAX_PROJECTION * source.rise.seconds
        if source.pool != "count":
            # Growth that is still within a process's own noise earns only part of that reach.
            gained = sum(each.rise.rate * each.rise.seconds for each in self._sources)
            reach *= min(1, gained / policy.NOISE_BYTES)
        return min(source.room, source.rise.rate * min(self._horizon, reach))

    def faults(self) -> Iterator[GrowthFault]:
        causes = sorted(_by_cause(self._sources), key=self._pressure, reverse=True)
        faulty = [like for like in causes if self._pressure(like) >= policy.FAULT_SHARE]
        if not faulty and self._pressure(self._sources) >= policy.FAULT_SHARE:
            faulty = causes[:1]  # None is a fault alone, but together they are.
        faulty += [like for like in causes if like not in faulty and _copied_much(like)]
        # Tensors that are given to a logger are the fault, however little they weigh themselves.
        pinning = {like[0].container for like in faulty if like[0].kind == "allocator"}
        faulty += [like for like in causes if like not in faulty and _logs_tensors(like, pinning)]
        leaks = {like[0].container for like in faulty if like[0].kind == "holder"}
        # What a leak's objects pin in the allocator is mended with that leak.
        pinned = [s for s in self._sources if s.kind == "allocator" and s.container in leaks]
        for like in faulty:
            if like[0] not in pinned:
                yield self._fault(like, [s for s in pinned if s.container is like[0].container])

    def _fault(self, like: Sequence[GrowthSource], pinned: Sequence[GrowthSource]) -> GrowthFault:
        sources = sorted(like, key=lambda source: -source.rise.rate)
        first, pressure = sources[0], self._pressure([*like, *pinned])
        severity = policy.MIN_SEVERITY + policy.ADDED_SEVERITY * pressure / (pressure + 1)
        return GrowthFault(
            sources=sources,
            like_processes=sum(each.role == first.timeline.role for each in self._timelines),
            cause=_cause(first),
            severity=float(severity),
            left=self._left,
            forecast=self._forecast(),
            allocator_rate=sum(source.rise.rate for source in pinned),
        )

    def _forecast(self) -> Forecast | None:
        """When the supply runs out, if it does. The limit is counted from the present size."""
        if self._left is None:
            return None
        likely, soonest, latest = (
            _seconds_to_take(self._left, [(getattr(s.rise, which), s.room) for s in self._sources])
            for which in ("rate", "high", "low")
        )
        return Forecast(self._left, likely, soonest, latest) if likely < math.inf else None


def _logs_tensors(like: Sequence[GrowthSource], among: set[Container | None]) -> bool:
    each = like[0].container
    return each is not None and each in among and each.holder.logger and each.holder.has_tensors


def _copied_much(like: Sequence[GrowthSource]) -> bool:
    return like[0].kind == "copies" and sum(s.gained for s in like) >= policy.MIN_COPIED_BYTES


def _seconds_to_take(left: float, rates_and_rooms: Sequence[tuple[float, float]]) -> float:
    """How long sources take to use what is left, if each stops when it has used its own room."""
    going = sorted(rates_and_rooms, key=lambda entry: entry[1] / entry[0])
    for position, (rate, room) in enumerate(going):
        seconds = left / sum(each for each, _ in going[position:])
        if seconds <= room / rate:
            return seconds
        left -= room
    return math.inf


def _weighed_among(faults: Sequence[GrowthFault], fault: GrowthFault) -> GrowthFault:
    """Lower the severity of what may be the side effect of a fault that is better understood."""

    def unit_of(each: GrowthFault) -> str:
        return each.source.container.holder.unit if each.source.container else ""

    # Threads and child processes hold descriptors, and it is those that run out first.
    has_owner = any(unit_of(each) in ("threads", "processes") for each in faults)
    is_vague = fault.source.kind in ("native", "python", "unseen")
    if is_vague and any(each.cause == "logging" for each in faults):
        weight = policy.LOGGER_SIDE_EFFECT_WEIGHT
    elif is_vague or (unit_of(fault) == "descriptors" and has_owner):
        weight = policy.SIDE_EFFECT_WEIGHT
    else:
        return fault
    return dataclasses.replace(fault, severity=fault.severity * weight)


def _rank(fault: GrowthFault) -> tuple[float, bool]:
    """Order by severity. Of two containers with the same items, one with a known line leads."""
    container = fault.source.container
    has_line = bool(container and container.holder.added_at)
    return round(fault.severity, policy.SEVERITY_DIGITS), has_line


def _joined(like: Sequence[GrowthFault]) -> GrowthFault:
    """Join one cause on several machines or GPUs. The worst of them gives the forecast."""
    return dataclasses.replace(
        like[0], sources=[source for fault in like for source in fault.sources]
    )


def _cause(source: GrowthSource) -> Cause:
    if source.kind in ("holder", "objects") and source.container and source.container.holder.logger:
        return "logging"
    is_unknown = source.kind == "python" or (source.kind == "unseen" and not source.child)
    return "unexplained" if is_unknown and source.pool == "memory" else "other"


def _has_settled(container: Container) -> bool:
    gained_bytes = container.gained * container.holder.item_bytes
    return not container.rise and gained_bytes > policy.NOISE_BYTES


def _with_forecast(usage: MemoryUsage, faults: Sequence[GrowthFault]) -> MemoryUsage:
    forecasts = [f.forecast for f in faults if f.forecast and f.source.pool == usage.pool]
    if usage.timelines or not forecasts:
        return usage
    limit = usage.points[-1][1] + forecasts[0].limit
    return dataclasses.replace(usage, forecast=forecasts[0]._replace(limit=limit))


def _ruled_out(job: MemoryUsage) -> float | None:
    fastest = Curve(*zip(*job.points)).fastest_possible()
    return None if fastest is None else max(fastest, job.rate)
