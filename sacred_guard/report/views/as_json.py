"""The JSON that `--json` prints."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

from ...model import Finding
from ...model.changes import Change, TimeChange
from ...model.findings import Saving
from ...model.results import CheckResult, Pace, RunResult
from ..wording import change as wording
from . import costs, sweeps

SCHEMA = 1
_MAX_LINES = 10


def report_data(report: CheckResult) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "runs": list(map(run_data, report.runs)),
        "unreadable": list(map(dataclasses.asdict, report.unreadable)),
        "skipped": list(map(dataclasses.asdict, report.skipped)),
        "sweep": sweeps.sweep_data(report) if len(report.runs) > 1 else None,
    }


def run_data(run: RunResult) -> dict[str, Any]:
    return {
        "path": run.path,
        "verdict": run.verdict,
        "summary": run.summary,
        "findings": list(map(finding_data, run.findings)),
        "ending": run.ending and dataclasses.asdict(run.ending),
        "peak_bytes": run.peak_bytes and round(run.peak_bytes),
        "notes": list(map(dataclasses.asdict, run.notes)),
        "guard_problems": list(run.problems),
        "source": run.timeline.source if run.timeline else None,
        "pace": run.pace and _pace_data(run, run.pace),
        "phases": {name: round(share, 4) for name, share in run.activities.items()},
        "savings": list(map(_saving_data, run.savings)),
    }


def finding_data(finding: Finding) -> dict[str, Any]:
    return {
        name: value
        for name, value in dataclasses.asdict(finding).items()
        if name not in ("severity", "share_now", "identity") and value is not None
    }


def _saving_data(saving: Saving) -> dict[str, Any]:
    data = dataclasses.asdict(saving)
    del data["is_a_finding"]
    return data | {"share": round(saving.share, 2), "speed_up": round(saving.speed_up, 2)}


def _pace_data(run: RunResult, pace: Pace) -> dict[str, Any]:
    step = costs.of_step(pace)
    return {
        "updates": round(pace.updates),
        "counted": pace.counted,
        "seconds": round(pace.seconds, 3),
        "early_ms": round(pace.early_ms, 3),
        "late_ms": round(pace.late_ms, 3),
        "early_parts_ms": {name: round(ms, 3) for name, ms in pace.early_parts.items()},
        "late_parts_ms": {name: round(ms, 3) for name, ms in pace.late_parts.items()},
        **_step_times(step),
        "early_steps_per_s": 1 / step.early if step.early else None,
        "late_steps_per_s": 1 / step.late,
        "lines": [
            {
                "file": line.site.file,
                "line": line.site.line,
                "function": line.site.function,
                "source": line.source,
                "callee": line.site.callee,
                "kind": line.site.kind,
                "approximate": line.site.approximate,
                **_step_times(line.cost),
            }
            for line in costs.by_line(run)[:_MAX_LINES]
        ],
    }


def _step_times(cost: costs.Cost) -> dict[str, float]:
    return {
        "early_step_ms": round(1000 * cost.early, 6),
        "late_step_ms": round(1000 * cost.late, 6),
    }


def change_data(change: Change) -> dict[str, Any]:
    speed = change.speed
    return {
        "schema": SCHEMA,
        "outcome": change.outcome,
        "summary": f"{change.outcome.capitalize()}: {wording.summary(change)}",
        "speed_up": change.speed_up,
        "speed_up_range": change.speed_up_range,
        "measured_speed_up": speed and speed.before_seconds / speed.after_seconds,
        "machine": speed and speed.machine and dataclasses.asdict(speed.machine),
        "phases": [
            {"phase": name, **_changed_times(time)}
            for name, time in change.breakdown.phases.items()
        ],
        "lines": [
            {**vars(line.location), "worker": line.role or None, **_changed_times(line.time)}
            for line in change.lines[:_MAX_LINES]
        ],
        "differences": [
            {name: _json_value(value) for name, value in each._asdict().items()}
            for each in change.differences
        ],
        "peak_memory_ratio": change.peak_memory_ratio,
        "before": run_data(change.before),
        "after": run_data(change.after),
    }


def _changed_times(time: TimeChange) -> dict[str, Any]:
    return {
        "before_step_ms": round(1000 * time.before, 6),
        "after_step_ms": round(1000 * time.after, 6),
        "is_sure": time.is_sure,
    }


def _json_value(value: object) -> object:
    """A setting as it is, or as text if JSON has no such value."""
    is_finite = isinstance(value, float) and math.isfinite(value)
    return value if is_finite or value is None or isinstance(value, (int, str)) else str(value)
