"""One verdict for the processes of a job. Each is judged on its own clock, so none need agree."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from ..model import Finding, Note, RunReport, merge
from .accounting import account, summed, top_site
from .process import with_findings
from .thresholds import LIMITS


def combine(reports: Sequence[RunReport]) -> RunReport:
    judged = [report for report in reports if report.pace]
    problems = tuple(dict.fromkeys(problem for report in reports for problem in report.problems))
    if not judged:
        return dataclasses.replace(reports[0], problems=problems)
    findings = [(report, finding) for report in judged for finding in report.findings]
    # A loader's worker is paced by the trainer, so its time matters only if the trainer waits.
    trainer_waits = any(_only_waits(f) for report, f in findings if not _is_loader(report))
    findings = [
        (report, finding)
        for report, finding in findings
        if not _is_loader(report)
        or finding.symptom == "growth"
        or (trainer_waits and finding.symptom == "slowdown" and finding.cause != "unexplained")
    ]
    at_fault = [(r, f) for r, f in findings if not _only_waits(f) and f.symptom != "growth"]
    waiting = [_name(r) for r, f in findings if _only_waits(f)] if at_fault else []
    if at_fault:
        findings = [(r, f) for r, f in findings if not _only_waits(f)]
    if any(_is_loader(r) or _is_worker(r) for r, f in findings if f.symptom == "growth"):
        findings = [(r, f) for r, f in findings if not f.culprit.startswith("memory of child")]
    findings = findings or list(_straggler(judged))

    shown = max(findings, key=lambda entry: entry[1].severity)[0] if findings else _main(judged)
    summary = (
        f"{len(judged)} processes were judged as one run: {', '.join(map(_name, judged[:16]))}."
    )
    if waiting:
        summary += f" {', '.join(dict.fromkeys(waiting))} only waited for the one at fault."
    base = dataclasses.replace(
        shown,
        verdict="healthy",
        summary=f"Nothing worth acting on in {len(judged)} processes.",
        findings=(),
        notes=(
            *(note for note in shown.notes if note.kind != "underused_cores" or len(judged) == 1),
            *([Note("processes", summary)] if len(judged) > 1 else []),
        ),
        problems=problems,
    )
    return with_findings(base, [_labelled(report, finding) for report, finding in findings])


def _only_waits(finding: Finding) -> bool:
    kind = finding.evidence.get("kind")
    return kind in ("communication", "data") or (
        kind == "learner" and bool(finding.evidence.get("waiting"))
    )


def _straggler(reports: Sequence[RunReport]) -> Iterator[tuple[RunReport, Finding]]:
    """A rank that steadily does work which the others do not, while they wait for it."""
    ranks = [
        r
        for r in reports
        if r.timeline and r.timeline.process and r.timeline.process.rank is not None
    ]
    wholes = [merge(report.pace.series) for report in ranks if report.pace]
    shares = [
        summed((site, t / whole.seconds) for site, t in account(whole).sites.items())
        for whole in wholes
    ]
    for position, report in enumerate(ranks if len(ranks) > 1 else ()):
        others = [index for index in range(len(ranks)) if index != position]
        extra = {
            site: share - max(shares[index].get(site, 0) for index in others)
            for site, share in shares[position].items()
            if site.kind not in ("communication", "learner", "evaluation")
        }
        found = top_site(extra)
        waits = min(wholes[index].blocked / wholes[index].seconds for index in others)
        if found and min(found[1], waits) >= LIMITS.straggler_share:
            yield (
                report,
                Finding(
                    "overhead",
                    "other",
                    str(found[0]),
                    f"This takes {found[1]:.0%} more of its time than on any other rank, and the "
                    f"others spend {waits:.0%} of theirs waiting.",
                    "Share that work among the ranks, or take it out of the loop.",
                    {"share": round(found[1], 2)},
                    found[1],
                ),
            )


def _main(reports: Sequence[RunReport]) -> RunReport:
    return next((report for report in reports if not _is_worker(report)), reports[0])


def _name(report: RunReport) -> str:
    process = report.timeline.process if report.timeline else None
    if process is None:
        return "main process"
    rank = [f"rank {process.rank}"] * (process.rank is not None)
    return " ".join([*rank, process.worker]).strip() or "main process"


def _is_worker(report: RunReport) -> bool:
    return "worker" in _name(report)


def _is_loader(report: RunReport) -> bool:
    return "DataLoader" in _name(report)


def _labelled(report: RunReport, finding: Finding) -> Finding:
    name = _name(report)
    if name == "main process":
        return finding
    evidence = {**finding.evidence, "process": name}
    return dataclasses.replace(finding, culprit=f"{name}: {finding.culprit}", evidence=evidence)
