"""The diagnosis of one process."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from ..model import Finding, Note, Pace, RunReport, Sample, Timeline, merge
from ..units import duration
from . import notes, series
from .accounting import Comparison, account, top
from .beats import heartbeat_finding
from .growth import UNKNOWN_HOLDER, Grower, growers, growth_findings
from .measured import measured_findings
from .own_work import own_findings
from .stalls import stall_findings
from .thresholds import LIMITS

_MOST_CULPRIT_CHARS = 200


def diagnose_process(path: str, timeline: Timeline) -> RunReport:
    samples, paused = series.without_pauses(series.on_main_axis(timeline.samples))
    updates, seconds = (sum(s.updates for s in samples), sum(s.seconds for s in samples))
    problems = tuple(timeline.problems)
    if (
        updates < LIMITS.least_updates
        or seconds < LIMITS.least_seconds
        or len(samples) < LIMITS.least_samples
    ):
        summary = _too_short(updates, seconds, timeline)
        return RunReport(
            path, "too_short", summary, (), tuple(timeline.notes), problems, None, timeline
        )

    blocks = series.blocks_of(series.after_warm_up(samples))
    pair = Comparison(*series.early_and_late(blocks))
    growing = [
        g for g in growers(timeline.readings) if g.is_unbounded and g.holder.type != "resource"
    ]
    results: list[Finding | Note] = []
    beat = timeline.beat_history and heartbeat_finding(timeline.beat_history, blocks)
    if beat:
        results.append(beat)
    if not beat or beat.evidence["explained"] < LIMITS.explained:
        results += stall_findings(series.after_warm_up(samples))
        results += own_findings(samples, {f for g in growing for f in g.holder.used_by.split()})
    if timeline.process:
        results += measured_findings(blocks, timeline.process.watch_only)
        results += growth_findings(timeline.readings)
    results += notes.cumulative_rate(timeline.printed_rates, pair)
    results += (*notes.pauses(paused), *timeline.notes)

    findings = [_with_what_grows(r, growing) for r in results if isinstance(r, Finding)]
    findings = [_with_likely_holder(finding, findings, pair.late) for finding in findings]
    if not findings:
        results += notes.underused_cores(merge(blocks))
    report = RunReport(
        path,
        "healthy",
        f"Nothing worth acting on in {updates:,.0f} updates over {duration(seconds)}.",
        notes=tuple(result for result in results if isinstance(result, Note)),
        problems=problems,
        pace=_pace(pair, samples, updates, seconds),
        timeline=timeline,
    )
    return with_findings(report, findings)


def with_findings(report: RunReport, findings: Sequence[Finding]) -> RunReport:
    """The most important finding gives the verdict."""
    if not findings:
        return report
    ordered = [
        dataclasses.replace(finding, culprit=finding.culprit[:_MOST_CULPRIT_CHARS])
        for finding in sorted(
            findings, key=lambda f: -f.severity * (0.7 if f.cause == "unexplained" else 1)
        )
    ]
    first = ordered[0]
    return dataclasses.replace(
        report, verdict=first.cause, summary=first.summary, findings=tuple(ordered)
    )


def _too_short(updates: float, seconds: float, timeline: Timeline) -> str:
    summary = (
        f"Only {updates:.0f} updates over {duration(seconds)} were recorded. A verdict needs at "
        f"least {LIMITS.least_updates} updates and {LIMITS.least_seconds:g} s."
    )
    if not updates and timeline.process:
        summary += " If no logger shows them, name them with `run --update MODULE:FUNCTION`."
    return summary


def _with_what_grows(finding: Finding, growing: Sequence[Grower]) -> Finding:
    """Link a slowdown to a growing container, if the slow code names it or collects it."""
    if finding.symptom != "slowdown" or finding.cause != "other":
        return finding
    function, line = finding.evidence.get("function"), finding.evidence.get("line", 0)
    # Time in an operator such as `in` is sampled at the next call, which may be a line further on.
    lines = {f"{function}:{line - back}" for back in range(3) if " -> " not in finding.culprit}
    for grower in sorted(growing, key=lambda g: lines.isdisjoint(g.holder.used_by.split())):
        rate = f"{grower.title}, {grower.rate(grower.curve.an_update * grower.item_bytes)}"
        users = grower.holder.used_by.split()
        if finding.culprit == "garbage collection" or not lines.isdisjoint(users):
            return dataclasses.replace(finding, culprit=f"{finding.culprit} over {rate}")
        if function in users:
            return dataclasses.replace(finding, summary=f"{finding.summary} It uses {rate}.")
    return finding


def _with_likely_holder(finding: Finding, findings: Sequence[Finding], late: Sample) -> Finding:
    """Memory with no holder in sight may be held where the census cannot look."""
    if finding.evidence.get("held_by") != UNKNOWN_HOLDER:
        return finding
    for other in findings:
        if other.cause == "logging" and other.symptom == "slowdown":
            return dataclasses.replace(
                finding,
                summary=f"{finding.summary} It may be the copies that the slowing logger makes.",
                severity=min(finding.severity, other.severity / 2),
            )
    if late.user_threads:
        doubt = f"Before Python 3.13, the locals of thread {top(late.user_threads)} are not seen."
        return dataclasses.replace(finding, summary=f"{finding.summary} {doubt}")
    return finding


def _pace(pair: Comparison, samples: Sequence[Sample], updates: float, seconds: float) -> Pace:
    early, late = (
        {name: pair.milliseconds(t / part.steps) for name, t in account(part).by_group().items()}
        for part in (pair.early, pair.late)
    )
    early_ms, late_ms = (pair.milliseconds(s.step_seconds) for s in (pair.early, pair.late))
    return Pace(early_ms, late_ms, pair.late.step_seconds, early, late, updates, seconds, samples)
