"""Finds the phases and the lines that hold the difference between two runs."""

from __future__ import annotations

import difflib
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ...model import Location, Site, Window, merge
from ...model.changes import Breakdown, LineChange, SiteChange, TimeChange
from ...model.conclusions.time import Part, lines_of
from ...model.tables import grouped, scaled, summed
from .. import policy
from ..activities import activity_shares
from ..time.accounting import account
from .steps import ComparedRun


class _Profile(NamedTuple):
    """Seconds of a step in one run."""

    step: float
    samples: float  # How many stack samples of equal weight they are worth.
    sites: Mapping[Site, float]  # Of the training thread.
    work: Mapping[tuple[str, Site], float]  # By role. Like workers run side by side, as one.
    stalled: Mapping[Site, float]  # The part of `sites` that lies in stalls.


def breakdown(
    before: ComparedRun, after: ComparedRun, steps: tuple[float, float], margin: float
) -> Breakdown:
    """Divide the given seconds of a step, whose ratio may be off by the share `margin`.

    The result is empty unless both runs have stack samples.
    """
    runs = before, after
    if not all(run.whole.window.sites for run in runs):
        return Breakdown()
    old, new = profiles = [_profile(run, step) for run, step in zip(runs, steps)]

    def change(was: float, now: float, stalled: Sequence[float] = (0, 0)) -> TimeChange:
        error = math.hypot(_error(was, old, stalled[0]), _error(now, new, stalled[1]))
        size, noise = abs(now - was), policy.SURE_DEVIATIONS * error
        is_sure = size > math.hypot(noise, margin * min(was, now))
        return TimeChange(was, now, is_sure, size - policy.CHANGE_DEVIATIONS * error)

    shares = [activity_shares(run.whole) for run in runs]
    phases = {
        name: change(shares[0].get(name, 0) * old.step, shares[1].get(name, 0) * new.step)
        for name in {**shares[1], **shares[0]}
    }
    places = [
        {site: run.timeline.location(site) for site in [*each.sites, *(s for _, s in each.work)]}
        for run, each in zip(runs, profiles)
    ]
    moved = _counterparts(places[0].values(), places[1].values(), after.timeline.sources.values())
    places[0] = {site: moved.get(place, place) for site, place in places[0].items()}

    follows = _workers_hold_the_wait(old, new)
    roles: dict[Location, str] = {}
    tables, stalls = [], []
    for profile, place_of in zip(profiles, places):
        entries = [("", s, t) for s, t in profile.sites.items() if not (follows and _waits(s))]
        entries += [(role, s, t) for (role, s), t in profile.work.items() if follows]
        roles |= {place_of[site]: role for role, site, _ in entries}
        tables.append(summed((place_of[site], seconds) for _, site, seconds in entries))
        stalls.append(summed((place_of[site], t) for site, t in profile.stalled.items()))
    lines = []
    for place, role in roles.items():
        was, now, *stalled = (table.get(place, 0) for table in tables + stalls)
        lines.append(LineChange(place, role, change(was, now, stalled)))
    return Breakdown(
        TimeChange(*steps),
        dict(sorted(phases.items(), key=lambda entry: -abs(entry[1].added))),
        _largest_first(lines),
        (
            *(_at(places[0][s], s, TimeChange(seconds, 0)) for s, seconds in old.sites.items()),
            *(_at(places[1][s], s, TimeChange(0, seconds)) for s, seconds in new.sites.items()),
        ),
    )


def _largest_first(lines: Sequence[LineChange]) -> tuple[LineChange, ...]:
    """Order the lines by the least that each has changed, and those within noise by their size.

    By size alone, the noise of a long line would often come before the true change of a short one.
    """
    return tuple(sorted(lines, key=lambda line: (-max(line.time.least, 0), -abs(line.time.added))))


def _profile(run: ComparedRun, step: float) -> _Profile:
    parts = {part: seconds for part, seconds in run.whole.parts.items() if part.kind != "core_wait"}
    work = summed(
        ((worker.role, site), share * step / len(like))
        for like in grouped(filter(run.windows_of, run.workers), lambda worker: worker.role)
        for worker in like
        for site, share in _work_shares(run.windows_of(worker)).items()
    )
    # Dense samples stand for less time each, so they add less than their number.
    sampled = [each for each in run.windows if each.stack_samples]
    squares = sum(each.seconds**2 / each.stack_samples for each in sampled)
    samples = sum(each.seconds for each in sampled) ** 2 / squares if squares else 1
    sites, whole = lines_of(scaled(parts, step)), run.whole.window
    stalls = scaled(whole.stall_sites, step * whole.stall_seconds / whole.seconds)
    stalled = {site: min(stalls[site], sites[site]) for site in stalls.keys() & sites.keys()}
    return _Profile(step, samples, sites, work, stalled)


def _work_shares(windows: Sequence[Window]) -> dict[Site, float]:
    """A worker's share of the time at each line. It was idle where its windows leave a gap."""
    span, lines = windows[-1].end - windows[0].start, lines_of(account(merge(windows)))
    return {site: seconds / span for site, seconds in lines.items() if not site.waits}


def _error(seconds: float, profile: _Profile, stalled: float = 0) -> float:
    """The standard error of a sampled time, of which a part lies in stalls.

    The time of all stalls is measured, so only its division is sampled. What was never seen may
    have had one sample.
    """
    stalled, in_stalls = min(stalled, seconds), sum(profile.stalled.values())
    parts = (seconds - stalled, profile.step - in_stalls), (stalled, in_stalls)
    a_sample = profile.step / profile.samples
    spread = sum(part * max(0.0, 1 - part / whole) for part, whole in parts if whole > 0)
    return math.sqrt(a_sample * (spread + a_sample))


def _waits(site: Site) -> bool:
    return Part("code", site=site).is_a_wait


def _workers_hold_the_wait(old: _Profile, new: _Profile) -> bool:
    """Whether the workers' lines say more than those at which training waits for them.

    They do if their work changed as the wait did. Work that nobody waits for costs no time.
    """
    waits = [sum(t for site, t in each.sites.items() if _waits(site)) for each in (old, new)]
    waited, worked = waits[1] - waits[0], sum(new.work.values()) - sum(old.work.values())
    noise = policy.CHANGE_DEVIATIONS * math.hypot(_error(waits[0], old), _error(waits[1], new))
    return abs(waited) > noise and worked / waited >= policy.BLAMED_SHARE


def _counterparts(
    before: Iterable[Location], after: Iterable[Location], sources: Iterable[str]
) -> dict[Location, Location]:
    """Find each line of the first run in the second, by its text, since edits move lines.

    A line is sought in its function, then anywhere, and then as an edited line of its function.
    """
    left, free = (sorted(set(each), key=lambda p: (p.file, p.line)) for each in (before, after))
    texts, found = {text.strip() for text in sources}, {}

    def is_same(old: Location, new: Location) -> bool:
        return old.source == new.source and (bool(old.source) or old.line == new.line)

    def is_near(old: Location, new: Location) -> bool:
        return (old.file, old.function) == (new.file, new.function)

    def likeness(old: Location, new: Location) -> float:
        return difflib.SequenceMatcher(None, old.source, new.source).ratio()

    for fits in (
        lambda old, new: old == new,
        lambda old, new: is_near(old, new) and is_same(old, new),
        lambda old, new: bool(old.source) and is_same(old, new),
        lambda old, new: (
            is_near(old, new)
            and bool(old.source)
            and old.source not in texts
            and likeness(old, new) >= policy.EDITED_LIKENESS
        ),
    ):
        for old in [each for each in left if each not in found]:
            if fitting := [new for new in free if fits(old, new)]:
                found[old] = max(fitting, key=lambda new: likeness(old, new))
                free.remove(found[old])
    return found


def _at(place: Location, site: Site, time: TimeChange) -> SiteChange:
    moved = site._replace(file=place.file, line=place.line, function=place.function)
    return SiteChange(moved, place.source, time)
