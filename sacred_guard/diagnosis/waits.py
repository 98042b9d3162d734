"""Follows a wait into the process that is being waited for."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from ..model import Site, Timeline
from . import policy
from .accounting import account, function_of, heaviest, only, summed
from .conclusions import LOGGING, OWN_WORK, Fault, Part, Stretch


def is_a_wait(site: Site | None) -> bool:
    return site is not None and (site.waits or site.kind in ("communication", "data", "waiting"))


def only_waits(fault: Fault) -> bool:
    """Whether another process may be the cause. A rank also waits inside its backward pass."""
    site = fault.culprit.site if fault.culprit.kind == "code" else None
    is_blocked = fault.rise is not None and fault.rise.comparison.is_waiting
    return is_a_wait(site) or (site is not None and site.kind == "learner" and is_blocked)


def followed_into_workers(fault: Fault, workers: Sequence[Timeline]) -> Fault:
    """The fault with a worker's line as its culprit, if that line holds the added wait."""
    if fault.rise is None or not is_a_wait(fault.culprit.site):
        return fault
    pair = fault.rise.comparison
    gains = []
    for worker in workers:
        early, late = (_work_during(stretch, worker) for stretch in (pair.early, pair.late))
        gains.append({p: pair.gain(early.get(p, 0), late.get(p, 0)) for p in {**early, **late}})
    part, total = heaviest(summed(entry for table in gains for entry in table.items()))
    if total < policy.BLAMED_SHARE * pair.gain_in(OWN_WORK) or total <= 0:
        return fault
    each = [
        sum(t for p, t in table.items() if function_of(p) == function_of(part)) for table in gains
    ]
    worst = workers[each.index(max(each))]
    like = [gain for gain, worker in zip(each, workers) if role_of(worker) == role_of(worst)]
    return dataclasses.replace(
        fault,
        cause="logging" if part.kind in LOGGING else "other",
        culprit=part,
        timeline=worst,
        workers=(sum(gain > max(each) / 3 for gain in like), len(like)),
    )


def role_of(timeline: Timeline) -> str:
    return (timeline.process.role or timeline.process.worker) if timeline.process else ""


def _work_during(stretch: Stretch, worker: Timeline) -> dict[Part, float]:
    """The seconds of each part of a worker's work, while the trainer went through a stretch."""
    entries = []
    for sample in worker.samples:
        overlap = min(sample.end, stretch.end) - max(sample.end - sample.seconds, stretch.start)
        if overlap > 0:
            parts = only(account(sample), "code", "log_call", "collection")
            entries += [(p, t * overlap / sample.seconds) for p, t in parts.items()]
    return summed((part, seconds) for part, seconds in entries if not is_a_wait(part.site))


def stragglers(ranks: Sequence[tuple[Timeline, Stretch]]) -> Iterator[Fault]:
    """A rank that steadily does work which the others do not, while they wait for it."""
    shares = [
        summed((function_of(p), t / whole.sample.seconds) for p, t in whole.parts.items())
        for _, whole in ranks
    ]
    for index, (timeline, whole) in enumerate(ranks if len(ranks) > 1 else ()):
        others = [other for other in range(len(ranks)) if other != index]
        extra = {
            part: seconds / whole.sample.seconds
            for part, seconds in only(whole.parts, "code").items()
            if part.site and part.site.kind != "learner" and not is_a_wait(part.site)
        }
        for part, share in extra.items():
            elsewhere = max(shares[other].get(function_of(part), 0) for other in others)
            extra[part] = share * (1 - elsewhere / shares[index][function_of(part)])
        part, share = heaviest(extra)
        waited = min(
            ranks[other][1].sample.blocked / ranks[other][1].sample.seconds for other in others
        )
        if min(share, waited) >= policy.COSTLY_SHARE:
            figures = {"others_wait": waited}
            yield Fault(
                "overhead",
                "other",
                part,
                timeline,
                whole,
                share,
                reason="straggler",
                figures=figures,
            )
