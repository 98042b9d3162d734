"""The phrases that findings and notes share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...model import Site, Timeline
from ...model.conclusions.time import Comparison, Part
from ...model.tables import summed
from ...model.units import duration, number

MAX_CULPRIT_CHARS = 200
_MAX_NAMED = 4

_GROUPS = {
    "heartbeat": "heartbeats",
    "log_call": "log calls",
    "logger_thread": "log calls",
    "collection": "garbage collection",
    "core_wait": "waiting for a CPU",
    "thread": "other threads",
    "unseen": "not measured",
}
_KINDS_OF_CODE = {
    "code": "your code",
    "io": "I/O",
    "device": "waiting for the device",
    "data": "data loading",
    "waiting": "waiting for workers",
    "subprocess": "subprocesses",
}


def by_group(parts: Mapping[Part, float]) -> dict[str, float]:
    return summed((_group_of(part), amount) for part, amount in parts.items())


def _group_of(part: Part) -> str:
    if part.kind != "code" or part.site is None:
        return _GROUPS[part.kind]
    # The names of functions may choose this label, where no library has told what the work is.
    hint = part.site.hint
    is_told = part.site.kind not in ("code", "waiting") and hint != "evaluation"
    kind = part.site.kind if is_told else hint or part.site.kind
    return _KINDS_OF_CODE.get(kind, kind)


def line(site: Site) -> str:
    return f"Python code just before {site._replace(callee='')}" if site.approximate else str(site)


def update_ms(pair: Comparison, step_seconds: float) -> float:
    """The time of an update of the late size, so that longer episodes read as no slowdown."""
    return 1000 * step_seconds * pair.late.window.steps / pair.late.window.updates


def change(pair: Comparison) -> str:
    """Say how the pace changed: "Updates went from 78 ms to 226 ms"."""
    early, late = (update_ms(pair, s.window.step_seconds) / 1000 for s in (pair.early, pair.late))
    text = f"Updates went from {duration(early)} to {duration(late)}"
    if abs(pair.machine - 1) > 0.1:
        text += f" (to {duration(late / pair.machine)} at equal machine speed)"
    return text


def moment(seconds: float) -> str:
    """A time into the run, such as "hour 14"."""
    for unit, scale, least in (("day", 86_400, 4), ("hour", 3_600, 2), ("minute", 60, 2)):
        if seconds >= least * scale:
            return f"{unit} {seconds / scale:.{int(seconds < 10 * scale)}f}"
    return f"second {seconds:.0f}"


def times_as_slow(ratio: float) -> str:
    return (
        f"{number(round(ratio, 1))} times as slow" if ratio >= 1.95 else f"{ratio - 1:.0%} slower"
    )


def process_name(timeline: Timeline) -> str:
    rank = "" if timeline.rank is None else f"rank {timeline.rank}"
    worker = timeline.process.worker if timeline.process else ""
    return f"{rank} {worker}".strip() or "main process"


def process_names(timelines: Sequence[Timeline]) -> str:
    names = list(dict.fromkeys(map(process_name, timelines)))
    more = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + (f" and {more} more" if more > 0 else "")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
