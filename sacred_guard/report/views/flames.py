"""The geometry of flame graphs: a box for each call, as wide as its time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ...model.changes import Breakdown
from ...model.recorded.places import Site
from ...model.results import Pace
from . import costs
from .costs import Cost

#: Narrower boxes could be neither read nor pointed at.
_NARROWEST = 0.006
_MAX_CALLERS = 8


class FlameCall(NamedTuple):
    label: str
    place: str


_ELSEWHERE = FlameCall("not in your lines", "such as waiting for a core or for another thread")


@dataclass
class _Node:
    cost: Cost = field(default_factory=Cost)
    calls: dict[FlameCall, _Node] = field(default_factory=dict)


class Box(NamedTuple):
    """`left` and `width` are shares of the graph's width."""

    call: FlameCall
    cost: Cost
    depth: int
    left: float
    width: float


def graphs(
    pace: Pace, sources: Mapping[tuple[str, int], str], *, compared: bool
) -> dict[str, list[Box]]:
    """The boxes of a late step, and of an early one if `compared`, in one order and one scale."""
    stacks = [
        (_stack(site, sources.get((site.file, site.line), "").strip()), cost)
        for site, cost in costs.by_site(pace).items()
    ]
    return _graphs(stacks, costs.of_step(pace), compared=compared)


def graphs_of_change(parts: Breakdown) -> dict[str, list[Box]]:
    """The boxes of a step in two runs. The first run's are the early ones."""
    stacks = [(_stack(site, source), Cost(*time[:2])) for site, source, time in parts.sites]
    return _graphs(stacks, Cost(*parts.step[:2]), compared=True) if parts.step else {}


def _graphs(
    stacks: list[tuple[list[FlameCall], Cost]], step: Cost, *, compared: bool
) -> dict[str, list[Box]]:
    root = _Node()
    for stack, cost in stacks:
        node = root
        node.cost += cost
        for call in stack:
            node = node.calls.setdefault(call, _Node())
            node.cost += cost
    if not root.calls:
        return {}
    rest = Cost(max(0, step.early - root.cost.early), max(0, step.late - root.cost.late))
    root.calls[_ELSEWHERE] = _Node(rest)
    stages = ("early", "late") if compared else ("late",)
    whole = max(getattr(root.cost + rest, stage) for stage in stages)
    return {stage: list(_boxes(root, stage, whole, depth=0, left=0)) for stage in stages}


def _stack(site: Site, source: str) -> list[FlameCall]:
    """The user's functions, then the line, then the library function that the line was in."""
    place = f"{site.file}:{site.line}"
    callers = [caller for caller in site.callers if caller.function != "<module>"]
    stack = [FlameCall(frame.function, frame.file) for frame in callers[-_MAX_CALLERS:]]
    stack.append(FlameCall(site.function, site.file))
    if site.approximate:
        return [*stack, FlameCall(f"just before line {site.line}", place)]
    stack.append(FlameCall(f"{site.line}: {source}" if source else f"line {site.line}", place))
    return [*stack, FlameCall(site.callee, f"called at {place}")] if site.callee else stack


def _boxes(node: _Node, stage: str, whole: float, depth: int, left: float) -> Iterator[Box]:
    # What grew most comes last, so that all the other boxes keep their places in both graphs.
    for call, child in sorted(node.calls.items(), key=lambda item: item[1].cost.added):
        width = getattr(child.cost, stage) / whole
        if width >= _NARROWEST:
            yield Box(call, child.cost, depth, left, width)
            yield from _boxes(child, stage, whole, depth + 1, left)
        left += width
