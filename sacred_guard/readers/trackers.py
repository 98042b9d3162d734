"""Tells how an unguarded run ended, from the status that its tracker stored."""

from __future__ import annotations

import contextlib
import datetime
from collections.abc import Mapping
from typing import Any

from ..model.recorded.endings import EndingKind, RunState, kind_of_error

#: A Sacred run is presumed dead once it has missed this many beats, and been silent this long.
_MISSED_BEATS, _MIN_SILENCE_SECONDS = 6, 300.0
_MAX_ERROR_CHARS = 300
#: By name in a database, and by number in files. MLflow leaves a run that died as RUNNING for ever,
#: so that status tells nothing.
_MLFLOW: dict[str, EndingKind] = {
    "FINISHED": "finished",
    "FAILED": "failed",
    "KILLED": "interrupted",
}
_MLFLOW |= {"3": "finished", "4": "failed", "5": "interrupted"}


def sacred_state(entry: Mapping[str, Any], beat_seconds: float) -> RunState | None:
    """`entry` is the content of run.json, or the run's document."""
    status, trace = entry.get("status"), entry.get("fail_trace")
    if status == "FAILED":
        last = str(trace[-1]).strip() if isinstance(trace, list) and trace else ""
        return RunState(kind_of_error(last), " ".join(last.split())[:_MAX_ERROR_CHARS])
    if status == "RUNNING":
        silence = _seconds_since(entry.get("heartbeat") or entry.get("start_time"))
        if silence is None or not beat_seconds > 0:
            return None
        is_dead = silence > max(_MIN_SILENCE_SECONDS, _MISSED_BEATS * beat_seconds)
        return RunState("killed" if is_dead else "running")
    if status in ("INTERRUPTED", "TIMEOUT"):
        return RunState("interrupted")
    return RunState("finished") if status == "COMPLETED" else None


def mlflow_state(status: str) -> RunState | None:
    return RunState(_MLFLOW[status]) if status in _MLFLOW else None


def _seconds_since(moment: object) -> float | None:
    """Sacred's times are in UTC, as text in files and as dates in MongoDB."""
    with contextlib.suppress(ValueError):
        then = datetime.datetime.fromisoformat(str(moment))
        utc = datetime.timezone.utc
        return (
            datetime.datetime.now(utc) - then.replace(tzinfo=then.tzinfo or utc)
        ).total_seconds()
    return None
