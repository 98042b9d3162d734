"""Where the time of a step goes, early and late: by line, and by kind of work."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from ...model.recorded.places import Location, Site
from ...model.results import Pace, RunResult
from ...model.tables import summed
from ..wording import phrases
from . import has_slowed

K = TypeVar("K")

_VISIBLE_SHARE, _NOTABLE_SHARE = 0.005, 0.03
#: A line is shown with a callee that has this share of its time.
_NAMING_SHARE = 0.8
_CONTEXT_LINES = 2


@dataclass(frozen=True)
class Cost:
    """Seconds of a step."""

    early: float = 0
    late: float = 0

    def __add__(self, other: Cost) -> Cost:
        return Cost(self.early + other.early, self.late + other.late)

    @property
    def added(self) -> float:
        return self.late - self.early

    @property
    def change(self) -> str:
        if abs(self.added) < _VISIBLE_SHARE * self.late:
            return "same"
        return phrases.signed(self.added)


@dataclass(frozen=True)
class LineCost:
    site: Site  # The costliest of those on this line.
    source: str
    cost: Cost

    @property
    def title(self) -> str:
        # The label of a timed log call has its own line in it.
        return phrases.line(self.site).removesuffix(f" at {self.site.file}:{self.site.line}")


@dataclass(frozen=True)
class ListedLine:
    number: int
    source: str
    cost: Cost | None


def are_compared(run: RunResult) -> bool:
    """Whether early costs are shown beside late ones.

    Without a slowdown they differ only by noise, and `attach` has no early costs at all.
    """
    return has_slowed(run) and run.pace is not None and _are_measured(run.pace.early_parts)


def of_step(pace: Pace) -> Cost:
    return Cost(pace.early_step_seconds, pace.late_step_seconds)


def by_site(pace: Pace) -> dict[Site, Cost]:
    return _for_a_step(pace, pace.early_sites, pace.late_sites, unit_ms=1000)


def by_kind(run: RunResult) -> list[tuple[str, Cost]]:
    """The cost of each kind of work, or nothing where none was measured."""
    if not (pace := run.pace) or not _are_measured(pace.late_parts):
        return []
    return _ranked(run, _for_a_step(pace, pace.early_parts, pace.late_parts, unit_ms=1).items())


def by_line(run: RunResult) -> list[LineCost]:
    if not run.pace:
        return []
    sites: dict[tuple[str, int, bool], Site] = {}
    totals: dict[Site, Cost] = defaultdict(Cost)
    for site, cost in sorted(by_site(run.pace).items(), key=lambda item: -item[1].late):
        totals[sites.setdefault((site.file, site.line, site.approximate), site)] += cost
    callees = summed(((s.file, s.line, s.callee), c.late) for s, c in by_site(run.pace).items())

    def named(site: Site, cost: Cost) -> Site:
        """A line such as `trainer.fit()` calls much, and is then named without any callee."""
        has_one = callees[site.file, site.line, site.callee] >= _NAMING_SHARE * cost.late
        return site if has_one else site._replace(callee="")

    sources = run.timeline.sources if run.timeline else {}
    return [
        LineCost(named(site, cost), sources.get((site.file, site.line), "").strip(), cost)
        for site, cost in _ranked(run, totals.items())
    ]


def listing(run: RunResult, location: Location) -> list[ListedLine]:
    """The line to change, among those of its neighbours that were recorded."""
    recorded = run.timeline.sources if run.timeline else {}
    sources = {(location.file, location.line): location.source, **recorded}
    exact = [line for line in by_line(run) if not line.site.approximate]
    costs = {(line.site.file, line.site.line): line.cost for line in exact}
    near = range(location.line - _CONTEXT_LINES, location.line + _CONTEXT_LINES + 1)
    places = [(location.file, line) for line in near if sources.get((location.file, line))]
    texts = [sources[place].expandtabs(4).rstrip() for place in places]
    indent = min((len(text) - len(text.lstrip()) for text in texts), default=0)
    return [
        ListedLine(place[1], text[indent:], costs.get(place)) for place, text in zip(places, texts)
    ]


def _are_measured(parts: Mapping[str, float]) -> bool:
    return any(name != "not measured" for name in parts)


def _for_a_step(
    pace: Pace, early: Mapping[K, float], late: Mapping[K, float], unit_ms: float
) -> dict[K, Cost]:
    """Turn the costs of an update, which may hold any number of steps, into those of a step."""
    step = of_step(pace)
    early_scale = unit_ms * step.early / pace.early_ms if pace.early_ms else 0
    late_scale = unit_ms * step.late / pace.late_ms
    return {
        key: Cost(early.get(key, 0) * early_scale, late.get(key, 0) * late_scale)
        for key in {**late, **early}
    }


def _ranked(run: RunResult, costs: Iterable[tuple[K, Cost]]) -> list[tuple[K, Cost]]:
    """Order the visible costs: first those that added much to a step, and then the longest."""
    step, compared = run.pace.late_step_seconds if run.pace else 0, are_compared(run)

    def weight(cost: Cost) -> tuple[float, float]:
        return cost.added if compared and cost.added >= _NOTABLE_SHARE * step else 0, cost.late

    visible = [(key, cost) for key, cost in costs if cost.late >= _VISIBLE_SHARE * step]
    return sorted(visible, key=lambda item: weight(item[1]), reverse=True)
