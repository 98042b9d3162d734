"""Puts what was concluded about growth into words."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any

from ...model import Finding, Holder, Note, Timeline
from ...model.conclusions.ending import Burst
from ...model.conclusions.growth import (
    Container,
    Growth,
    GrowthFault,
    GrowthSource,
    HarmlessGrowth,
    MemoryUsage,
)
from ...model.recorded.memory import OBJECTS, RESOURCE
from ...model.trends import Track
from ...model.units import about, amount, duration, number, rate, size
from . import advice
from .phrases import MAX_CULPRIT_CHARS, counted, place_name, some_of, time_left

_MAX_LISTED = 3
_MAX_HOLDER_TRACKS = 8
#: Growth that began within this share of the run is said to have been there all along.
_START_SHARE = 0.05

_UNHELD = {
    "allocator": "freed memory that the allocator keeps",
    "copies": "pages copied from the parent (copy-on-write)",
    "preallocated": "a preallocated buffer",
    "native": "native memory that no Python object explains",
    "python": "Python objects",
    "unseen": "memory",
}


def finding(fault: GrowthFault, steps_an_update: float = 1) -> Finding:
    source = fault.source
    named = source.kept_by or source.container
    what = f"{_subject(source)}{_where(fault)}, {_pace(fault, steps_an_update)}"
    summary = " ".join(filter(None, (_what_happened(fault), _who_holds(fault), _outlook(fault))))
    return Finding(
        "growth",
        fault.cause,
        what[:MAX_CULPRIT_CHARS],
        summary,
        advice.for_source(source),
        _evidence(fault),
        fault.severity,
        named.location if named else None,
        identity=source.identity,
    )


def describe(container: Container, steps_an_update: float) -> str:
    """Name a container with its growth: "Net._forward_hooks (OrderedDict), +12 items a step"."""
    rates = {container.holder.unit: container.per_second}
    return f"{_title(container.holder)}, {_gains(rates, container, steps_an_update)}"


def notes(growth: Growth) -> list[Note]:
    notable = [like for like in growth.harmless if like.is_notable]
    bounded = [_bounded(like) for like in notable if like.source.is_bounded]
    bounded += dict.fromkeys(map(_settled, growth.settled))
    slow = [
        f"{_subject(like.source)}, {rate(like.rate, _unit(like.source))}"
        for like in notable
        if not like.source.is_bounded
    ]
    found = [Note("bounded_growth", text) for text in bounded[:_MAX_LISTED]]
    if slow:
        listed = "; ".join(slow[:_MAX_LISTED])
        found.append(
            Note("small_growth", f"Growing, but by too little so far to act on: {listed}.")
        )
    return found


def ruled_out(growth: Growth, seconds: float) -> str:
    """What a healthy verdict can say of memory over the run, or nothing if it was not measured."""
    if growth.ruled_out is None:
        return ""
    if any(like.source.is_bounded and like.is_notable for like in growth.harmless):
        return "Memory grows, but towards a bound."
    return f"Under {size(_rounded_up(growth.ruled_out * seconds))} of memory leaked, if any."


def tracks(growth: Growth, burst: Burst | None = None) -> tuple[Track, ...]:
    usages = [_usage_track(usage, growth) for usage in growth.usages]
    for place, usage in enumerate(growth.usages):
        if burst and usage.pool == burst.pool and not usage.timelines:
            seconds = burst.last.at - burst.before.at
            usages[place] = dataclasses.replace(usages[place], blamed=True, burst_s=seconds)
    return (*usages, *_holder_tracks(growth))


def _title(holder: Holder) -> str:
    if holder.type == OBJECTS:
        return f"{holder.name} objects"
    if holder.type == RESOURCE:
        title = f"{holder.name} ({holder.chain})" if holder.chain else holder.name
        if holder.unit == "threads" and (start := holder.added_at):
            return f"{title} started in {place_name(start)}"
        return title
    kind = "autograd graph" if holder.unit == "graph nodes" else holder.type
    others = f" and {holder.containers - 1} like it" if holder.containers > 1 else ""
    return f"{holder.name} ({kind}){others}"


def _subject(source: GrowthSource) -> str:
    title = _title(source.container.holder) if source.container else ""
    if source.kept_by:
        return f"descriptors of the shared tensors in {_title(source.kept_by.holder)}"
    if source.kind in ("holder", "objects"):
        return title
    if source.kind == "copies" and title:
        return f"copy-on-write of {title}"
    if source.kind == "unseen" and source.pool == "cuda":
        return "CUDA memory" if source.timeline.process else "the memory in use on the whole GPU"
    if source.kind == "unseen" and not source.child:
        return "the machine's memory" if source.timeline.machine_wide else "the process's memory"
    pinned = f", pinned by {title}" if title else ""
    return _UNHELD[source.kind] + (f" of child process {source.child}" if source.child else pinned)


def _kind_of_process(timeline: Timeline) -> str:
    return timeline.role or ("" if timeline.rank is None else "rank")


def _where(fault: GrowthFault) -> str:
    timeline = fault.source.timeline
    kind = _kind_of_process(timeline)
    if not kind:
        return ""
    if len(fault.sources) == 1 and kind == "rank":
        return f", in rank {timeline.rank}"
    return f", in {some_of(len(fault.sources), fault.like_processes, kind)}"


def _unit(source: GrowthSource) -> str:
    return source.container.holder.unit if source.container and source.pool == "count" else "bytes"


def _gains(rates: Mapping[str, float], of: Container | GrowthSource, steps_an_update: float) -> str:
    """Word the rates of some units, over as many steps as it takes to gain one of the first."""
    seconds, period = of.seconds_an_update / steps_an_update, "step"
    if not seconds:
        seconds, period = 60, "minute"
    elif of.across_trials:
        seconds, period = of.seconds_an_update, "trial"
    first, count = next(iter(rates.values())) * seconds, 1.0
    if 0 < about(first) < 1:
        count = about(float(f"{1 / first:.2g}"))
        count = count if count > 1 and count.is_integer() else 10
    gains = " and ".join(amount(each * seconds * count, unit) for unit, each in rates.items())
    return f"+{gains} {f'a {period}' if count == 1 else f'every {count:,.0f} {period}s'}"


def _pace(fault: GrowthFault, steps_an_update: float) -> str:
    """The mean growth of one process, such as "+1 item and 103 kB a step in each"."""
    source, count = fault.source, len(fault.sources)
    container, rates = source.container, {_unit(source): fault.rate / count}
    is_counted = source.kind in ("holder", "objects") and source.pool != "count"
    if is_counted and container and container.rise and container.holder.unit != "bytes":
        items = sum(each.container.per_second for each in fault.sources if each.container)
        rates = {container.holder.unit: items / count, **rates}
    return _gains(rates, source, steps_an_update) + " in each" * (count > 1)


def _onset_s(fault: GrowthFault) -> float:
    """Seconds from the first update. Growth that the first snapshot shows began at the start."""
    timeline, onset = fault.source.timeline, min(source.rise.onset for source in fault.sources)
    was_there = onset <= timeline.snapshots[0].at and not timeline.observed
    return 0 if was_there else max(0.0, onset - timeline.origin)


def _what_happened(fault: GrowthFault) -> str:
    source, onset = fault.source, _onset_s(fault)
    gained, speed = amount(fault.gained, _unit(source)), rate(fault.rate, _unit(source))
    if source.kind == "copies":
        return f"Together, the workers have copied {gained} that they shared with their parent."
    if source.across_trials:
        return f"Each trial leaves some behind: {gained} so far, which is {speed}."
    is_later = onset >= _START_SHARE * source.rise.end
    since = f"since {duration(onset)} into the run" if is_later else "so far"
    opening = "It"
    if (count := len(fault.sources)) > 1:
        opening = f"Summed over {counted(count, _kind_of_process(source.timeline) or 'job')}, it"
    return f"{opening} has grown by {gained} {since}, and now grows by {speed}."


def _who_holds(fault: GrowthFault) -> str:
    source = fault.source
    holder = source.container.holder if source.container else None
    if source.kind == "allocator":
        return "The program has freed this memory, but small objects between its blocks keep it."
    if source.kind == "unseen" and source.timeline.process is None:
        return "It was seen from outside, so it may also be a buffer that is still filling."
    if (holder and holder.pool == "count") or source.kind == "copies" or source.child:
        return ""
    if holder is None or source.kind == "objects":
        return "No list, dict or other container was found that holds it."
    text = f"{'A logger' if holder.logger else 'Your code'} holds it, through {holder.chain}."
    if holder.bulk and "graph" not in holder.traits:
        text += f" Most of each item is `{holder.bulk}`."
    if holder.limit is not None:
        text += f" Its bound of {number(holder.limit)} items takes another {size(source.room)}."
    if fault.allocator_rate:
        text += f" The allocator loses another {rate(fault.allocator_rate, 'bytes')} around it."
    return text


def _outlook(fault: GrowthFault) -> str:
    forecast, source = fault.forecast, fault.source
    if forecast is None or fault.left is None:
        return ""
    supply = {
        "memory": f"The {size(fault.left)} of free memory runs out",
        "cuda": f"The {size(fault.left)} of free CUDA memory runs out",
        "count": f"The {amount(fault.left, _unit(source))} that are left run out",
    }[source.pool]
    return f"{supply} {time_left(forecast)}."


def _evidence(fault: GrowthFault) -> dict[str, Any]:
    source, container = fault.source, fault.source.container
    evidence: dict[str, Any] = {"onset_s": round(_onset_s(fault), 1), "kind": source.kind}
    if forecast := fault.forecast:
        latest = round(forecast.latest_s) if math.isfinite(forecast.latest_s) else None
        evidence["full_in_s"] = evidence["seconds_left"] = round(forecast.full_in_s)
        evidence["full_in_range_s"] = [round(forecast.soonest_s), latest]
    if container:
        holder, per_update = container.holder, container.per_second * container.seconds_an_update
        evidence |= {"per_update": round(per_update, 3), "unit": holder.unit}
        evidence |= {"count": holder.length} if source.pool == "count" else {"chain": holder.chain}
    if source.pool != "count":
        is_held = container is not None and source.kind in ("holder", "copies")
        owner = "logger" if fault.cause == "logging" else "user" if is_held else "unknown"
        evidence |= {
            "bytes_per_second": round(fault.rate),
            "bytes_per_update": round(source.rise.rate * source.seconds_an_update),
            "bytes_gained": round(fault.gained),
            "held_by": "allocator" if source.kind == "allocator" else owner,
        }
    if where := _where(fault):
        evidence |= {"process": where.removeprefix(", in "), "processes": len(fault.sources)}
    return evidence


def _bounded(like: HarmlessGrowth) -> str:
    source, container, gained = like.source, like.source.container, size(like.gained)
    holder = container.holder if container else None
    if source.kind == "preallocated":
        return (
            f"Memory rose by {gained} inside space that was already allocated, as when a "
            "preallocated replay buffer fills. That stops once it is full."
        )
    if source.kind == "copies":
        return f"Together, forked workers have copied {gained} that they shared with their parent."
    if not (holder and container and container.is_bounded) or container.levels_off_at:
        left = amount(sum(each.room for each in like.sources), _unit(source))
        return f"The growth of {_subject(source)} is levelling off, with up to {left} to go."
    if holder.limit is None:
        return f"{_subject(source)} fills and empties."
    return (
        f"{_subject(source)} holds {number(holder.length)} of at most {number(holder.limit)} "
        f"items, and needs another {size(sum(each.room for each in like.sources))} to fill."
    )


def _settled(container: Container) -> str:
    holder = container.holder
    if container.empties:
        return f"{_title(holder)} fills and empties."
    gained = size(container.gained * holder.item_bytes)
    return f"{_title(holder)} grew by {gained}, and has stopped growing."


def _rounded_up(count: float) -> float:
    """Round bytes up to one significant digit, and to over a megabyte."""
    count = max(count, 1e6)
    step = 10 ** math.floor(math.log10(count))
    return float((math.floor(count / step) + 1) * step)


def _usage_track(usage: MemoryUsage, growth: Growth) -> Track:
    sources = [s for fault in growth.faults for s in fault.sources if s.pool == usage.pool]
    if not usage.timelines:
        title = "CUDA memory" if usage.pool == "cuda" else "Memory of the job"
        points, blamed = usage.points, bool(sources)
        is_a_sum = usage.pool == "memory" and any(each.timelines for each in growth.usages)
        scope = "summed over all processes" if is_a_sum else ""
        return Track("job", title, "bytes", points, usage.rate, usage.forecast, blamed, scope=scope)
    kind = _kind_of_process(usage.timelines[0])
    title = usage.child or (counted(len(usage.timelines), kind) if kind else "main process")
    blamed = any(
        source.child == usage.child and source.timeline is timeline
        for source in sources
        for timeline in usage.timelines
    )
    scope = f"summed over the {len(usage.timelines)}" if len(usage.timelines) > 1 else ""
    scope = "summed over all of that name" if usage.child else scope
    return Track("processes", title, "bytes", usage.points, usage.rate, blamed=blamed, scope=scope)


def _holder_tracks(growth: Growth) -> Iterator[Track]:
    """A track for each name, from the process where it matters most."""
    blamed = [*(fault.source.container for fault in growth.faults), *growth.slowing]
    others = [*(like.source.container for like in growth.harmless), *growth.settled]
    shown: dict[str, Container] = {}
    for container in filter(None, (*blamed, *others)):
        shown.setdefault(container.holder.name, container)
    for each in list(shown.values())[:_MAX_HOLDER_TRACKS]:
        holder, is_blamed = each.holder, each in blamed
        facts = _title(holder), holder.unit, each.points, each.per_second
        scope = f"in one {kind}" if (kind := _kind_of_process(each.timeline)) else ""
        yield Track("holder", *facts, blamed=is_blamed, detail=holder.chain, scope=scope)
