"""Divides the training thread's time among the parts that took it."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from operator import attrgetter

from ...model import Site, Window, merge
from ...model.conclusions.time import Comparison, Kind, Part, Stretch, only
from ...model.tables import scaled, summed, top
from .. import policy


def account(window: Window) -> dict[Part, float]:
    """The seconds of each part. They do not overlap, and they add up to the window's time."""
    beats = _lost_to_beats(window)
    # Another thread takes the GIL, which shows as being blocked, or it takes the core.
    blocked = max(0.0, window.blocked - beats)
    core_wait = max(0.0, (window.cpu_wait or 0) - max(0.0, beats - window.blocked))
    calls = sum(window.calls.values()) * max(0.0, 1 - beats / window.seconds)
    writing, threading = sum(window.logger_threads.values()), sum(window.user_threads.values())
    writing_with_gil = min(writing, max(0.0, blocked - calls))
    writers = writing_with_gil * min(1.0, (window.cpu or 0) / window.seconds)
    threads = min(threading, max(0.0, blocked - calls - writers))
    stolen = min(_stolen(window), blocked - writers - threads)

    # A log call is timed by the wall clock, so a wait for a core inside it is part of logging.
    runnable = (window.cpu or 0) + core_wait
    core_wait -= core_wait * min(1.0, calls / runnable) if runnable else 0
    if fills_its_cores(window):  # Then the wait for one is a wait for the logger's threads.
        displaced = min(core_wait, writing - writing_with_gil)
        core_wait, writers = core_wait - displaced, writers + displaced

    parts = {
        **_named("heartbeat", window.beat_parts, beats),
        **scaled(_log_calls(window), calls),
        **_named("logger_thread", window.logger_threads, writers),
        **_named("thread", window.user_threads, threads),
        Part("collection"): min(window.gc or 0, window.seconds),
        Part("core_wait"): core_wait + stolen,
    }
    rest = max(0.0, window.seconds - sum(parts.values()))
    sampled = {part_at(site): seconds for site, seconds in _sampled(window, rest).items()}
    entries = (*parts.items(), *(sampled or {Part("unseen"): rest}).items())
    return summed(entry for entry in entries if entry[1] > 0)


def _sampled(window: Window, seconds: float) -> dict[Site, float]:
    """Divide the seconds that no timer accounts for among the sampled sites.

    Stalls are timed, so their samples need only say where that time went, and not how much it was.
    Only the part of it that the other timers may hold is left to the samples.
    """
    stalled = window.stall_sites
    calm = {site: t - stalled.get(site, 0) for site, t in window.sites.items()}
    calm = {site: t for site, t in calm.items() if t > 0}
    if not (stalled and calm):
        return scaled(window.sites, seconds)
    by_samples = seconds * sum(stalled.values()) / sum(window.sites.values())
    least, most = window.stall_seconds - (window.seconds - seconds), window.stall_seconds
    in_stalls = min(max(by_samples, least), most, seconds)
    return summed([*scaled(stalled, in_stalls).items(), *scaled(calm, seconds - in_stalls).items()])


def fills_its_cores(window: Window) -> bool:
    available = (window.cores or math.inf) * window.seconds
    return (window.job_cpu or 0) > policy.BUSY_SHARE * available


def sampling_error(share: float, window: Window) -> float:
    """The standard error of a share of a window's stack samples."""
    return math.sqrt(max(0.0, share * (1 - share)) / max(1, window.stack_samples))


def part_at(site: Site) -> Part:
    return Part("log_call", site.callee, site) if site.kind == "logging" else Part("code", "", site)


def _named(kind: Kind, table: Mapping[str, float], total: float) -> dict[Part, float]:
    return {Part(kind, name): seconds for name, seconds in scaled(table, total).items()}


def _log_calls(window: Window) -> dict[Part, float]:
    placed = summed((site.callee, seconds) for site, seconds in window.call_sites.items())
    parts = {Part("log_call", site.callee, site): t for site, t in window.call_sites.items()}
    for name, seconds in window.calls.items():
        parts[Part("log_call", name)] = max(0.0, seconds - placed.get(name, 0))
    return parts


def _stolen(window: Window) -> float:
    """The thread's part of the machine's mean stolen time, which it loses only as it runs."""
    steal = window.steal or 0
    return steal * min(1.0, (window.cpu or 0) / max(window.seconds - steal, 1e-9))


def _lost_to_beats(window: Window) -> float:
    """How much less got done while beats ran. It cannot much exceed what they took themselves."""
    work = sum(window.beat_parts.values())
    if not work:
        return 0
    outside = window.seconds - window.beat_seconds
    busy = ((window.cpu or 0) - window.cpu_during_beats) / outside if outside > 0 else 1
    busy = min(1.0, max(busy, 1e-6))
    clear_steps = window.steps - window.overlapped_steps
    has_clear_updates = clear_steps * window.updates >= policy.MIN_WINDOWS * window.steps > 0
    if busy < policy.BUSY_SHARE and has_clear_updates:
        # A thread that mostly waits has little CPU time to lose, so its updates are compared.
        pace = (window.seconds - window.overlapped_seconds) / clear_steps
        lost = window.overlapped_seconds - window.overlapped_steps * pace
    else:
        lost = window.beat_seconds * busy - window.cpu_during_beats
    return max(0.0, min(lost, policy.MAX_BEAT_OVERRUN * work, window.seconds))


def awaited(stretch: Stretch) -> dict[Part, float]:
    """The seconds for which the training thread waited for each line of another thread."""
    window = stretch.window
    shares = scaled(window.sites, window.seconds)
    waited = sum(seconds for site, seconds in shares.items() if site.kind == "waiting")
    lines = scaled(window.awaited_sites, waited)
    return summed((part_at(site), seconds) for site, seconds in lines.items() if not site.waits)


def stretch_of(windows: Sequence[Window]) -> Stretch:
    whole = merge(windows)
    return Stretch(windows[0].start, whole, account(whole))


def gainer(pair: Comparison) -> tuple[Part, float]:
    """The line that gained most in the function that gained most, and that function's gain."""
    return heaviest(only(pair.gains(), "code"))


def heaviest(
    table: Mapping[Part, float], group_of: Callable[[Part], Hashable] = attrgetter("function")
) -> tuple[Part, float]:
    """The heaviest part of the heaviest group, and the total of that group."""
    if not table:
        return Part("unseen"), 0
    groups = summed((group_of(part), amount) for part, amount in table.items())
    group = top(groups)
    return top({p: amount for p, amount in table.items() if group_of(p) == group}), groups[group]
