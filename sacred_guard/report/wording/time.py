"""Words a fault of time: its culprit, what it did and will do, and the fix."""

from __future__ import annotations

import math
from typing import Any

from ...model import Finding, Location
from ...model.conclusions.job import Diagnosis
from ...model.conclusions.time import LOGGING, PaceRise, TimeFault
from ...model.units import duration, number
from . import advice, growth
from .phrases import (
    MAX_CULPRIT_CHARS,
    change,
    is_from_the_start,
    line,
    moment,
    process_name,
    process_names,
    some_of,
    steps_an_update,
    times,
    times_as_slow,
    update_ms,
)

#: A wait is said to be for I/O if this many more bytes moved in each added second.
_DISK_BYTES_A_SECOND = 1e6
_RECORD_NEXT = "Run it again as `sacred-guard run --watch-only SCRIPT`, and check that run."
_FIXED_BEAT_PARTS = ("FileStorage", "Mongo", "captured")
_CORE = "waiting for a CPU"
_FEWER_THREADS = "Lower OMP_NUM_THREADS, torch.set_num_threads() or the number of workers."
_LOG_LESS = "Make that call less often, such as every 100th step, or give it less data."

#: For each kind of culprit other than a line: its title, its name in a sentence, and the fix.
_CULPRITS = {
    "heartbeat": (
        "Sacred heartbeat: {name}",
        "logging",
        "Make that part cheaper, or raise --beat-interval.",
    ),
    "log_call": ("{name}", "logging", _LOG_LESS),
    "logger_thread": ("{name}", "logging", "Log less often, or log less data."),
    "collection": (
        "garbage collection",
        "garbage collection",
        "Each full collection visits every live object. Keep fewer small objects (use arrays), "
        "call gc.freeze() after loading, and remove any gc.collect() from the loop.",
    ),
    "thread": (
        "another thread of this program: {name}",
        "waiting for that thread or for the GIL",
        "Move that thread's work to a process, or make it cheaper.",
    ),
    "rival": (
        "CPU contention with another process{bracketed}",
        _CORE,
        "Give each job its own cores (taskset), or run fewer jobs at once.",
    ),
    "steal": (
        "CPU contention with other virtual machines on the host (steal time)",
        _CORE,
        "Move the job to a host with dedicated cores.",
    ),
    "quota": (
        "CPU throttling by the cgroup quota of {cores} cores",
        _CORE,
        "Raise the quota, or use no more threads and workers than it has cores.",
    ),
    "own_threads": (
        "CPU oversubscription: more busy threads than the job has cores ({cores})",
        _CORE,
        _FEWER_THREADS,
    ),
    "own_workers": (
        "CPU oversubscription: more busy worker processes than the job has cores ({cores})",
        _CORE,
        _FEWER_THREADS,
    ),
    "gpu_rival": (
        "GPU contention with another process{bracketed}",
        "that process's work on the GPU",
        "Give each job its own GPU (CUDA_VISIBLE_DEVICES).",
    ),
    "machine": (
        "the machine itself, on which a fixed task slowed too",
        "the machine's speed",
        "Check its cooling and power settings, and what else runs on the same host.",
    ),
}
_ADVICE_BY_REASON = {
    "subprocess": "Start that process once, or ask less often, or ask a library in this process.",
    "log_value": "Work out that value less often, such as every 100th step.",
    "straggler": "Share that work among the ranks, or take it out of the loop.",
    "beat_pattern": "Add `import sacred_guard.patch`, or raise --beat-interval.",
}


def finding(fault: TimeFault, diagnosis: Diagnosis) -> Finding:
    summary = _rise(fault, fault.rise, diagnosis) if fault.rise else _steady_cost(fault)
    return Finding(
        fault.symptom,
        fault.cause,
        _culprit(fault)[:MAX_CULPRIT_CHARS],
        summary,
        _advice(fault),
        _evidence(fault, diagnosis.shown.timeline.origin),
        fault.severity,
        (fault.container and fault.container.location) or _location(fault),
        _share_now(fault),
        fault.identity,
    )


def _shows_in_the_pace(rise: PaceRise) -> bool:
    return rise.comparison.ratio >= math.sqrt(rise.ratio)


def _share_now(fault: TimeFault) -> float:
    """The share of a late step that the fix would remove.

    The fit ends above the mean of the late stretch, which is what the summary gives. A fix must
    not seem to win back more than the summary says the culprit added.
    """
    if fault.rise and _shows_in_the_pace(fault.rise):
        added = max(0.0, 1 - 1 / fault.rise.comparison.ratio)
        is_apportioned = fault.cause != "unexplained" and not fault.reason
        return min(fault.share_now, added * (fault.explained if is_apportioned else 1))
    return fault.share_now


def _culprit(fault: TimeFault) -> str:
    part = fault.culprit
    if fault.cause == "unexplained":
        title = "no single cause" if part.site else "cause unknown"
    elif part.site and part.kind == "code":
        title = line(part.site)
    elif part.site and (part.site in fault.whole.window.sites or fault.reason == "awaited"):
        # It was sampled, and not timed.
        title = f"{part.name} from {part.site._replace(callee='')}"
    else:
        title = _CULPRITS[part.kind][0].format(
            name=part.name,
            bracketed=f" ({part.name})" if part.name else "",
            cores=number(fault.whole.window.cores or 1),
        )
    if fault.container:
        title += f" over {growth.describe(fault.container, steps_an_update([fault.whole.window]))}"
    if fault.reason == "awaited":
        title += ", on another thread"
    if fault.workers:
        count, total = fault.workers
        return f"{title}, in {some_of(count, total, fault.timeline.role)}"
    names = process_names(fault.shared_by)
    return title if names == "main process" else f"{names}: {title}"


def _subject(fault: TimeFault) -> str:
    part = fault.culprit
    if fault.workers or fault.reason == "awaited":
        return "the wait for that work"
    return part.site.function if part.site and part.kind == "code" else _CULPRITS[part.kind][1]


def _steady_cost(fault: TimeFault) -> str:
    window, share = fault.whole.window, f"{fault.share:.0%}"
    if fault.reason == "straggler":
        return (
            f"This takes {share} more of its time than on any other rank, and the others spend "
            f"{fault.figures['others_wait']:.0%} of theirs waiting."
        )
    subject = {
        "subprocess": "starting a process and waiting for it",
        "log_value": "working out a value for a log call",
    }.get(fault.reason) or _subject(fault)
    lost = f"{duration(round(fault.lost_s, 3))} lost so far."
    if not window.updates:
        return f"While it was watched, {subject} took {share} of the time."
    if fault.symptom == "stalls":
        stall = duration(window.stall_seconds / window.stalls)
        stalls = f"Training stalled {times(window.stalls)} for about {stall}"
        return f"{stalls}, and {subject} took {share} of the time; {lost}"
    return (
        f"A step takes {duration(window.step_seconds)}, and {subject} takes {share} of it; {lost}"
    )


def _rise(fault: TimeFault, rise: PaceRise, diagnosis: Diagnosis) -> str:
    onset = rise.onset - diagnosis.shown.timeline.origin
    if rise.ended:
        when = f"from {moment(onset)} to {moment(rise.ended - diagnosis.shown.timeline.origin)}"
    else:
        is_early = is_from_the_start(onset, fault.whole.window.seconds)
        when = "since the start" if is_early else f"since {moment(onset)}"
    how = " as its stalls grew" if fault.symptom == "stalls" else ""
    if _shows_in_the_pace(rise):
        opening = f"{change(rise.comparison)}{how}, {times_as_slow(rise.comparison.ratio)}, {when}"
    else:
        opening = (
            f"One cost has made steps {times_as_slow(rise.ratio)} {when}, though other changes "
            "hide some of that in the pace"
        )
    sentences = [f"{opening}; {duration(rise.lost_s)} lost.", _cause(fault, rise)]
    return " ".join([*sentences, _forecast(fault, rise, diagnosis.remaining_s)]).rstrip()


def _cause(fault: TimeFault, rise: PaceRise) -> str:
    site, explained = fault.culprit.site, f"{fault.explained:.0%}"
    if fault.reason == "beat_pattern" and fault.timeline.beat_history:
        return (
            f"Stalls come one heartbeat interval ({fault.timeline.beat_history.interval:g} s) "
            f"apart, their size fits what each beat rewrote, and they now take {fault.share:.0%} "
            "of the time."
        )
    if fault.reason == "observed" and (site or fault.cause != "unexplained"):
        where = f"in {line(site)}" if site and fault.culprit.kind == "code" else _subject(fault)
        doubt = ", but what it took earlier is not known" * (fault.cause == "unexplained")
        return f"{fault.share:.0%} of a step is now {where}{doubt}."
    if fault.cause == "unexplained":
        if site is None:
            return "What was recorded does not show why."
        if fault.reason == "in_proportion":
            return (
                f"Most of the time is in {line(site)}, but the code around it grew in proportion. "
                "So an update may only hold more work, as when episodes lengthen."
            )
        return (
            "Logging is not the cause. The added time is spread out: its largest part, "
            f"{explained}, is in {line(site)}."
        )
    how, pair = "", rise.comparison
    if fault.culprit.kind == "code" and not (fault.workers or fault.reason) and pair.is_waiting:
        moved = pair.gain(pair.early.window.io_bytes or 0, pair.late.window.io_bytes or 0)
        added = pair.gain(pair.early.window.seconds, pair.late.window.seconds)
        is_disk = moved > _DISK_BYTES_A_SECOND * added
        how = ", waiting for I/O" if is_disk else ", waiting rather than computing"
    subject = _subject(fault)
    if site and subject == site.function:
        subject = "the script's top level" if subject == "<module>" else f"{subject}()"
    return f"{explained} of the added time goes to {subject}{how}."


def _forecast(fault: TimeFault, rise: PaceRise, remaining: float | None) -> str:
    if rise.ended:
        is_stage_over = rise.ended >= fault.whole.end
        return "That stage of the run is over." if is_stage_over else "It has recovered since."
    ahead = fault.whole.window.seconds if remaining is None else remaining
    if rise.growth is None or ahead * rise.growth.high < 0.01 * rise.ratio:
        return ""
    early = rise.comparison.early.window.step_seconds
    low, high = (duration(early * ahead * rate) for rate in (rise.growth.low, rise.growth.high))
    more = f"up to {high}" if rise.growth.low <= 0 or low == high else f"between {low} and {high}"
    when = f"the {duration(ahead)} left" if remaining else f"the next {duration(ahead)}"
    return f"If it goes on, {when} will add {more} to a step."


def _advice(fault: TimeFault) -> str:
    part = fault.culprit
    process = fault.timeline.process
    if fault.container:
        return advice.for_container(fault.container)
    if fault.reason == "in_proportion":
        return "Log against the count of environment steps or samples, so that like is compared."
    if fault.cause == "unexplained":
        return "Record a longer run with `--sample-hz 100`." if process else _RECORD_NEXT
    if specific := part.site and fault.reason != "straggler" and advice.for_site(part.site):
        return specific
    if fault.reason in _ADVICE_BY_REASON:
        return _ADVICE_BY_REASON[fault.reason]
    has_fix = part.kind == "heartbeat" and part.name.startswith(_FIXED_BEAT_PARTS)
    if has_fix and (process is None or process.watch_only):
        how = "Run without --watch-only, or add" if process else "Add"
        return f"{how} `import sacred_guard.patch`."
    if part.kind != "code":
        return _CULPRITS[part.kind][2]
    if fault.rise is None:
        return "Do that less often, or on a background thread."
    if part.is_a_wait:
        return "Look at what that line waits for: it is the other side that has become slower."
    if fault.rise.is_sudden:
        return "Look for what changed for that line then, such as a cache, a disk or a server."
    if fault.symptom == "stalls":
        return (
            "Look for what makes that work longer each time. If it has to grow, do it less often."
        )
    return "Look at that line for work that grows with the run, such as going over a whole history."


def _location(fault: TimeFault) -> Location | None:
    site = fault.culprit.site
    if site is None or not site.file or fault.cause == "unexplained":
        return None
    return fault.timeline.location(site)


def _evidence(fault: TimeFault, origin: float) -> dict[str, Any]:
    window, site, rise = fault.whole.window, fault.culprit.site, fault.rise
    evidence: dict[str, Any] = {"share": round(fault.share, 2), "lost_s": round(fault.lost_s, 3)}
    evidence["onset_s"] = round(max(0.0, (rise.onset if rise else fault.whole.start) - origin), 1)
    if rise:
        pair = rise.comparison
        evidence |= {
            "early_ms": round(update_ms(pair, pair.early.window.step_seconds), 3),
            "late_ms": round(update_ms(pair, pair.late.window.step_seconds), 3),
            "explained": round(fault.explained, 2),
        }
        if rise.ended:
            evidence["ended_s"] = round(rise.ended - origin, 1)
        if fault.culprit.kind in (*LOGGING, "collection") and not fault.reason:
            kinds = LOGGING if fault.cause == "logging" else (fault.culprit.kind,)
            evidence["early_share"] = round(pair.early.share_in(kinds), 2)
    elif window.updates:
        evidence["update_ms"] = round(1000 * window.seconds / window.updates, 3)
    if fault.symptom == "stalls":
        evidence["stalls"] = window.stalls
    if site and fault.culprit.kind == "code" and fault.cause != "unexplained":
        evidence |= {"function": site.function, "line": site.line, "kind": site.kind}
        evidence["waiting"] = fault.is_waiting
    if (name := process_name(fault.timeline)) != "main process":
        evidence["process"] = name
    return evidence | {name: round(value, 2) for name, value in fault.figures.items()}
