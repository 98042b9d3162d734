"""The closing lines of `run`. Every run ends with them, so this imports no library."""

from __future__ import annotations

from collections.abc import Iterator

from ...model.results import CheckResult, RunResult
from . import meaning, printable, savings, sweeps

_MAX_RUNS = 3


def brief(report: CheckResult) -> str:
    """Give a few plain lines on each of the worst runs."""
    several = len(report.runs) > 1
    lines = [sweeps.headline(report)] if several else []
    for row in sweeps.rows(report)[:_MAX_RUNS]:
        run = row.run
        if several and not (run.findings or run.savings):
            continue
        where = f" in {row.name}" if several else ""
        lines.append(f"Verdict: {run.verdict} ({meaning(run)}){where}")
        lines += _conclusions(run)
        if run.ending:
            lines.append(f"  {run.ending.summary}")
    return "\n".join(map(printable, lines))


def _conclusions(run: RunResult) -> Iterator[str]:
    """Give every finding, and the largest saving."""
    largest = run.savings[:1]
    advised = savings.without_their_cure(run, [each for each in largest if not each.is_a_finding])
    for finding in run.findings:
        yield from (f"  {finding.culprit}", f"    {finding.summary}")
        if finding in advised:
            yield f"    {finding.advice}"
    if not run.findings:
        yield f"  {run.summary}"
    for saving in largest:
        if saving.is_a_finding:
            yield f"  Largest saving: {saving.culprit}, as above. {savings.promise(saving)}"
        else:
            yield f"  Largest saving: {savings.title(saving)}"
            yield from (f"    {saving.summary}", f"    {saving.advice} {savings.promise(saving)}")
