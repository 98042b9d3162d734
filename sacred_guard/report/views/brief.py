"""The closing lines of `run`. Every run ends with them, so this imports no library."""

from __future__ import annotations

from ...model.results import CheckResult
from . import MEANINGS, printable, sweeps

_MAX_RUNS = 3


def brief(report: CheckResult) -> str:
    """Give a few plain lines on each of the worst runs."""
    several = len(report.runs) > 1
    lines = [sweeps.headline(report)] if several else []
    for row in sweeps.rows(report)[:_MAX_RUNS]:
        run = row.run
        if several and not run.findings:
            break
        where = f" in {row.name}" if several else ""
        lines.append(f"Verdict: {run.verdict} ({MEANINGS[run.verdict]}){where}")
        if run.findings:
            worst = run.findings[0]
            lines += [f"  {line}" for line in (worst.culprit, worst.summary, worst.advice)]
        else:
            lines.append(f"  {run.summary}")
        if run.ending:
            lines.append(f"  {run.ending.summary}")
    return "\n".join(map(printable, lines))
