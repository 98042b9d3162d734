"""The JSON that `--json` prints."""

from __future__ import annotations

import dataclasses
from typing import Any

from ..model import Report, RunReport

SCHEMA = 1


def report_data(report: Report) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "runs": list(map(run_data, report.runs)),
        "unreadable": list(map(dataclasses.asdict, report.unreadable)),
        "skipped": list(map(dataclasses.asdict, report.skipped)),
    }


def run_data(run: RunReport) -> dict[str, Any]:
    pace = run.pace
    return {
        "path": run.path,
        "verdict": run.verdict,
        "summary": run.summary,
        "findings": [
            {
                name: value
                for name, value in dataclasses.asdict(finding).items()
                if name not in ("severity", "share_now") and value is not None
            }
            for finding in run.findings
        ],
        "notes": list(map(dataclasses.asdict, run.notes)),
        "guard_problems": list(run.problems),
        "source": run.timeline.source if run.timeline else None,
        "pace": pace
        and {
            "updates": round(pace.updates),
            "seconds": round(pace.seconds, 3),
            "early_ms": round(pace.early_ms, 3),
            "late_ms": round(pace.late_ms, 3),
            "early_parts_ms": {name: round(ms, 3) for name, ms in pace.early_parts.items()},
            "late_parts_ms": {name: round(ms, 3) for name, ms in pace.late_parts.items()},
        },
    }
