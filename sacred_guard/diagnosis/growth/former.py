"""Findings about what grows, and notes about growth that has an end."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from ...model import Cause, Finding, Holder, Note, Reading
from ...units import duration, number, size
from ..thresholds import LIMITS

UNKNOWN_HOLDER = "unknown"
_LEAST_POINTS = 4
_JUMPS = 3
_FEW_POINTS = 10


@dataclass(frozen=True)
class Curve:
    """One quantity over the readings that saw it."""

    readings: Sequence[Reading]
    values: Sequence[float]

    @property
    def gain(self) -> float:
        return self.values[-1] - self.values[0]

    @property
    def a_second(self) -> float:
        return self.gain / max(self.readings[-1].at - self.readings[0].at, 1e-9)

    @property
    def an_update(self) -> float:
        return self.gain / max(self.readings[-1].updates - self.readings[0].updates, 1)

    @property
    def to_peak(self) -> Curve:
        """A program may free everything just before it ends."""
        count = self.values.index(max(self.values)) + 1
        return Curve(self.readings[:count], self.values[:count])

    @property
    def deepest_drop(self) -> float:
        peaks = itertools.accumulate(self.values, max)
        return max(peak - value for peak, value in zip(peaks, self.values))

    @property
    def empties(self) -> bool:
        return self.deepest_drop > 0.5 * (max(self.values) - min(self.values))

    @property
    def gradual_gain(self) -> float:
        """Less the allocator's ups and downs, and with the largest jumps cut to a usual step.

        Those may be a new phase, such as learning, or readings that caught its temporaries.
        """
        steps = sorted(later - first for first, later in zip(self.values, self.values[1:]))
        return sum(steps[:-_JUMPS]) + _JUMPS * median(steps) - self.deepest_drop

    def gains_by_part(self, parts: int) -> list[float]:
        """Of the floor, so that a temporary peak adds nothing."""
        floor = list(itertools.accumulate(reversed(self.values), min))[::-1]
        times = [reading.at for reading in self.readings]
        marks = []
        for part in range(parts + 1):
            at = times[0] + (times[-1] - times[0]) * part / parts
            after = min(max(bisect.bisect_left(times, at), 1), len(times) - 1)
            way = (at - times[after - 1]) / max(times[after] - times[after - 1], 1e-9)
            marks.append(floor[after - 1] + way * (floor[after] - floor[after - 1]))
        return [later - first for first, later in zip(marks, marks[1:])]

    @property
    def keeps_rising(self) -> bool:
        """In most of the run, and still at its end. A run that slows also grows more slowly."""
        if len(self.values) < _LEAST_POINTS or self.gain <= 0 or self.empties:
            return False
        gains = self.gains_by_part(5)
        return gains[-1] > 0.05 * self.gain and sum(g > 0.05 * self.gain for g in gains) >= 3


@dataclass(frozen=True)
class Grower:
    holder: Holder  # As last seen.
    curve: Curve
    item_bytes: float
    is_current: bool

    @property
    def bytes(self) -> float:
        return self.curve.gain * self.item_bytes

    @property
    def is_bounded(self) -> bool:
        # Sacred's queue of metrics is emptied at each beat, though a short run may see none.
        return self.holder.limit is not None or "._logged_metrics" in self.holder.chain

    @property
    def is_unbounded(self) -> bool:
        return self.is_current and not self.is_bounded and self.curve.keeps_rising

    @property
    def was_glimpsed(self) -> bool:
        """It rose at each of the few readings that saw it, the last of them late in the run."""
        values = self.curve.values
        rose = all(first < later for first, later in zip(values, values[1:]))
        return len(values) < _LEAST_POINTS and rose and self.is_current and not self.is_bounded

    @property
    def has_an_end(self) -> bool:
        """Too few readings show neither that growth goes on nor that it stops."""
        was_seen_enough = len(self.curve.values) >= _LEAST_POINTS
        return self.is_bounded or self.curve.empties or (was_seen_enough and not self.is_unbounded)

    @property
    def title(self) -> str:
        holder = self.holder
        if holder.type == "type":
            return f"{holder.name} objects" + (f" held by {holder.chain}" if holder.chain else "")
        return (
            holder.name
            if holder.type in ("resource", "child")
            else f"{holder.name} ({holder.type})"
        )

    def rate(self, bytes_an_update: float) -> str:
        amount, unit = number(self.curve.an_update), self.holder.unit
        count = f"+{amount} {unit.removesuffix('s') if amount == '1' else unit}"
        if self.holder.unit == "bytes":
            return f"+{size(bytes_an_update)} an update"
        return (
            f"{count} and {size(bytes_an_update)} an update"
            if bytes_an_update
            else f"{count} an update"
        )


def growers(readings: Sequence[Reading]) -> list[Grower]:
    """Everything that was followed, the heaviest first."""
    seen: dict[tuple[str, str], list[tuple[Reading, Holder]]] = {}
    for reading in readings:
        for holder in reading.holders:
            place = holder.chain if holder.type not in ("resource", "type") else ""
            seen.setdefault((place or holder.name, holder.unit), []).append((reading, holder))
    found = [
        Grower(
            holder=points[-1][1],
            curve=Curve([reading for reading, _ in points], [h.length for _, h in points]),
            item_bytes=median(holder.item_bytes for _, holder in points),
            is_current=points[-1][0].at >= 0.6 * readings[-1].at
            and points[-1][0].at - points[0][0].at >= 0.2 * readings[-1].at,
        )
        for points in seen.values()
        if len(points) > 1
    ]
    return sorted(found, key=lambda grower: (-grower.bytes, -grower.curve.gain))


def growth_findings(readings: Sequence[Reading]) -> Iterator[Finding | Note]:
    if len(readings) < _LEAST_POINTS:
        return
    everything = growers(readings)
    settled = [reading for reading in readings if reading.at >= 0.15 * readings[-1].at]
    if len(settled) < _LEAST_POINTS:
        settled = list(readings)
    memory = Curve(settled, _without_spikes([reading.rss_bytes for reading in settled]))
    reserved = Curve(settled, _without_spikes([reading.reserved_bytes for reading in settled]))
    cuda = Curve(settled, [reading.cuda_bytes or 0 for reading in settled])
    rising = memory.keeps_rising or cuda.keeps_rising
    # Memory is read far more often, and shows whether growth that was only glimpsed goes on.
    unbounded = [g for g in everything if g.is_unbounded or (rising and g.was_glimpsed)]

    resources = [
        g
        for g in unbounded
        if g.holder.type == "resource" and g.curve.gain >= LIMITS.leaked_resources
    ]
    yield from (_resource_finding(grower) for grower in resources)
    # An estimate of bytes needs the process itself to bear it out.
    room = max(memory.to_peak.a_second, reserved.to_peak.a_second / 2) + cuda.to_peak.a_second
    leaks = [
        g
        for g in unbounded
        if _matters(g.curve, g.item_bytes)
        and (g.holder.type == "child" or room > 0.15 * g.curve.a_second * g.item_bytes)
        and (g.holder.type != "child" or g.bytes > 2 * LIMITS.unowned_leak_bytes)
    ]
    for grower in leaks[:3]:
        yield _leak_finding(grower, grower.item_bytes, memory, cuda)

    explained = sum(
        max(0.0, g.curve.a_second) * g.item_bytes for g in everything if g.holder.type != "child"
    )
    bounded = [
        g
        for g in everything
        if g.has_an_end
        and g.item_bytes * (max(g.curve.values) - min(g.curve.values)) > LIMITS.leak_bytes / 4
    ]
    yield from map(_bounded_note, bounded[:2])
    if not leaks and not resources:
        for curve, name in ((memory, "memory"), (cuda, "CUDA memory")):
            if curve.gain < LIMITS.unowned_leak_bytes or explained > 0.4 * curve.a_second:
                continue
            if curve is memory and reserved.gain < 0.3 * memory.gain:
                yield Note(
                    "bounded_growth",
                    f"Memory rose by {size(memory.gain)} inside space that was already allocated, "
                    "as when a preallocated replay buffer fills. That stops once it is full.",
                )
            elif (
                curve.keeps_rising
                and _is_gradual(curve)
                and _matters(curve, 1)
                and not any(
                    g.is_bounded and g.curve.keeps_rising and " of " in g.holder.type
                    for g in everything
                )
            ):
                yield _unowned_finding(name, curve, unbounded, memory, cuda)
    small = [
        g for g in unbounded if g not in leaks and g.holder.unit == "items" and g.curve.gain >= 20
    ]
    if small:
        listed = "; ".join(
            f"{g.title}, {g.rate(g.curve.an_update * g.item_bytes)}" for g in small[:3]
        )
        yield Note("small_growth", f"Growing, but too slowly to matter yet: {listed}.")


def _without_spikes(values: Sequence[float]) -> list[float]:
    """One reading can catch a large temporary copy, which would look like filling and emptying."""
    inner = [
        max(before, after) if value - max(before, after) > LIMITS.unowned_leak_bytes else value
        for before, value, after in zip(values, values[1:], values[2:])
    ]
    return [values[0], *inner, values[-1]]


def _is_gradual(curve: Curve) -> bool:
    """In a few readings, the allocator's ups and downs can all be ups by chance."""
    factor = 4 if len(curve.values) < _FEW_POINTS else 0.75
    return curve.gradual_gain >= factor * LIMITS.unowned_leak_bytes


def _matters(curve: Curve, item_bytes: float) -> bool:
    return curve.gain * item_bytes >= LIMITS.large_leak_bytes or (
        curve.gain * item_bytes >= LIMITS.leak_bytes
        and curve.a_second * item_bytes >= LIMITS.leak_bytes_a_second
        and curve.an_update * item_bytes >= LIMITS.leak_bytes_an_update
    )


def _bounded_note(grower: Grower) -> Note:
    if grower.holder.limit is not None:
        state = (
            f"holds {number(grower.holder.length)} of at most {number(grower.holder.limit)} items"
        )
    elif grower.is_bounded or grower.curve.empties:
        state = "fills and empties"
    else:
        state = f"grew by {size(grower.bytes)}, but does not keep growing"
    return Note("bounded_growth", f"{grower.title} {state}.")


def _outlook(memory: Curve, cuda: Curve, a_second: float) -> tuple[str, dict[str, Any]]:
    last = memory.readings[-1]
    on_gpu = cuda.a_second > a_second / 2
    free = last.cuda_free_bytes if on_gpu else last.free_bytes
    evidence: dict[str, Any] = {"bytes_per_second": round(a_second)}
    if free is None or a_second <= 0:
        return "", evidence
    evidence["seconds_left"] = left = round(free / a_second)
    kind = "CUDA memory" if on_gpu else "memory"
    return f" At this rate the {size(free)} of free {kind} runs out in {duration(left)}.", evidence


def _leak_finding(grower: Grower, item_bytes: float, memory: Curve, cuda: Curve) -> Finding:
    holder, curve = grower.holder, grower.curve
    outlook, evidence = _outlook(memory, cuda, curve.a_second * item_bytes)
    owner = "A logger" if holder.logger else "Your code"
    through = f", through {holder.chain}" if holder.chain else ""
    if holder.logger:
        flags = "with --cap-info" if ".info" in holder.chain else "without --watch-only"
        advice = f"Let the guard cap it: run {flags}."
    elif "Tensor" in holder.type:
        advice = "Keep tensor.item() or tensor.detach(): a tensor holds on to its whole graph."
    else:
        advice = "Clear it, give it a bound, or keep it on disk in a sacred_guard.History."
    evidence |= {
        "per_update": round(curve.an_update, 3),
        "unit": holder.unit,
        "bytes_per_update": round(curve.an_update * item_bytes),
        "chain": holder.chain,
        "held_by": "logger" if holder.logger else "user",
    }
    return Finding(
        "growth",
        _cause(holder),
        f"{grower.title}, {grower.rate(curve.an_update * item_bytes)}",
        f"It grew by {size(curve.gain * item_bytes)}. {owner} holds it{through}.{outlook}",
        advice,
        evidence,
        _severity(curve.a_second * item_bytes),
    )


def _unowned_finding(
    name: str, curve: Curve, unbounded: Sequence[Grower], memory: Curve, cuda: Curve
) -> Finding:
    """Memory rises by more than the containers weigh."""
    opaque = [g for g in unbounded if " of " in g.holder.type or g.holder.unit == "graph nodes"]
    counted = [g for g in unbounded if g.holder.type == "type"]
    counted.sort(key=lambda g: (not g.holder.chain, g.holder.name in ("dict", "list")))
    for grower in (*opaque, *counted)[:1]:
        return _leak_finding(grower, curve.a_second / grower.curve.a_second, memory, cuda)
    blocks = Curve(curve.readings, [reading.python_blocks for reading in curve.readings])
    is_native = blocks.gain * 2_000 < curve.gain
    outlook, evidence = _outlook(memory, cuda, curve.a_second)
    if curve is memory:
        name = "native memory that no Python object explains" if is_native else "Python objects"
    return Finding(
        "growth",
        "other" if is_native else "unexplained",
        f"{name}, +{size(curve.an_update)} an update",
        f"It grew by {size(curve.gain)}, and no container within reach holds it.{outlook}",
        "Record a short run with `memray run --native`, which shows what allocates it.",
        evidence | {"bytes_per_update": round(curve.an_update), "held_by": UNKNOWN_HOLDER},
        _severity(curve.a_second),
    )


def _resource_finding(grower: Grower) -> Finding:
    holder = grower.holder
    like = f" ({holder.chain})" if holder.chain else ""
    return Finding(
        "growth",
        _cause(holder),
        f"{holder.name}{like}, +{number(grower.curve.an_update)} an update",
        f"Their number went from {grower.curve.values[0]:.0f} to {holder.length:.0f}.",
        "Create the writer once, and close it."
        if holder.logger
        else "Close or join each one, or reuse it.",
        {"per_update": round(grower.curve.an_update, 3), "count": holder.length},
        # Such a limit is reached long before that of memory. Threads and children hold descriptors.
        0.44 if holder.unit == "descriptors" else 0.45,
    )


def _cause(holder: Holder) -> Cause:
    return "logging" if holder.logger else "other"


def _severity(bytes_a_second: float) -> float:
    """On the scale of time lost: 1 MB a second ranks with a fifth of the time."""
    return 0.4 * bytes_a_second / (bytes_a_second + 1e6)
