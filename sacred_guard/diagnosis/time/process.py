"""The diagnosis of the time of one process that makes updates."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from ...model import Timeline, Window
from ...model.conclusions.job import JudgedProcess, Pacing
from ...model.conclusions.time import Conclusion, PrintedRate, Shift, TimeFault
from ...model.trends import Segment
from .. import policy
from .accounting import stretch_of
from .beats import heartbeat_fault
from .costs import judge_costs
from .observed import judge_observed
from .phases import counts_as_a_spell, judge_phases
from .rises import Course
from .series import fine_series, is_enough, seconds_of, split_off_pauses, stages_of
from .steady_work import avoidable_work, idle_cores, recurring_stalls


def judge_process(timeline: Timeline) -> JudgedProcess:
    """Judge each stage, such as pretraining and fine-tuning, and give the worst or the longest."""
    main, *others = (_judge_stage(timeline, stage) for stage in stages_of(timeline))
    return max([main, *(_as_lesser_stage(each, main) for each in others)], key=_trouble)


def _as_lesser_stage(stage: JudgedProcess, main: JudgedProcess) -> JudgedProcess:
    """Keep the faults that count for the whole run, and end the rises of a stage that is over."""
    length, end = seconds_of(stage.timeline.windows), stage.windows[-1].end
    is_brief = seconds_of(stage.windows) < policy.MIN_STAGE_SHARE * length
    faults = []
    for fault in stage.faults:
        if is_brief and not counts_as_a_spell(fault, length):
            continue
        if fault.rise and fault.goes_on and end < main.windows[-1].end:
            fault = dataclasses.replace(fault, rise=dataclasses.replace(fault.rise, ended=end))
        faults.append(fault)
    return dataclasses.replace(stage, faults=faults) if faults or not is_brief else main


def _trouble(stage: JudgedProcess) -> tuple[bool, float, bool]:
    is_doubtful = bool(stage.pacing and stage.pacing.is_doubtful)
    return bool(stage.faults), sum(fault.lost_s for fault in stage.faults), is_doubtful


def _judge_stage(timeline: Timeline, stage: Sequence[Window]) -> JudgedProcess:
    windows, paused = split_off_pauses(stage)
    pauses = sorted([*timeline.pauses, *((gap.start, gap.longest) for gap in paused)])
    pacing, conclusions = _judge_history(timeline, windows) if is_enough(windows) else (None, [])
    observed = stretch_of(timeline.observed) if timeline.observed else None
    faults = _faults_among(conclusions)
    if observed:
        seen = list(judge_observed(timeline, observed, faults))
        faults, conclusions = _faults_among(seen), conclusions + seen
    remarks = [each for each in conclusions if not isinstance(each, TimeFault)]
    return JudgedProcess(timeline, windows, pauses, pacing, observed, faults, remarks)


def _faults_among(conclusions: Sequence[Conclusion]) -> list[TimeFault]:
    return [each for each in conclusions if isinstance(each, TimeFault)]


def _judge_history(
    timeline: Timeline, windows: Sequence[Window]
) -> tuple[Pacing, list[Conclusion]]:
    """Apply each rule about time to the windows, and collect the faults and the remarks."""
    fine = fine_series(timeline, windows)
    total = Course(fine, np.log(fine.seconds / fine.steps))
    courses, conclusions = judge_phases(timeline, windows, fine)
    if beat := heartbeat_fault(timeline, total):
        conclusions = [beat] if beat.explained >= policy.BLAMED_SHARE else [beat, *conclusions]
    conclusions += judge_costs(timeline, windows, fine)

    # Work that has been found to grow is not reported again for being large.
    found = _faults_among(conclusions)
    blamed, has_rise = {fault.culprit for fault in found}, any(fault.rise for fault in found)
    for steady in (*avoidable_work(timeline, fine.whole), *recurring_stalls(timeline, fine.whole)):
        is_told = steady.culprit in blamed if isinstance(steady, TimeFault) else has_rise
        if not is_told:
            conclusions.append(steady)
    pacing = _pacing(total, courses, is_explained=any(map(_excuses_a_rise, conclusions)))
    if not _faults_among(conclusions):
        conclusions += idle_cores(fine.whole)
        rates = [rate for _, rate in timeline.printed_rates]
        if rates and max(rates) > policy.NOTED_RATE_FALL * rates[-1]:
            conclusions.append(PrintedRate(max(rates), rates[-1], pacing.ends))
    return pacing, conclusions


def _excuses_a_rise(conclusion: Conclusion) -> bool:
    kinds = ("longer_updates", "shorter_episodes", "slower_machine")
    return isinstance(conclusion, Shift) and conclusion.kind in kinds


def _pacing(total: Course, courses: Sequence[Course], *, is_explained: bool) -> Pacing:
    fitted, series = np.exp(total.curve.fitted), total.series
    segments = [
        Segment(series.starts[p[0]], series.blocks[p[-1]].end, *fitted[[p[0], p[-1]]].tolist())
        for p in total.curve.pieces
    ]
    ends = [course.series.compare(*course.ends()) for course in courses]
    is_slower = any(
        min(pair.ratio, math.exp(course.drift.value)) >= policy.LARGE_SLOWDOWN
        for pair, course in zip(ends, courses)
    )
    max_drift = max(map(_max_drift, courses))
    return Pacing(series.whole, ends[-1], segments, max_drift, is_slower and not is_explained)


def _max_drift(course: Course) -> float:
    """The largest drift that is not ruled out, with the costs that rose too little to count."""
    series = course.series
    logs = course.logs + np.log(series.seconds / series.own_seconds)
    line = series.fit(logs, course.stable, straight=True)
    highest = line.rise(line.pieces[0], math.log(policy.WANDER)).high
    return math.exp(min(highest, 10))  # A wild margin must not overflow.
