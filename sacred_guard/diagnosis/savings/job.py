"""Applies the rules to a run, and ranks what they find together with its steady findings."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from ...model.conclusions.job import JudgedProcess
from ...model.conclusions.savings import AvoidableCost
from ...model.conclusions.time import Stretch, TimeFault
from .. import policy
from .rules import RULES
from .step import UsualStep


def find_savings(
    shown: JudgedProcess,
    present: Stretch,
    trainers: Sequence[JudgedProcess],
    faults: Sequence[TimeFault],
) -> list[AvoidableCost]:
    """The savings of the process that is shown, largest first."""
    hosts = [each.timeline.process and each.timeline.process.host for each in (shown, *trainers)]
    step = UsualStep(shown, present, neighbours=max(1, hosts[1:].count(hosts[0])))
    present_faults = [fault for fault in faults if fault.goes_on or _is_steady(fault)]
    costs = []
    for cost in (cost for rule in RULES for cost in rule(step)):
        if cost.speed_up >= policy.MIN_SPEED_UP and step.surely_takes_time(cost.parts):
            fault = next((each for each in present_faults if _is_about(cost, each)), None)
            # Work that grows has to be mended, and doing it less often would only hide that.
            if not (fault and fault.goes_on):
                costs.append(dataclasses.replace(cost, framework=step.framework, fault=fault))
    for fault in filter(_is_steady, faults):
        if not any(_is_about(cost, fault) for cost in costs if cost.kind != "finding"):
            speed_up = 1 / max(1 - fault.share, policy.MIN_OWN_SHARE)
            costs.append(AvoidableCost("finding", fault.share, speed_up, fault=fault))
    return sorted(costs, key=lambda cost: -cost.speed_up)


def _is_steady(fault: TimeFault) -> bool:
    is_a_cost = fault.symptom in ("overhead", "stalls") and fault.cause != "unexplained"
    return is_a_cost and fault.rise is None and fault.share < 1


def _is_about(cost: AvoidableCost, fault: TimeFault) -> bool:
    culprit = fault.culprit
    if cost.kind == "threads":
        return culprit.kind == "own_threads"
    return any((part.kind, part.site) == (culprit.kind, culprit.site) for part in cost.parts)
