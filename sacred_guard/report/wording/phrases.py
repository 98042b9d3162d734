"""The phrases that findings and notes share."""

from __future__ import annotations

import math
import signal
from collections.abc import Mapping, Sequence

from ...model import Finding, Location, Site, Timeline, Window
from ...model.conclusions.time import Comparison, Part
from ...model.recorded.places import Frame
from ...model.tables import summed
from ...model.trends import Forecast
from ...model.units import duration, number

MAX_CULPRIT_CHARS = 200
_MAX_NAMED = 4

SIGNALS = {-each.value: each.name for each in signal.Signals}  # By exit code.
_PROBLEMS = {
    "slowdown": "training has slowed down",
    "overhead": "a steady cost holds training back",
    "stalls": "training keeps stalling",
    "growth": "{memory} keeps growing",
    "standstill": "training is stuck",
}
_GROUPS = {
    "heartbeat": "heartbeats",
    "log_call": "log calls",
    "logger_thread": "log calls",
    "collection": "garbage collection",
    "core_wait": "waiting for a CPU",
    "thread": "other threads",
    "unseen": "not measured",
}
_GROUPS_OF_ACTIVITIES = {"evaluation": "evaluation", "checkpoint": "saving"}
_KINDS_OF_CODE = {
    "code": "your code",
    "io": "I/O",
    "device": "waiting for the device",
    "data": "data loading",
    "waiting": "waiting for workers",
    "subprocess": "subprocesses",
}


def problem(finding: Finding) -> str:
    """Say in plain words what is wrong, such as "memory keeps growing"."""
    memory = "GPU memory" if finding.identity.resource == "cuda" else "memory"
    if finding.identity.resource == "count":
        return f"{finding.evidence.get('unit', 'resources')} keep piling up"
    if finding.evidence.get("kind") == "out_of_memory":
        return f"{memory} ran out"
    if finding.evidence.get("kind") == "burst":
        return f"{memory} shot up at the end"
    if finding.symptom in ("slowdown", "stalls") and "ended_s" in finding.evidence:
        return "training was slower for a while"
    return _PROBLEMS[finding.symptom].format(memory=memory)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def place_name(place: Frame | Location) -> str:
    return f"{place.function} ({place.file}:{place.line})"


def signed(seconds: float) -> str:
    return f"{'+' if seconds >= 0 else '-'}{duration(abs(seconds))}"


def time_left(forecast: Forecast) -> str:
    """Say when a limit is reached: "in about 12 min (11 min to 13 min)"."""
    latest = f"to {duration(forecast.latest_s)}" if math.isfinite(forecast.latest_s) else "or more"
    return f"in about {duration(forecast.full_in_s)} ({duration(forecast.soonest_s)} {latest})"


def by_group(parts: Mapping[Part, float]) -> dict[str, float]:
    return summed((_group_of(part), amount) for part, amount in parts.items())


def _group_of(part: Part) -> str:
    if part.kind != "code" or part.site is None:
        return _GROUPS[part.kind]
    if part.site.purpose.activity in _GROUPS_OF_ACTIVITIES:
        return _GROUPS_OF_ACTIVITIES[part.site.purpose.activity]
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


def steps_an_update(windows: Sequence[Window]) -> float:
    """How many steps an update holds. Reports speak of steps alone, as their charts do."""
    steps, updates = sum(each.steps for each in windows), sum(each.updates for each in windows)
    return steps / updates if steps > 0 and updates else 1


def change(pair: Comparison) -> str:
    """Say how the pace changed: "A step went from 78 ms to 226 ms"."""
    early, late = pair.early.window.step_seconds, pair.late.window.step_seconds
    text = f"A step went from {duration(early)} to {duration(late)}"
    if abs(pair.machine - 1) > 0.1:
        text += f" ({duration(late / pair.machine)} at the machine's earlier speed)"
    return text


def is_from_the_start(onset_s: float, run_seconds: float) -> bool:
    """Whether an onset is too early to be told from the start of the run."""
    return onset_s <= max(1, run_seconds / 50)


def moment(seconds: float) -> str:
    """A time into the run, such as "hour 14"."""
    for unit, scale, least in (("day", 86_400, 4), ("hour", 3_600, 2), ("minute", 60, 2)):
        if seconds >= least * scale:
            return f"{unit} {seconds / scale:.{int(seconds < 10 * scale)}f}"
    return f"second {round(seconds, 1 if seconds < 10 else 0):g}"


def times_as_slow(ratio: float) -> str:
    return _ratio(ratio, "slow")


def how_much_faster(ratio: float) -> str:
    return _ratio(ratio, "fast")


def _ratio(ratio: float, way: str) -> str:
    if ratio >= 1.95:
        return f"{number(round(ratio, 1))} times as {way}"
    return f"{ratio - 1:.0%} {way}er"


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


def some_of(count: int, total: int, noun: str) -> str:
    return f"the {noun}" if total == 1 else f"{count} of {counted(total, noun)}"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")
