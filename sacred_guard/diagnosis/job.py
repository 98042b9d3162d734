"""One verdict for all the processes of a run, with its findings ranked once."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Sequence

from ..model import Timeline, Verdict
from ..model.conclusions.growth import Container, Growth, GrowthFault
from ..model.conclusions.job import Diagnosis, JudgedProcess, MinimumRun
from ..model.conclusions.savings import AvoidableCost
from ..model.conclusions.time import IdleCores, RecurringWork, Remark, Stretch, TimeFault
from ..model.tables import grouped
from . import policy
from .activities import activity_shares
from .blind_spots import judge_blind_spots
from .ending import with_ending
from .growth.job import judge_growth
from .growth.links import container_behind, without
from .savings.job import find_savings
from .standstill import find_standstill, may_stand_still, open_silence
from .time.process import judge_process
from .time.waits import followed_into_threads, followed_into_workers, only_waits, stragglers


def diagnose(timelines: Sequence[Timeline], horizon: float | None = None) -> Diagnosis:
    """Judge a run that is meant to last `horizon` seconds. Its lead process comes first."""
    workers = [timeline for timeline in timelines if timeline.role]
    leads = [judge_process(t) for t in timelines if not t.role] or [judge_process(timelines[0])]
    main = next((judged for judged in leads if judged.pacing), leads[0])
    trainers = [judged for judged in leads if judged.pacing or judged.observed]
    if not trainers:
        # Workers that make updates can show a fault, but not that the whole job is well.
        trainers = [judged for judged in map(judge_process, workers) if judged.pacing]

    faults, waiting = _faults_of(trainers, workers)
    elapsed = main.timeline.windows[-1].end - main.timeline.origin if main.windows else 0
    remaining = _remaining(main, None if horizon is None else max(0.0, horizon - elapsed))
    growth = judge_growth(timelines, horizon, elapsed + remaining if remaining else None)
    faults = _joined(faults, growth)
    growth = without(growth, [fault.container for fault in faults if fault.container])
    findings: list[TimeFault | GrowthFault] = [*faults, *growth.faults]
    findings.sort(key=_importance, reverse=True)

    verdict: Verdict = "healthy" if main.pacing and not main.pacing.is_doubtful else "too_short"
    blind_spots = judge_blind_spots(timelines, main, growth)
    if any(blind_spots.values()):
        verdict = "too_short"
    shown = main
    if findings:
        first, verdict = findings[0], findings[0].cause
        if isinstance(first, TimeFault):
            shown = next((each for each in trainers if each.timeline is first.timeline), main)
    standstill = find_standstill(timelines)
    is_doubted = (
        verdict == "healthy" and not standstill and may_stand_still(main.timeline, timelines)
    )
    verdict = standstill.cause if standstill else "too_short" if is_doubted else verdict
    rises = (each.rise for each in findings if isinstance(each, TimeFault))
    ends = shown.pacing.ends if shown.pacing else None
    # One rank of several does not show how busy the machine is, and a fault matters more.
    tells_idleness = len(trainers) == 1 and not findings
    compared = next((rise.comparison for rise in rises if rise), ends)
    present = None if standstill else _present(shown, faults)
    savings = find_savings(shown, present, trainers, faults) if present else []
    remarks = [r for r in shown.remarks if tells_idleness or not isinstance(r, IdleCores)]
    diagnosis = Diagnosis(
        verdict,
        shown,
        trainers,
        waiting,
        findings,
        growth,
        remaining,
        MinimumRun(policy.MIN_WINDOWS, policy.MIN_SECONDS),
        compared=compared,
        standstill=standstill,
        silence=None if standstill else open_silence(main.timeline),
        may_stand_still=is_doubted,
        activities=activity_shares(present) if present else {},
        savings=savings,
        remarks=[remark for remark in remarks if not _is_part_of_a_saving(remark, savings)],
        blind_spots=blind_spots,
    )
    return with_ending(diagnosis, timelines)


def _is_part_of_a_saving(remark: Remark, savings: Sequence[AvoidableCost]) -> bool:
    """Whether it counts the long updates of work whose whole share a saving already gives."""
    site = remark.site if isinstance(remark, RecurringWork) else None
    return any(site and part.site == site for cost in savings for part in cost.parts)


def _present(shown: JudgedProcess, faults: Sequence[TimeFault]) -> Stretch | None:
    """The longest stretch that shows what a step is like now."""
    if shown.observed or not shown.pacing:
        return shown.observed
    has_changed = any(fault.rise for fault in faults)
    return shown.pacing.ends.late if has_changed else shown.pacing.whole


def _remaining(main: JudgedProcess, until_horizon: float | None) -> float | None:
    if until_horizon is None and main.pacing and main.timeline.steps_left:
        return main.timeline.steps_left * main.pacing.ends.late.window.step_seconds
    return until_horizon


def _faults_of(
    trainers: Sequence[JudgedProcess], workers: Sequence[Timeline]
) -> tuple[list[TimeFault], list[Timeline]]:
    """The faults of time, and the ranks that only waited for them."""
    faults = [
        followed_into_workers(fault, [w for w in workers if w.rank == judged.timeline.rank])
        for judged in trainers
        for fault in judged.faults
    ]
    faults = list(map(followed_into_threads, faults))
    causes = [fault for fault in faults if not only_waits(fault)]
    at_fault = {fault.timeline.rank for fault in causes}
    waits = [f for f in faults if only_waits(f) and at_fault - {f.timeline.rank}]
    ranks = [
        (j.timeline, j.pacing.whole) for j in trainers if j.pacing and j.timeline.rank is not None
    ]
    faults = [fault for fault in faults if not any(fault is wait for wait in waits)]
    return faults or list(stragglers(ranks)), [wait.timeline for wait in waits]


def _joined(faults: Sequence[TimeFault], growth: Growth) -> list[TimeFault]:
    """Join the like faults of several ranks into one, which the worst of them stands for."""

    def likeness(fault: TimeFault) -> Hashable:
        is_spell = fault.rise is not None and not fault.goes_on
        return fault.cause, fault.culprit.kind, fault.culprit.function, is_spell

    groups = grouped(sorted(faults, key=lambda fault: -fault.severity), likeness)
    # Each rise was measured over stretches of its own, but together they explain one at most.
    total = max(1.0, sum(worst.explained for worst, *_ in groups if worst.goes_on))
    return [
        dataclasses.replace(
            worst,
            explained=worst.explained / (total if worst.goes_on else 1),
            shared_by=tuple(fault.timeline for fault in (worst, *others)),
            container=_container(worst, growth),
        )
        for worst, *others in groups
    ]


def _container(fault: TimeFault, growth: Growth) -> Container | None:
    goes_through_one = fault.culprit.site is not None or fault.culprit.kind == "collection"
    if fault.goes_on and fault.cause != "unexplained" and goes_through_one:
        return container_behind(growth, fault.timeline, fault.culprit.site)
    return None


def _importance(fault: TimeFault | GrowthFault) -> float:
    """The severity, lowered for a loss that the user cannot mend in the program."""
    if isinstance(fault, GrowthFault):
        return fault.severity
    is_a_busy_machine = fault.rise is None and fault.culprit.kind in ("rival", "steal")
    is_unmendable = fault.cause == "unexplained" or is_a_busy_machine
    return fault.severity * (policy.UNMENDABLE_WEIGHT if is_unmendable else 1)
