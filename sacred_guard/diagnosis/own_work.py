"""Findings about the program's own time: what is left once the measured costs are taken out."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from ..model import Finding, Note, Sample, Site, merge
from ..units import duration, number
from . import series, trend
from .accounting import Comparison, account, top_site
from .thresholds import LIMITS

RECORD_NEXT = "Run it again as `sacred-guard run --watch-only SCRIPT`, and check that run."
_PHASE_GROUPS = 32
#: A rise in one line's share of the samples, in standard deviations of their noise.
_CLEAR_DEVIATIONS, _LIKELY_DEVIATIONS = 2.8, 1.3
_WORK_KINDS = ("evaluation", "learner", "environment", "communication")


def own_findings(samples: Sequence[Sample]) -> Iterator[Finding | Note]:
    yield from _stalls(series.after_warm_up(samples))
    for _ in range(3):
        phases = _split_at_step(samples)
        if phases is None:
            break
        yield from _phase_note(*phases)
        # The last phase is the one that goes on. If it is too short to judge, the one before.
        samples = phases[1] if _long_enough(phases[1]) else phases[0]
    if _long_enough(samples):
        yield from _slowdown(series.blocks_of(series.after_warm_up(samples)))


def _long_enough(samples: Sequence[Sample]) -> bool:
    whole = merge(samples)
    return (
        len(samples) >= LIMITS.least_samples
        and whole.seconds >= LIMITS.least_seconds
        and whole.updates >= LIMITS.least_updates / 2
    )


def _own_pace(sample: Sample) -> float:
    """Seconds a step. Evaluation is left out: it lengthens as a policy improves."""
    parts = account(sample)
    evaluation = sum(t for site, t in parts.sites.items() if site.kind == "evaluation")
    return max(parts.own - evaluation, 0.02 * sample.seconds) / sample.steps


def _split_at_step(samples: Sequence[Sample]) -> tuple[Sequence[Sample], Sequence[Sample]] | None:
    # Groups of equal count rather than equal time, since a fast first phase is over quickly.
    size = max(1, round(len(samples) / _PHASE_GROUPS))
    groups = [merge(samples[start : start + size]) for start in range(0, len(samples), size)]
    at = trend.single_step([_own_pace(group) for group in groups], LIMITS.phase_step)
    return None if at is None else (samples[: at * size], samples[at * size :])


def _phase_note(before: Sequence[Sample], after: Sequence[Sample]) -> Iterator[Note]:
    pair = Comparison(merge(before), merge(after))
    if pair.ratio < 1:
        yield Note("phase_change", f"{pair.sentence()} after {duration(pair.early.end)}: warm-up.")
        return
    found = top_site(pair.gains(account(pair.early).sites, account(pair.late).sites))
    where = f" The added time is in {found[0]}." if found else ""
    yield Note(
        "phase_change",
        f"{pair.sentence()} in one step, after {duration(pair.early.end)}, as when learning "
        f"starts after a collection phase.{where}",
    )


def _slowdown(blocks: Sequence[Sample]) -> Iterator[Finding | Note]:
    if len(blocks) < 6:
        return
    pair = Comparison(*series.early_and_late(blocks))
    paces = [_own_pace(block) for block in blocks]
    if not _rises(paces) or pair.ratio < 1.1:
        yield from _longer_episodes(pair)
        return
    gain = _own_pace(pair.late) - _own_pace(pair.early)
    gains = pair.gains(account(pair.early).sites, account(pair.late).sites)
    found = top_site({site: t for site, t in gains.items() if site.kind != "evaluation"})
    if pair.share(gain) < 0.35:
        return  # A measured cost rose more, and drags the rest along through the caches.
    standing_out = _share_rise(found[0], pair) if found else 0
    if standing_out < _CLEAR_DEVIATIONS and not _slows_at_equal_machine_speed(blocks, paces):
        rise, machine = trend.rise(paces), _machine_slowdown(blocks)
        if machine**2 >= rise:  # It accounts for half of the rise or more.
            if rise >= LIMITS.diffuse_slowdown:
                summary = f"{pair.sentence()}, but a fixed task slowed too: the machine got slower."
                yield Note("machine_speed", summary)
            return
        is_borne_out = standing_out >= _LIKELY_DEVIATIONS
        if rise / machine < (LIMITS.slowdown if is_borne_out else LIMITS.diffuse_slowdown):
            return
    if _same_pace_on_finer_axis(blocks, pair):
        yield Note("phase_change", f"{pair.sentence()}, but each has more steps, at the same pace.")
    elif trend.levels_off(paces):
        yield Note("phase_change", f"{pair.sentence()}, and then levelled off.")
    else:
        yield _finding(pair, gain, found, standing_out)


def _rises(paces: Sequence[float]) -> bool:
    return trend.rise(paces) >= LIMITS.slowdown and trend.steadiness(paces) >= LIMITS.steadiness


def _share_rise(site: Site, pair: Comparison) -> float:
    """How surely a line took a larger share of the samples, which no change in speed can cause."""
    totals = [sum(s.sites.values()) for s in (pair.early, pair.late)]
    counts = [s.stack_samples for s in (pair.early, pair.late)]
    if min(*totals, *counts) <= 0:
        return 0
    deviations = [0.0]
    for depth in (3, 4):  # The function, and then the line.
        hits = [
            sum(t for other, t in s.sites.items() if other[1:depth] == site[1:depth])
            for s in (pair.early, pair.late)
        ]
        pooled = sum(hits) / sum(totals)
        variance = pooled * (1 - pooled) * sum(1 / count for count in counts)
        rise = hits[1] / totals[1] - hits[0] / totals[0]
        if rise > 0.08 and variance > 0:
            deviations.append(rise / math.sqrt(variance))
    return max(deviations)


def _machine_slowdown(blocks: Sequence[Sample]) -> float:
    """How much slower the updates would be from the machine's speed alone."""
    probes = [block.probe or 0 for block in blocks]
    if not all(probes):
        return 1
    whole = merge(blocks)
    return 1 + max(0.0, trend.rise(probes) - 1) * min(1.0, (whole.cpu or 0) / whole.seconds)


def _slows_at_equal_machine_speed(blocks: Sequence[Sample], paces: Sequence[float]) -> bool:
    """A shared machine flips between speeds. Blocks that ran at the same one leave that out."""
    probes = [block.probe or 0 for block in blocks]
    return trend.matched_rise(paces, probes) >= LIMITS.matched_slowdown


def _same_pace_on_finer_axis(blocks: Sequence[Sample], pair: Comparison) -> bool:
    half = len(blocks) // 2
    first, second = merge(blocks[:half]), merge(blocks[half:])
    if min(first.fine_steps, second.fine_steps) <= 0:
        return False
    rates = [part.fine_steps / part.seconds for part in (first, second)]
    is_a_clock = any(abs(rates[1] / unit - 1) < 0.02 for unit in (1, 1e3, 1e6, 1e9))
    return (
        not is_a_clock and rates[0] / rates[1] < (second.step_seconds / first.step_seconds) ** 0.4
    )


def _longer_episodes(pair: Comparison) -> Iterator[Note]:
    early, late = (s.steps / s.updates for s in (pair.early, pair.late))
    if late > LIMITS.diffuse_slowdown * early:
        yield Note(
            "phase_change",
            f"Updates take longer because they have more steps ({number(early)}, then "
            f"{number(late)}), as when episodes lengthen. A step takes no longer.",
        )


def _part_needed(standing_out: float) -> float:
    """Of the rise, to blame a function. The busiest one gains most from any general slowing."""
    if standing_out >= _LIKELY_DEVIATIONS:
        return LIMITS.explained_if_share_rose
    return LIMITS.explained_if_share_level


def _finding(
    pair: Comparison, gain: float, found: tuple[Site, float] | None, standing_out: float
) -> Finding:
    severity = gain / pair.late.step_seconds
    if found is None or found[1] < _part_needed(standing_out) * gain:
        explained = found[1] if found else 0
        best = (
            f"; the most that one function explains is {pair.share(explained):.0%}, {found[0]}"
            if found
            else ""
        )
        guarded = pair.late.cpu is not None
        return Finding(
            "slowdown",
            "unexplained",
            "no single cause" if found else "not recorded",
            f"{pair.sentence()}{best}. "
            + ("Logging is not the cause." if guarded else "These files do not show why."),
            "Record a longer run with `--sample-hz 100`." if guarded else RECORD_NEXT,
            pair.evidence(explained),
            severity,
        )
    evidence = pair.evidence(found[1])
    waiting = pair.gain(pair.early.blocked, pair.late.blocked) > 0.6 * gain
    how = ""
    if waiting:
        disk = pair.gain(pair.early.io_bytes or 0, pair.late.io_bytes or 0) > 1e6 * gain
        how = ", waiting for I/O" if disk else ", waiting rather than computing"
    return Finding(
        "slowdown",
        "other",
        str(found[0]),
        f"{pair.sentence()}; {found[0].function} explains {evidence['explained']:.0%} of the "
        f"rise{how}.",
        "Look at that line for work that grows with the run, such as going over a whole history.",
        {**evidence, "function": found[0].function, "kind": found[0].kind, "waiting": waiting},
        severity,
    )


def _stalls(samples: Sequence[Sample]) -> Iterator[Finding | Note]:
    whole = merge(samples)
    stalled = [sample for sample in samples if sample.stalls]
    usual = (whole.seconds - whole.stall_seconds) / max(1, whole.updates - whole.stalls)
    lost = whole.stall_seconds - whole.stalls * usual
    # Past this share the long gaps are the updates, and the short ones a burst of log calls.
    if len(stalled) < 3 or not 0.05 < lost / whole.seconds < 0.85:
        return
    parts = account(merge(stalled))
    measured = parts.logging + parts.collection + parts.cpu_wait
    found = top_site({s: t for s, t in whole.stall_sites.items() if s.kind != "logging"})
    if measured > lost / 2 or (found is None and whole.cpu is not None):
        return
    share = lost / whole.seconds
    summary = (
        f"{whole.stalls} updates took about {duration(whole.stall_seconds / whole.stalls)} "
        f"instead of {duration(usual)}, which is {share:.0%} of the run"
    )
    calm = [sample for sample in samples if not sample.stalls]
    blocked_share = merge(calm).blocked / merge(calm).seconds if calm else 0
    waiting = whole.blocked - blocked_share * (whole.seconds - lost) > lost / 2
    is_work = (
        found is None
        or found[0].kind in _WORK_KINDS
        or not (waiting or found[0].kind in ("io", "data"))
    )
    if found and not is_work and share >= LIMITS.stall_share:
        yield Finding(
            "stalls",
            "other",
            str(found[0]),
            f"{summary}.",
            "Do that less often, or on a background thread.",
            {
                "stalls": whole.stalls,
                "share": round(share, 2),
                "kind": found[0].kind,
                "waiting": waiting,
            },
            share,
        )
    else:
        where = f", in {found[0]}" if found else ""
        yield Note("phase_change", f"{summary}{where}. That fits regular work, such as evaluation.")
