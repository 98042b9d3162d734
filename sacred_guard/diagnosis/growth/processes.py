"""Turns a job's timelines into one account for each process, and into sums over processes."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from ...model import MemorySnapshot, Timeline
from ...model.conclusions.growth import Container, GrowthSource, MemoryUsage, Points
from ...model.recorded.memory import Children
from ...model.tables import grouped
from .. import policy
from .containers import SnapshotSeries, containers_in
from .curves import Curve
from .sources import sources_in


def host_of(timeline: Timeline) -> str:
    return timeline.process.host if timeline.process else ""


def own_snapshots(timeline: Timeline, lead: Timeline) -> list[MemorySnapshot]:
    """The snapshots of its own trial up to the last update, after which a program frees memory."""
    snapshots = [each for each in timeline.snapshots if each.trial == timeline.snapshots[-1].trial]
    clock = timeline if any(window.updates for window in timeline.windows) else lead
    if clock.finished and clock.windows and not clock.observed:
        training = [snapshot for snapshot in snapshots if snapshot.at <= clock.windows[-1].end]
        if len(training) > policy.MAJORITY * len(snapshots):
            return training
    return snapshots


def accounts_of(timelines: Sequence[Timeline]) -> tuple[list[Container], list[GrowthSource]]:
    """Follow the holders of each process, and divide each process's growth among its sources."""
    containers: list[Container] = []
    sources: list[GrowthSource] = []
    for timeline in filter(lambda each: each.snapshots, timelines):
        within = SnapshotSeries(timeline, own_snapshots(timeline, timelines[0]))
        across = SnapshotSeries(
            timeline, _one_from_each_trial(timeline.snapshots), across_trials=True
        )
        containers += (own_containers := list(containers_in(within)))
        own = list(sources_in(within, own_containers))
        left_behind = list(sources_in(across, list(containers_in(across))))
        for pool in {source.pool for source in (*own, *left_behind)}:
            # What grows within a trial and is never freed shows in both, and is told of once.
            inside, between = ([s for s in each if s.pool == pool] for each in (own, left_behind))
            sources += inside if _rate(inside) >= policy.MAJORITY * _rate(between) else between
        for group in _unrecorded_children(within, timelines):
            sources += sources_in(group, ())
    return containers, sources


def _one_from_each_trial(snapshots: Sequence[MemorySnapshot]) -> list[MemorySnapshot]:
    """One snapshot a trial, evenly spaced, since a short trial leaves as much as a long one."""
    trials = {own[0].trial: own for own in grouped(snapshots, lambda snapshot: snapshot.trial)}
    seconds = (snapshots[-1].at - snapshots[0].at) / (max(trials) - min(trials) + 1)
    chosen = []
    for number, own in sorted(trials.items()):
        # At either end of a trial, what it owns is half built or half freed.
        usable = [snapshot for snapshot in own if snapshot.holders] or own
        at = snapshots[-1].at - seconds * (max(trials) - number)
        chosen.append(dataclasses.replace(usable[len(usable) // 2], at=at, holders_age=0))
    return chosen


def _rate(sources: Sequence[GrowthSource]) -> float:
    return sum(source.rise.rate for source in sources)


def _pids(timelines: Sequence[Timeline]) -> set[tuple[str, int]]:
    return {(each.process.host, each.process.pid) for each in timelines if each.process}


def _descendants(timeline: Timeline, name: str | None = None) -> set[tuple[str, int]]:
    groups = (group for snapshot in timeline.snapshots for group in snapshot.children)
    host = host_of(timeline)
    return {(host, pid) for group in groups if name in (None, group.name) for pid in group.pids}


def _tops(timelines: Sequence[Timeline]) -> list[Timeline]:
    """The processes whose trees make up the job. One rank may have started the others."""
    below = set().union(*map(_descendants, timelines))
    leads = [each for each in timelines if not each.role and not _pids([each]) & below]
    return [each for each in leads or timelines if each.snapshots]


def _unrecorded_children(
    parent: SnapshotSeries, timelines: Sequence[Timeline]
) -> Iterator[SnapshotSeries]:
    """Each group of descendants that has no timeline to speak for it, as if it were one process."""
    groups = [(group, snapshot) for snapshot in parent.snapshots for group in snapshot.children]
    if not groups or not any(parent.timeline is top for top in _tops(timelines)):
        return
    recorded = _pids([each for each in timelines if each.snapshots])
    for name in sorted({group.name for group, _ in groups}):
        if not _descendants(parent.timeline, name) & recorded:
            snapshots = [_as_snapshot(*entry) for entry in groups if entry[0].name == name]
            yield SnapshotSeries(parent.timeline, snapshots, child=name)


def _as_snapshot(group: Children, parents: MemorySnapshot) -> MemorySnapshot:
    return MemorySnapshot(
        parents.at,
        parents.updates,
        group.rss_bytes,
        group.reserved_bytes,
        inherited_bytes=group.inherited_bytes,
    )


def usages_of(
    timelines: Sequence[Timeline], sources: Sequence[GrowthSource]
) -> Iterator[MemoryUsage]:
    """The whole job, and then each kind of process in it, if there are several."""
    lead, tops = timelines[0], _tops(timelines)
    if not tops:
        return
    in_memory = [source for source in sources if source.pool == "memory"]
    yield MemoryUsage(_sum(tops, lead, with_children=True), _rate(in_memory))
    kinds = grouped((each for each in timelines if each.snapshots), lambda each: each.role)
    top = SnapshotSeries(tops[0], own_snapshots(tops[0], lead))
    children = list(_unrecorded_children(top, timelines))
    for like in kinds if len(kinds) + len(children) > 1 else ():
        own = [s for s in in_memory if not s.child and any(s.timeline is each for each in like)]
        yield MemoryUsage(_sum(like, lead, with_children=False), _rate(own), like)
    for group in children:
        points = [(snapshot.at, _private(snapshot)) for snapshot in group.snapshots]
        own = [source for source in in_memory if source.child == group.child]
        yield MemoryUsage(points, _rate(own), tops[:1], group.child)
    if points := top.curve("cuda_bytes").points:
        own = [s for s in sources if s.pool == "cuda" and s.timeline is tops[0]]
        yield MemoryUsage(points, _rate(own), pool="cuda")


def _private(snapshot: MemorySnapshot | Children) -> float:
    return snapshot.rss_bytes - (snapshot.inherited_bytes or 0)


def _sum(timelines: Sequence[Timeline], lead: Timeline, *, with_children: bool) -> Points:
    """Add up the memory of processes. Pages that workers inherited count in the parent alone."""
    curves = []
    for timeline in timelines:
        snapshots = own_snapshots(timeline, lead)
        shift = timeline.started - lead.started if timeline.started and lead.started else 0
        times = [each.at + (0 if timeline.role else shift) for each in snapshots]
        totals = [
            _private(each) + (sum(map(_private, each.children)) if with_children else 0)
            for each in snapshots
        ]
        curves.append(Curve(times, totals))
    common = curves[0].times
    aligned = [np.interp(common, curve.times, curve.values) for curve in curves]
    return Curve(common, np.sum(aligned, axis=0)).points
