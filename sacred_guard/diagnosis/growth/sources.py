"""Accounts for one process's growth: which holders have it, and what the rest of it is."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from statistics import median

import numpy as np

from ...model import Holder, Reading, Timeline
from ...model.memory import OBJECTS, RESOURCE
from ..policy import BLAMED_SHARE, LEAST_SAMPLES
from . import policy
from .conclusions import Container, Kind, Pool, Source
from .curves import Curve, Rise

#: A length is exact, so three readings of it show a trend if the process's memory agrees.
_FEWEST_POINTS = 3
#: A holder that was last seen before this share of the run is no longer there, or stands still.
_RECENT_SHARE = 0.7
#: New memory adds to the reserved bytes at least as much as to the resident ones.
_LEAST_RESERVED_SHARE = 0.8
#: Growth with less than one Python block for so many bytes is not made of Python objects.
_NATIVE_BYTES_A_BLOCK = 2_000
#: Reading an object copies the page that its reference count is on, and no more.
_PAGE_BYTES = 4_096


class Account:
    """The readings of one process within one trial, or one reading from each of its trials."""

    def __init__(
        self,
        timeline: Timeline,
        readings: Sequence[Reading],
        *,
        child: str = "",
        across_trials: bool = False,
    ) -> None:
        self._timeline, self._readings = timeline, readings
        self._child, self._across_trials = child, across_trials
        # A worker that is forked anew from a parent that has grown has not grown itself.
        at_fork = np.maximum.accumulate([r.inherited_bytes or 0 for r in readings])
        self.memory = Curve([r.at for r in readings], [r.rss_bytes for r in readings] - at_fork)
        self._rises = {
            "memory": self.memory.rise(policy.NOISE_BYTES),
            "cuda": self._curve(_cuda).rise(policy.NOISE_BYTES),
        }
        self.containers = list(self._containers())
        self.sources = [
            *self._bytes("memory"),
            *self._bytes("cuda"),
            *self._counts(),
            *self._copies(),
        ]

    def _curve(self, read: Callable[[Reading], float | None]) -> Curve:
        points = [(r.at, value) for r in self._readings if (value := read(r)) is not None]
        return Curve([at for at, _ in points], [value for _, value in points])

    def _seconds_an_update(self, rise: Rise) -> float:
        counts = self._curve(lambda r: r.trial if self._across_trials else r.updates)
        rate = counts.rate_since(rise.measured_from) or counts.rate_since(rise.onset)
        return 1 / rate if rate > 0 else 0

    def _containers(self) -> Iterator[Container]:
        seen: dict[tuple[str, str, str], list[tuple[float, Holder]]] = {}
        for reading in self._readings:
            for holder in reading.holders:
                # Version 1 gave several containers one name.
                place = holder.chain if holder.type not in (OBJECTS, RESOURCE) else ""
                at = reading.at - reading.holders_age * (holder.type != RESOURCE)
                seen.setdefault((holder.name, place, holder.unit), []).append((at, holder))
        for points in seen.values():
            times, holders = zip(*points)
            weight = median(holder.item_bytes for holder in holders[-5:])
            holder = dataclasses.replace(holders[-1], item_bytes=weight)
            curve = Curve(times, [each.length for each in holders])
            rise = self._rise_of(holder, curve)
            pace = self._seconds_an_update(rise) if rise else 0
            yield Container(holder, self._timeline, curve, rise, pace, self._across_trials)

    def _rise_of(self, holder: Holder, curve: Curve) -> Rise | None:
        first, last = self._readings[0].at, self._readings[-1].at
        rise = curve.rise(policy.NOISE_COUNT if holder.type == RESOURCE else 0, _FEWEST_POINTS)
        if rise is None or rise.end < first + _RECENT_SHARE * (last - first):
            return None
        process = self._rises[_pool(holder)] if holder.type != RESOURCE else None
        if len(curve) < LEAST_SAMPLES and not (process or self._across_trials):
            return None
        if rise.onset > curve.times[0]:
            return rise
        # It was growing before it was found: since it was empty, or since the process began to.
        emptied = rise.onset - curve.values[0] / rise.rate
        return rise._replace(
            onset=max(first, emptied, min(rise.onset, process.onset if process else first))
        )

    def _source(
        self, kind: Kind, pool: Pool, rise: Rise, gained: float, container: Container | None = None
    ) -> Source:
        pace = self._seconds_an_update(rise)
        room = 0 if kind == "preallocated" else _room(container if pool != "count" else None, rise)
        return Source(
            kind,
            pool,
            self._timeline,
            rise,
            gained,
            pace,
            container,
            room,
            self._child,
            self._across_trials,
        )

    def _bytes(self, pool: Pool) -> Iterator[Source]:
        """The weights of items are estimates, so the process's own growth sets the total."""
        curve, whole = self.memory if pool == "memory" else self._curve(_cuda), self._rises[pool]
        claims = {
            each: each.rise.at_rate(each.rise.rate * each.holder.item_bytes)
            for each in self.containers
            if each.rise and each.holder.item_bytes and _pool(each.holder) == pool
        }
        claimed = sum(claim.rate for claim in claims.values())
        onset = min((claim.onset for claim in claims.values()), default=0)
        heaviest = max(claims, key=lambda each: claims[each].rate, default=None)
        total = min(claimed, curve.rate_since(onset))
        if whole and claimed >= BLAMED_SHARE * whole.low:
            total = min(max(claimed, whole.low), max(total, whole.rate))
        elif whole:
            rest = whole.at_rate(whole.rate - claimed)
            kind, container = self._nature_of(rest, pool, claims, heaviest)
            total = claimed
            if container and kind == "holder":
                own = claims[container]
                claims[container] = own.at_rate(own.rate + rest.rate)
                total = claimed = whole.rate
            else:
                gained = curve.gain_since(rest.onset) * rest.rate / whole.rate
                yield self._source(kind, pool, rest, gained, container)
        for container, claim in claims.items() if total else ():
            rise = claim.at_rate(claim.rate * total / claimed)
            share = rise.rate / max(total, whole.rate if whole else 0)
            estimate = _gain(container) * rise.rate / (container.rise or rise).rate
            gained = min(estimate, share * curve.gain_since(rise.onset))
            yield self._source("holder", pool, rise, gained, container)

    def _nature_of(
        self, rest: Rise, pool: Pool, claims: dict[Container, Rise], heaviest: Container | None
    ) -> tuple[Kind, Container | None]:
        """What the growth is that the holders do not weigh enough to explain."""

        def share_in(read: Callable[[Reading], float | None]) -> float | None:
            curve = self._curve(read)
            return curve.rate_since(rest.measured_from) / rest.rate if len(curve) > 1 else None

        if pool == "memory":
            reserved = share_in(lambda reading: reading.reserved_bytes)
            if reserved is not None and reserved < _LEAST_RESERVED_SHARE:
                return "preallocated", None
            if (share_in(lambda reading: reading.allocator_free_bytes) or 0) >= BLAMED_SHARE:
                return "allocator", heaviest
        # A few new items in some cache are no evidence that each of them is enormous.
        many = [c for c in claims if _gain(c) >= policy.NOISE_COUNT or self._across_trials]
        if opaque := [each for each in many if "opaque" in each.holder.traits]:
            return "holder", max(opaque, key=lambda each: claims[each].rate)
        held = {each.holder.type.rpartition(" of ")[2] for each in claims}
        counted = [
            each
            for each in self.containers
            if each.rise and each.holder.type == OBJECTS and each.holder.name not in held
        ]
        if counted:  # Each object of a class brings dicts and lists with it, which say less.
            return "objects", max(
                counted, key=lambda each: (not each.holder.name.islower(), _gain(each))
            )
        blocks = self._curve(lambda reading: reading.python_blocks)
        if len(blocks) < 2 or pool == "cuda":
            return "unseen", None
        return (
            "native" if blocks.usual_rate() * _NATIVE_BYTES_A_BLOCK < rest.rate else "python",
            None,
        )

    def _counts(self) -> Iterator[Source]:
        # A tensor that came from a worker lies in shared memory, and keeps a descriptor open.
        sharing = [each for each in self.containers if each.rise and "shared" in each.holder.traits]
        for each in self.containers:
            if each.rise and each.holder.type == RESOURCE:
                source = self._source("holder", "count", each.rise, _gain(each), each)
                if sharing and each.holder.unit == "descriptors":
                    keeper = max(sharing, key=_gain)
                    room = _room(keeper, each.rise)
                    source = dataclasses.replace(source, kept_by=keeper, room=room)
                yield source

    def _copies(self) -> Iterator[Source]:
        """Copying leaves a worker's resident memory as it was, and lowers the shared part of it."""
        shared = self._curve(lambda reading: reading.inherited_bytes)
        if len(shared) < 2 or self._across_trials:
            return
        copied = shared.deepest_drop
        read = [each for each in self.containers if "inherited" in each.holder.traits]
        # A collection in the worker copies pages too, so the data must be able to account for them.
        container = max(read, key=lambda c: (bool(c.holder.used_at), _exposed(c)), default=None)
        if container and _exposed(container) >= BLAMED_SHARE * copied:
            rate, (first, last) = (
                copied / (shared.times[-1] - shared.times[0]),
                shared.times[[0, -1]],
            )
            rise, copied = (
                Rise(rate, rate, rate, first, last, first),
                min(copied, _exposed(container)),
            )
            room = _exposed(container) - copied
        elif rising := Curve(shared.times, -shared.values).rise(policy.NOISE_BYTES):
            rise, container, room = rising, None, shared.values[-1]
        else:
            return
        if copied:
            source = self._source("copies", "memory", rise, copied, container)
            yield dataclasses.replace(source, room=room)


def _cuda(reading: Reading) -> float | None:
    return reading.cuda_bytes


def _pool(holder: Holder) -> Pool:
    return "cuda" if "cuda" in holder.traits else "memory"


def _room(container: Container | None, rise: Rise) -> float:
    """How much further something that grows with a container can rise before that is full."""
    if not (container and container.rise and container.is_bounded):
        return math.inf
    items_left = max(0, (container.holder.limit or 0) - container.holder.length)
    return items_left * rise.rate / container.rise.rate


def _gain(container: Container) -> float:
    """Since its onset, which may be before it was first seen."""
    rise, curve = container.rise, container.curve
    if rise is None:
        return 0
    unseen = min(curve.values[0], max(0, curve.times[0] - rise.onset) * rise.rate)
    return float(curve.gain_since(rise.onset) + unseen * (container.holder.type != RESOURCE))


def _exposed(container: Container) -> float:
    return container.holder.length * min(container.holder.item_bytes, _PAGE_BYTES)
