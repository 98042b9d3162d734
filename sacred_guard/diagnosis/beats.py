"""Whether the heartbeat of an unguarded Sacred run slowed it, judged from update times alone."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median

from ..model import BeatHistory, Finding, Sample
from . import series
from .accounting import Comparison, top
from .thresholds import LIMITS

_LEAST_STALLS = 3
#: How far the estimate of a beat's cost may be off, on a machine that is not known.
_SIZE_TOLERANCE = 4


def heartbeat_finding(history: BeatHistory, blocks: Sequence[Sample]) -> Finding | None:
    """Both must fit: stalls one interval apart, and each as long as rewriting the files takes."""
    updates = history.late_updates
    if len(updates) < LIMITS.least_updates:
        return None
    paces = sorted(seconds / steps for _, seconds, steps in updates)
    fast = paces[len(paces) // 10]
    span = updates[-1][0] - updates[0][0] + updates[0][1]
    pair = Comparison(*series.early_and_late(blocks))
    estimate = sum(history.rewritten.values()) * 0.9
    usual = fast * median(steps for _, _, steps in updates)
    stalls = _stalls(updates, fast, estimate / _SIZE_TOLERANCE / 2, history.interval)
    if len(stalls) < _LEAST_STALLS or usual > history.interval:
        return None

    # Sacred waits one interval from the end of a beat to the start of the next.
    rests = [later[0] - first[1] for first, later in zip(stalls, stalls[1:])]
    slack = 0.15 * history.interval
    on_time = [
        -2 * usual - slack - estimate / 4 <= rest - history.interval <= slack + usual + estimate / 4
        for rest in rests
    ]
    lost = sum(excess for _, _, excess in stalls)
    if usual > history.interval / 4:
        # Updates hardly fit between beats, so stalls run together. Their total must fit instead.
        size = history.interval * lost / max(span - lost, 1e-9)
        pattern_fits = fast < 1.4 * history.early_pace and sum(on_time) >= 0.6 * len(rests)
    else:
        size = median(excess for _, _, excess in stalls)
        pattern_fits = sum(on_time) >= 0.7 * len(rests)
    share = lost / span
    if not pattern_fits or share < LIMITS.logging_share:
        return None
    if not 1 / _SIZE_TOLERANCE <= size / estimate <= _SIZE_TOLERANCE:
        return None
    if pair.ratio < 1 + share / 3:
        return None  # A beat's cost grows with the history. Stalls that do not are something else.

    others = (fast - history.early_pace) / pair.added
    explained = min(1.0, max(0.0, 1 - others))
    return Finding(
        "slowdown",
        "logging",
        f"Sacred heartbeat: {top(history.rewritten)}",
        f"{pair.sentence()}. Stalls come one heartbeat interval ({history.interval:g} s) "
        f"apart, and their size fits what each beat rewrote. They take {share:.0%} of the time "
        "late in the run.",
        "Add `import sacred_guard.patch`, or raise --beat-interval.",
        {
            **pair.evidence(explained * pair.added),
            "share": round(share, 2),
            "stall_ms": round(1000 * size, 1),
            "estimated_beat_ms": round(1000 * estimate, 1),
        },
        share,
    )


def _stalls(
    updates: Sequence[tuple[float, float, float]], fast: float, least: float, interval: float
) -> list[tuple[float, float, float]]:
    """Runs of slow updates, as their start, their end and the time that they lost."""
    stalls: list[tuple[float, float, float]] = []
    for end, seconds, steps in updates:
        if seconds > 1.8 * fast * steps:
            start, excess = end - seconds, seconds - fast * steps
            # Where updates hardly fit between beats, one fast update already parts two stalls.
            usual = fast * steps
            within = min(interval / 10, 2 * usual) if usual < interval / 4 else 0
            if stalls and start - stalls[-1][1] <= within + 1e-9:
                start, _, earlier = stalls.pop()
                excess += earlier
            stalls.append((start, end, excess))
    return [stall for stall in stalls if stall[2] >= least]
