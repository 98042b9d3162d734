"""Turns a diagnosis into the report that people read. Nothing here decides anything."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...diagnosis import policy
from ...diagnosis.accounting import lines_of, scaled
from ...diagnosis.job import Diagnosis, Loss
from ...diagnosis.process import Judged, Pacing
from ...model import Pace, RunReport, Timeline
from ...model.conclusions import Stretch
from .. import growth_wording
from .findings import finding
from .notes import notes
from .phrases import by_group, change, update_ms
from .units import duration, number


def run_report(path: str, timelines: Sequence[Timeline], diagnosis: Diagnosis) -> RunReport:
    shown = diagnosis.shown
    findings = tuple(
        finding(each, diagnosis) if isinstance(each, Loss) else growth_wording.finding(each)
        for each in diagnosis.findings
    )
    return RunReport(
        path,
        diagnosis.verdict,
        findings[0].summary if findings else _summary(diagnosis),
        findings,
        (*notes(diagnosis), *growth_wording.notes(diagnosis.growth), *shown.timeline.notes),
        tuple(dict.fromkeys(problem for timeline in timelines for problem in timeline.problems)),
        _pace(shown, shown.pacing, diagnosis) if shown.pacing else None,
        shown.timeline,
        growth_wording.tracks(diagnosis.growth),
        diagnosis.remaining_s,
    )


def _summary(diagnosis: Diagnosis) -> str:
    shown, pacing = diagnosis.shown, diagnosis.shown.pacing
    updates = sum(window.updates for window in shown.windows)
    extent = f"{updates:,.0f} updates over {duration(sum(s.seconds for s in shown.windows))}"
    if pacing is None:
        summary = (
            f"Only {extent} were recorded. A verdict needs at least {policy.MIN_WINDOWS} "
            f"updates at different times, over {policy.MIN_SECONDS:g} s."
        )
        if shown.timeline.process and updates < policy.MIN_WINDOWS:
            summary += (
                " If no logger shows the main process's updates, call `sacred_guard.update()` in "
                "its loop, or name them with `run --update MODULE:FUNCTION`."
            )
        return summary
    if diagnosis.verdict == "too_short":
        return (
            f"{change(pacing.ends)}, but {extent} are too few or too uneven to tell that from "
            "noise. Check again when the run is twice as long, or log more often."
        )
    ruled_out = [_drift_ruled_out(pacing), growth_wording.ruled_out(diagnosis.growth)]
    return f"Nothing worth acting on in {extent}: {'; '.join(filter(None, ruled_out))}."


def _drift_ruled_out(pacing: Pacing) -> str:
    if pacing.most_drift >= 2:
        return "no slowdown shows, though the pace is too uneven to rule out a drift"
    return f"no drift above {max(1, math.ceil(100 * (pacing.most_drift - 1)))}%"


def _pace(shown: Judged, pacing: Pacing, diagnosis: Diagnosis) -> Pace:
    """Early and late are those of the first rise that is reported, so that the figures agree."""
    faults = (each.fault for each in diagnosis.findings if isinstance(each, Loss))
    pair = next((fault.rise.comparison for fault in faults if fault.rise), pacing.ends)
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
        origin=shown.origin,
        early=(pair.early.start, pair.early.end),
        late=(pair.late.start, pair.late.end),
    )


def _counted(timeline: Timeline, whole: Stretch) -> str:
    steps = whole.window.steps / whole.window.updates
    size = "" if round(steps, 1) == 1 else f", about {number(steps)} steps each"
    return f"{whole.window.axis or timeline.counted or 'logged points'}{size}"
