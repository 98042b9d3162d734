"""Whether one setting, or the host, separates the sick runs of a sweep from the healthy ones."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ..model.results import RunResult
from ..model.sweeps import Condition, Separation, SickCount
from ..model.tables import grouped
from . import policy

Runs = frozenset[int]  # By their places in the sweep.


def separation(runs: Sequence[RunResult]) -> Separation | None:
    """The condition that is hardest to put down to chance, by Fisher's exact test.

    The allowance for chance is shared equally among the settings, and then among each setting's
    conditions (Bonferroni's correction). So the many thresholds of a seed do not drown a switch.
    """
    judged = [run for run in runs if run.verdict != "too_short"]
    sick = frozenset(place for place, run in enumerate(judged) if run.verdict != "healthy")
    if len(sick) in (0, len(judged)):
        return None
    values = _values(judged)
    conditions = {setting: _conditions(setting, values[setting]) for setting in values}
    # Settings that always change together are one try.
    tries = len({frozenset(picks) for picks in conditions.values() if picks})
    scored = []
    for setting, picks in conditions.items():
        for picked, condition in picks.items():
            others = frozenset(values[setting]) - picked
            tallies = [SickCount(len(group & sick), len(group)) for group in (picked, others)]
            p_value = _chance_of(*tallies) * len(picks) * tries
            scored.append((p_value, picked, condition, tallies))
    if not scored:
        return None
    p_value, picked, condition, (meeting, rest) = min(scored, key=lambda each: each[0])
    if p_value > policy.FALSE_LEAD_SHARE:
        return None
    alike = tuple(other for _, same, other, _ in scored if same == picked and other != condition)
    return Separation(condition, meeting, rest, p_value, alike)


def _values(runs: Sequence[RunResult]) -> dict[str | None, dict[int, Any]]:
    """Each setting's value in each run that states it."""
    values: dict[str | None, dict[int, Any]] = defaultdict(dict)
    for place, run in enumerate(runs):
        if not (timeline := run.timeline):
            continue
        if host := timeline.host or (timeline.process and timeline.process.host):
            values[None][place] = host
        for setting, value in timeline.config.items():
            values[setting][place] = value
    return values


def _conditions(setting: str | None, values: Mapping[int, Any]) -> dict[Runs, Condition]:
    """One condition for each way in which this setting divides the runs."""
    groups = grouped(values, lambda place: repr(values[place]))  # A list cannot be a key.
    picks = {frozenset(group): Condition(setting, "=", values[group[0]]) for group in groups}
    if all(isinstance(value, (int, float)) for value in values.values()):
        for edge in set(values.values()):
            above = frozenset(place for place, value in values.items() if value >= edge)
            below = frozenset(place for place, value in values.items() if value <= edge)
            picks.setdefault(above, Condition(setting, ">=", edge))
            picks.setdefault(below, Condition(setting, "<=", edge))
    return {runs: condition for runs, condition in picks.items() if 1 < len(runs) < len(values)}


def _chance_of(meeting: SickCount, others: SickCount) -> float:
    """The chance that a random deal puts this many sick runs, or more, in the first group."""
    sick = meeting.sick + others.sick
    ways = sum(
        math.comb(meeting.runs, count) * math.comb(others.runs, sick - count)
        for count in range(meeting.sick, min(sick, meeting.runs) + 1)
    )
    return ways / math.comb(meeting.runs + others.runs, sick)
