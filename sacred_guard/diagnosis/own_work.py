"""Findings about the program's own time: what is left once the measured costs are taken out."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from statistics import median

from ..model import Finding, Note, Sample, Site, merge
from ..units import duration, number
from . import machine_speed, series, trend
from .accounting import Comparison, account, top_site
from .shares import ShareTrend, share_trend
from .thresholds import LIMITS

RECORD_NEXT = "Run it again as `sacred-guard run --watch-only SCRIPT`, and check that run."
_GROUPS = 32
_ENOUGH_PROBES = 8  # In a block.
#: A rise in one line's share of the samples, in standard deviations of their noise.
_CLEAR_DEVIATIONS, _LIKELY_DEVIATIONS = 2.8, 1.3


def own_findings(samples: Sequence[Sample], growing: Collection[str]) -> Iterator[Finding | Note]:
    """`growing` names the functions that mention a container which keeps growing."""
    for _ in range(3):
        phases = _split_at_step(samples)
        if phases is None:
            break
        yield from _phase_note(*phases)
        # The last phase is the one that goes on. If it is too short to judge, the one before.
        samples = phases[1] if _long_enough(phases[1]) else phases[0]
    if _long_enough(samples):
        yield from _slowdown(series.after_warm_up(samples), growing)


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


def _own_paces(samples: Sequence[Sample]) -> list[float]:
    return [_own_pace(sample) for sample in samples]


def _evened(samples: Sequence[Sample]) -> list[Sample]:
    return machine_speed.evened(samples, _own_paces(samples))


def _split_at_step(samples: Sequence[Sample]) -> tuple[Sequence[Sample], Sequence[Sample]] | None:
    # Groups of equal count rather than equal time, since a fast first phase is over quickly.
    size = max(1, round(len(samples) / _GROUPS))
    groups = [merge(samples[start : start + size]) for start in range(0, len(samples), size)]
    at = trend.single_step(_own_paces(_evened(groups)), LIMITS.phase_step)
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


def _slowdown(samples: Sequence[Sample], growing: Collection[str]) -> Iterator[Finding | Note]:
    groups = series.blocks_of(samples, 4 * LIMITS.blocks)
    measured, blocks = series.blocks_of(groups), series.blocks_of(_evened(groups))
    if len(blocks) < 6:
        return
    as_measured = Comparison(*series.early_and_late(measured))
    pair, paces = Comparison(*series.early_and_late(blocks), as_measured), _own_paces(blocks)
    gain = _own_pace(pair.late) - _own_pace(pair.early)
    found, shares = _suspect(pair, blocks)
    pair = machine_speed.without_easing_contention(pair)
    is_clear = shares.deviations >= _CLEAR_DEVIATIONS and shares.slowdown >= LIMITS.slowdown
    if is_clear:
        is_slower = _rises(paces, LIMITS.confirmed_slowdown, LIMITS.confirmed_steadiness)
    else:
        is_slower = _rises(paces) and _is_beyond_the_machine(paces, measured, shares)
    if not is_slower or pair.ratio < LIMITS.confirmed_slowdown:
        yield from _longer_episodes(as_measured)
        yield from _slower_machine(as_measured, measured)
    elif pair.share(gain) < 0.35:
        return  # A measured cost rose more, and drags the rest along through the caches.
    elif _same_pace_on_finer_axis(blocks, pair):
        summary = f"{as_measured.sentence()}, but each has more steps, at the same pace."
        yield Note("phase_change", summary)
    elif trend.levels_off(paces) and not (is_clear and found and found[0].function in growing):
        yield Note("phase_change", f"{as_measured.sentence()}, and then levelled off.")
    else:
        yield _finding(pair, gain, found, shares)


def _rises(
    paces: Sequence[float], rise: float = LIMITS.slowdown, steadiness: float = LIMITS.steadiness
) -> bool:
    return trend.rise(paces) >= rise and trend.steadiness(paces) >= steadiness


def _suspect(
    pair: Comparison, blocks: Sequence[Sample]
) -> tuple[tuple[Site, float] | None, ShareTrend]:
    """The function that gained most time, unless another clearly gained share at its cost."""
    gains = pair.gains(account(pair.early).sites, account(pair.late).sites)
    gains = {site: gain for site, gain in gains.items() if site.kind != "evaluation"}
    first = top_site(gains)
    if first is None:
        return None, ShareTrend()
    shares = share_trend(first[0], blocks)
    second = top_site({site: gain for site, gain in gains.items() if site[1:3] != first[0][1:3]})
    if second and shares.deviations < _LIKELY_DEVIATIONS:
        others = share_trend(second[0], blocks)
        if others.deviations >= _CLEAR_DEVIATIONS:
            return second, others
    return first, shares


def _is_beyond_the_machine(
    evened_paces: Sequence[float], blocks: Sequence[Sample], shares: ShareTrend
) -> bool:
    """With no clear suspect.

    A modest rise rests on the correction for the machine's speed. That is too rough with few
    probes, in a short stretch, or where the machine slowed by as much as the program did.
    """
    rise, machine = trend.rise(_own_paces(blocks)), machine_speed.most_slowdown(blocks)
    if merge(blocks).seconds < LIMITS.machine_spell_seconds:
        return trend.rise(evened_paces) >= LIMITS.large_slowdown
    is_well_probed = median(block.probes for block in blocks) >= _ENOUGH_PROBES
    is_sure = is_well_probed and machine < max(rise, LIMITS.slowdown)
    if trend.rise(evened_paces) >= (LIMITS.diffuse_slowdown if is_sure else LIMITS.large_slowdown):
        return True
    needed = LIMITS.slowdown if shares.deviations >= _LIKELY_DEVIATIONS else LIMITS.diffuse_slowdown
    return machine**2 < rise and rise / machine >= needed


def _slower_machine(pair: Comparison, blocks: Sequence[Sample]) -> Iterator[Note]:
    paces = _own_paces(blocks)
    accounts_for_half = machine_speed.most_slowdown(blocks) ** 2 >= trend.rise(paces)
    if accounts_for_half and trend.rise(paces) >= LIMITS.diffuse_slowdown:
        summary = f"{pair.sentence()}, but a fixed task slowed too: the machine got slower."
        yield Note("machine_speed", summary)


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


def _part_needed(shares: ShareTrend) -> float:
    """Of the rise, to blame a function. The busiest one gains most from any general slowing."""
    if shares.deviations >= _LIKELY_DEVIATIONS:
        return LIMITS.explained_if_share_rose
    return LIMITS.explained_if_share_level


def _finding(
    pair: Comparison, gain: float, found: tuple[Site, float] | None, shares: ShareTrend
) -> Finding:
    severity = gain / pair.late.step_seconds
    if found is None or found[1] < _part_needed(shares) * gain:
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
        {
            **evidence,
            "function": found[0].function,
            "line": found[0].line,
            "kind": found[0].kind,
            "waiting": waiting,
        },
        severity,
    )
