"""Accounts for one process's growth: which holders have it, and what the rest of it is."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence

from ...model.conclusions.growth import Container, GrowthSource, SizeRise, SourceKind
from ...model.recorded.memory import OBJECTS, Pool
from .. import policy
from .containers import SnapshotSeries
from .curves import Curve

#: Reading an object copies the page that its reference count is on.
_PAGE_BYTES = 4_096
#: Python keeps smaller objects in arenas of its own, where they pin none of malloc's memory.
_SMALL_OBJECT_BYTES = 512


def sources_in(series: SnapshotSeries, containers: Sequence[Container]) -> Iterator[GrowthSource]:
    """Find what makes one process grow: in bytes, in counts, and in pages that it copies."""
    # A length is exact, so a few snapshots of it will do where the process's memory agrees.
    growing = {
        each: each.rise
        for each in containers
        if each.rise
        if len(each.points) >= policy.MIN_SNAPSHOTS
        or series.rises.get(each.holder.pool)
        or series.across_trials
    }
    for pool in series.used:
        yield from _bytes(series, pool, growing)
    yield from _counts(series, growing)
    if not series.across_trials:
        yield from _copies(series, containers)


def _source(
    series: SnapshotSeries,
    kind: SourceKind,
    pool: Pool,
    rise: SizeRise,
    gained: float,
    container: Container | None,
) -> GrowthSource:
    room = 0 if kind == "preallocated" else _room(container, rise)
    if kind != "holder":  # The process's own curve says more than an estimate from a container.
        room = min(room, series.room_of(series.used[pool], policy.MAX_LEVELLING_BYTES_SHARE))
    return GrowthSource(
        kind=kind,
        pool=pool,
        timeline=series.timeline,
        rise=rise,
        gained=gained,
        seconds_an_update=series.seconds_an_update(rise),
        container=container,
        room=room,
        child=series.child,
        across_trials=series.across_trials,
    )


def _room(container: Container | None, rise: SizeRise) -> float:
    """How much further something that grows with a container can rise before that is full."""
    if not (container and container.rise and container.is_bounded):
        return math.inf
    full = container.levels_off_at or container.holder.limit or 0
    items_left = max(0, full - container.holder.length)
    return items_left * rise.rate / container.rise.rate


def _bytes(
    series: SnapshotSeries, pool: Pool, growing: dict[Container, SizeRise]
) -> Iterator[GrowthSource]:
    """Share a pool's growth among its holders, and give what is left over a source of its own.

    The weights of items are estimates, so the process's own growth sets the total.
    """
    curve, whole = series.used[pool], series.rises[pool]
    claims = {
        each: rise.rate * each.holder.item_bytes
        for each, rise in growing.items()
        if each.holder.item_bytes and each.holder.pool == pool
    }
    if not whole and _unheld_objects(claims, growing):  # They bear out a rise that is near noise.
        whole = curve.rise(policy.MAJORITY * policy.NOISE_BYTES)
    claimed = sum(claims.values())
    allowed = min(claimed, curve.rate_since(min((growing[c].onset for c in claims), default=0)))
    if whole and claimed >= policy.BLAMED_SHARE * whole.low:
        allowed = min(max(claimed, whole.low), max(allowed, whole.rate))
    elif whole:
        rest, allowed = whole.at_rate(whole.rate - claimed), claimed
        kind, container = _nature_of(rest, series, pool, claims, growing)
        if container and kind == "holder":
            claims[container] += rest.rate
            allowed = claimed = whole.rate
        else:
            gained = curve.gain_since(rest.onset) * rest.rate / whole.rate
            yield _source(series, kind, pool, rest, gained, container)
    for container, claim in claims.items() if allowed else ():
        rise = growing[container].at_rate(claim * allowed / claimed)
        estimate = container.gained * rise.rate / growing[container].rate
        share = rise.rate / max(allowed, whole.rate if whole else 0)
        gained = min(estimate, share * curve.gain_since(rise.onset))
        yield _source(series, "holder", pool, rise, gained, container)


def _nature_of(
    rest: SizeRise,
    series: SnapshotSeries,
    pool: Pool,
    claims: dict[Container, float],
    growing: dict[Container, SizeRise],
) -> tuple[SourceKind, Container | None]:
    """What the growth is that the holders do not weigh enough to explain."""
    heaviest_first = sorted(claims, key=claims.__getitem__, reverse=True)
    if pool == "memory":
        reserved, unused = series.curve("reserved_bytes"), series.curve("allocator_free_bytes")
        if len(reserved) and not _is_newly_reserved(rest, reserved):
            return "preallocated", None
        freed = max(map(unused.rate_since, (rest.onset, rest.measured_from)))
        if freed >= policy.BLAMED_SHARE * rest.rate:
            return "allocator", next(filter(_can_pin, heaviest_first), None)
    for each in heaviest_first:
        has_many = each.gained >= policy.MIN_OPAQUE_ITEMS or series.across_trials
        if has_many and "opaque" in each.holder.traits:
            return "holder", each
    if counted := _unheld_objects(claims, growing):
        # Each thread brings locks, queues and frames, which are held by nothing but that thread.
        for each in growing:
            if each.holder.unit == "threads":
                return "objects", each
        # Each object of a class brings dicts and lists with it, whose names say less.
        return "objects", max(counted, key=lambda c: (not c.holder.name.islower(), c.gained))
    blocks = series.curve("python_blocks")
    if len(blocks) < 2 or pool == "cuda":
        return "unseen", None
    return "native" if blocks.usual_rate() * policy.NATIVE_BYTES < rest.rate else "python", None


def _can_pin(container: Container) -> bool:
    """Whether its items lie in malloc's memory, as even the smallest tensor does."""
    return container.holder.item_bytes > _SMALL_OBJECT_BYTES or container.holder.has_tensors


def _unheld_objects(holders: Iterable[Container], growing: Iterable[Container]) -> list[Container]:
    """The growing counts of those classes whose objects are not the items of a holder."""
    held = {each.holder.type.rpartition(" of ")[2] for each in holders}
    return [
        each for each in growing if each.holder.type == OBJECTS and each.holder.name not in held
    ]


def _is_newly_reserved(rest: SizeRise, reserved: Curve) -> bool:
    """Whether growth is in new memory, and not in space that was reserved before.

    New memory counts twice in the reserved bytes, or else once and as steadily as it is used.
    """
    steady = reserved.rise(policy.NOISE_BYTES)
    rate = max(reserved.rate_since(rest.measured_from) / 2, steady.rate if steady else 0)
    return rate >= policy.NEW_SHARE * rest.rate


def _counts(series: SnapshotSeries, growing: dict[Container, SizeRise]) -> Iterator[GrowthSource]:
    # A tensor that came from a worker lies in shared memory, and keeps a descriptor open.
    sharing = [each for each in growing if "shared" in each.holder.traits]
    for each, rise in growing.items():
        if each.holder.pool == "count":
            keepers = sharing if each.holder.unit == "descriptors" else []
            keeper = max(keepers, key=lambda container: container.gained, default=None)
            source = _source(series, "holder", "count", rise, each.gained, each)
            yield dataclasses.replace(source, kept_by=keeper, room=_room(keeper, rise))


def _copies(series: SnapshotSeries, containers: Sequence[Container]) -> Iterator[GrowthSource]:
    """Find the pages that a worker has copied, by the fall in what it shares with its parent."""
    shared = series.curve("inherited_bytes")
    if not (copied := shared.deepest_drop):
        return
    read = [each for each in containers if "inherited" in each.holder.traits]
    data = max(read, key=lambda each: (bool(each.holder.used_at), _exposed(each)), default=None)
    # A collection in the worker copies pages too, so the data must be able to account for them.
    if data and _exposed(data) >= policy.BLAMED_SHARE * copied:
        first, last = shared.times[[0, -1]].tolist()
        copied = min(copied, _exposed(data))
        rate = copied / (last - first)
        even = SizeRise(rate, rate, rate, first, last, first)
        source = _source(series, "copies", "memory", even, copied, data)
        yield dataclasses.replace(source, room=_exposed(data) - copied)
    elif rise := Curve(shared.times, -shared.values).rise(policy.NOISE_BYTES):
        source = _source(series, "copies", "memory", rise, copied, None)
        yield dataclasses.replace(source, room=float(shared.values[-1]))


def _exposed(container: Container) -> float:
    """The bytes that reading all of its items would copy."""
    return container.holder.length * min(container.holder.item_bytes, _PAGE_BYTES)
