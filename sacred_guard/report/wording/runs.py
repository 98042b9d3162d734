"""Words the diagnosis of one run: its summary, its findings, its notes and its pace."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...model import Timeline
from ...model.conclusions.job import Diagnosis, JudgedProcess, Pacing
from ...model.conclusions.time import Comparison, Stretch, TimeFault, lines_of
from ...model.results import Pace, RunResult
from ...model.tables import scaled
from ...model.units import amount, duration
from . import blind_spots, ending, growth, standstill
from .notes import notes
from .phrases import by_group, change, steps_an_update, update_ms
from .savings import saving, with_cure
from .time import finding


def run_result(path: str, timelines: Sequence[Timeline], diagnosis: Diagnosis) -> RunResult:
    shown, pair = diagnosis.shown, diagnosis.compared
    steps = steps_an_update(shown.windows)
    findings = tuple(
        with_cure(finding(each, diagnosis), each, diagnosis)
        if isinstance(each, TimeFault)
        else growth.finding(each, steps)
        for each in diagnosis.findings
    )
    findings = (*ending.findings(diagnosis), *findings)
    if diagnosis.standstill:
        step_seconds = pair.late.window.step_seconds if pair else 0
        findings = (standstill.finding(diagnosis.standstill, step_seconds), *findings)
    summary = findings[0].summary if findings else _summary(diagnosis)
    fatal = diagnosis.ending.fault if diagnosis.ending else None
    return RunResult(
        path,
        diagnosis.verdict,
        f"{summary} {blind_spots.not_judged(diagnosis.blind_spots)}".rstrip(),
        findings,
        (*notes(diagnosis), *growth.notes(diagnosis.growth), *shown.timeline.notes),
        tuple(dict.fromkeys(problem for timeline in timelines for problem in timeline.problems)),
        _pace(shown, shown.pacing, pair) if shown.pacing and pair else None,
        shown.timeline,
        growth.tracks(diagnosis.growth, fatal.burst if fatal else None),
        diagnosis.remaining_s,
        activities=diagnosis.activities,
        workers=tuple(
            each
            for each in timelines
            if each.role and each.rank == shown.timeline.rank and each is not shown.timeline
        ),
        savings=tuple(saving(cost, diagnosis) for cost in diagnosis.savings),
        ending=ending.ending(diagnosis),
        peak_bytes=diagnosis.peak_bytes,
    )


def _summary(diagnosis: Diagnosis) -> str:
    shown, pacing, minimum = diagnosis.shown, diagnosis.shown.pacing, diagnosis.minimum
    updates = sum(window.updates for window in shown.windows)
    seconds = sum(window.seconds for window in shown.windows)
    steps = amount(sum(window.steps for window in shown.windows), "steps")
    extent = f"{steps} over {duration(seconds)}"
    if pacing is None:
        seen = f"only {amount(updates, 'updates')} in {duration(seconds)}"
        summary = (
            f"The data holds {seen if updates else 'no update'}. A verdict needs at least "
            f"{minimum.updates} updates at different times, over {minimum.seconds:g} s."
        )
        if shown.timeline.process and updates < minimum.updates:
            summary += (
                " If no logger shows the main process's updates, call `sacred_guard.update()` in "
                "its loop, or name them with `run --update MODULE:FUNCTION`."
            )
        return summary
    if diagnosis.may_stand_still:
        return standstill.doubt(diagnosis.silence, extent)
    if doubt := blind_spots.doubt(diagnosis.blind_spots):
        return doubt
    if diagnosis.verdict == "too_short":
        return (
            f"{change(pacing.ends)}, but {extent} are too few or too uneven to tell that from "
            "noise. Check again when the run is twice as long, or log more often."
        )
    ruled_out = [_drift_ruled_out(pacing), growth.ruled_out(diagnosis.growth, seconds)]
    has_died = diagnosis.ending and diagnosis.ending.kind in ("failed", "killed")
    opening = "Nothing got worse" if diagnosis.savings or has_died else "Nothing worth acting on"
    return f"{opening} in {extent}. {' '.join(filter(None, ruled_out))}"


def _drift_ruled_out(pacing: Pacing) -> str:
    if pacing.max_drift >= 2:
        return "No slowdown shows, though the pace is too uneven to rule one out."
    return f"Steps slowed by under {max(1, math.ceil(100 * (pacing.max_drift - 1)))}%, if at all."


def _pace(shown: JudgedProcess, pacing: Pacing, pair: Comparison) -> Pace:
    early, late = pair.early.window.step_seconds, pair.late.window.step_seconds
    early_ms, late_ms = update_ms(pair, early), update_ms(pair, late)
    late_parts = scaled((shown.observed or pair.late).parts, late_ms)
    early_parts = scaled(pair.early.parts, early_ms)
    return Pace(
        early_ms,
        late_ms,
        late,
        by_group(early_parts),
        by_group(late_parts),
        pacing.whole.window.updates,
        pacing.whole.window.seconds,
        shown.windows,
        counted=_counted(shown.timeline, pacing.whole),
        segments=pacing.segments,
        pauses=shown.pauses,
        early_sites={site: ms / 1000 for site, ms in lines_of(early_parts).items()},
        late_sites={site: ms / 1000 for site, ms in lines_of(late_parts).items()},
        early_step_seconds=early,
        origin=shown.timeline.origin,
        early=(pair.early.start, pair.early.end),
        late=(pair.late.start, pair.late.end),
    )


def _counted(timeline: Timeline, whole: Stretch) -> str:
    steps = whole.window.steps / whole.window.updates
    size = "" if round(steps, 1) == 1 else f", about every {amount(steps, 'steps')}"
    axis = whole.window.axis.replace("progress_bar:", "the progress bar at")
    return f"{axis or timeline.counted or 'logged points'}{size}"
