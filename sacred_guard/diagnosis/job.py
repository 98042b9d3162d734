"""One verdict for all the processes of a run, with its findings ranked once."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from ..model import Timeline, Verdict
from ..model.conclusions.growth import Container, Growth, GrowthFault
from ..model.conclusions.job import Diagnosis, JudgedProcess, Loss, MinimumRun
from ..model.conclusions.time import IdleCores, TimeFault
from . import policy
from .growth.job import judge_growth
from .growth.links import container_behind, without
from .time.process import judge_process
from .time.waits import followed_into_workers, only_waits, stragglers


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
    elapsed = main.windows[-1].end - main.origin if main.windows else 0
    remaining = _remaining(main, None if horizon is None else max(0.0, horizon - elapsed))
    growth = judge_growth(timelines, horizon, elapsed + remaining if remaining else None)
    losses = _losses(faults, growth)
    growth = without(growth, [loss.container for loss in losses if loss.container])
    findings: list[Loss | GrowthFault] = [*losses, *growth.faults]
    findings.sort(key=_importance, reverse=True)

    verdict: Verdict = "healthy" if main.pacing and not main.pacing.is_doubtful else "too_short"
    shown = main
    if findings:
        first = findings[0].fault if isinstance(findings[0], Loss) else findings[0]
        verdict = first.cause
        if isinstance(first, TimeFault):
            shown = next((each for each in trainers if each.timeline is first.timeline), main)
    rises = (each.fault.rise for each in findings if isinstance(each, Loss))
    ends = shown.pacing.ends if shown.pacing else None
    # One rank of several does not show how busy the machine is, and a fault matters more.
    tells_idleness = len(trainers) == 1 and not findings
    return Diagnosis(
        verdict,
        shown,
        trainers,
        waiting,
        findings,
        growth,
        remaining,
        MinimumRun(policy.MIN_WINDOWS, policy.MIN_SECONDS),
        compared=next((rise.comparison for rise in rises if rise), ends),
        remarks=[r for r in shown.remarks if tells_idleness or not isinstance(r, IdleCores)],
    )


def _remaining(main: JudgedProcess, until_horizon: float | None) -> float | None:
    if until_horizon is None and main.pacing and main.timeline.steps_left:
        return main.timeline.steps_left * main.pacing.ends.late.window.step_seconds
    return until_horizon


def _faults_of(
    trainers: Sequence[JudgedProcess], workers: Sequence[Timeline]
) -> tuple[list[TimeFault], list[Timeline]]:
    """The faults of time, and the ranks that only waited for them."""
    faults = [
        followed_into_workers(fault, [w for w in workers if _rank(w) == _rank(judged.timeline)])
        for judged in trainers
        for fault in judged.faults
    ]
    causes = [fault for fault in faults if not only_waits(fault)]
    at_fault = {_rank(fault.timeline) for fault in causes}
    waits = [f for f in faults if only_waits(f) and at_fault - {_rank(f.timeline)}]
    ranks = [
        (j.timeline, j.pacing.whole) for j in trainers if j.pacing and _rank(j.timeline) is not None
    ]
    faults = [fault for fault in faults if not any(fault is wait for wait in waits)]
    return faults or list(stragglers(ranks)), [wait.timeline for wait in waits]


def _rank(timeline: Timeline) -> int | None:
    return timeline.process.rank if timeline.process else None


def _losses(faults: Sequence[TimeFault], growth: Growth) -> list[Loss]:
    """Like faults of several ranks make one finding, which the worst of them stands for."""
    alike: dict[object, list[TimeFault]] = {}
    for fault in sorted(faults, key=lambda fault: -fault.severity):
        is_spell = fault.rise is not None and fault.rise.ended is not None
        key = fault.cause, fault.culprit.kind, fault.culprit.function, is_spell
        alike.setdefault(key, []).append(fault)
    worst = _with_one_rise_shared([group[0] for group in alike.values()])
    return [
        Loss(fault, tuple(each.timeline for each in group), _container(fault, growth))
        for fault, group in zip(worst, alike.values())
    ]


def _with_one_rise_shared(faults: Sequence[TimeFault]) -> list[TimeFault]:
    """Each was measured over stretches of its own, but together they explain one rise at most."""

    def goes_on(fault: TimeFault) -> bool:
        return fault.rise is not None and fault.rise.ended is None

    total = max(1.0, sum(fault.explained for fault in faults if goes_on(fault)))
    return [
        dataclasses.replace(f, explained=f.explained / total) if goes_on(f) else f for f in faults
    ]


def _container(fault: TimeFault, growth: Growth) -> Container | None:
    goes_through_one = fault.culprit.site is not None or fault.culprit.kind == "collection"
    if (
        fault.rise is None
        or fault.rise.ended
        or fault.cause == "unexplained"
        or not goes_through_one
    ):
        return None
    return container_behind(growth, fault.timeline, fault.culprit.site)


def _importance(finding: Loss | GrowthFault) -> float:
    """What the user can mend in the program comes before an equal loss that they cannot."""
    if not isinstance(finding, Loss):
        return finding.severity
    fault = finding.fault
    is_a_busy_machine = fault.rise is None and fault.culprit.kind in ("rival", "steal")
    return fault.severity / (2 if fault.cause == "unexplained" or is_a_busy_machine else 1)
