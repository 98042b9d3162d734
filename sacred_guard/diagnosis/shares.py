"""Trends in a place's share of the stack samples, which a general change in speed cannot cause."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..model import Sample, Site

_LEAST_RISE = 0.08


class ShareTrend(NamedTuple):
    deviations: float = 0  # Of the slope from zero.
    slowdown: float = 1  # Late over early, if the rest of the program takes as long as before.


def share_trend(site: Site, blocks: Sequence[Sample]) -> ShareTrend:
    """For the site's function or for its line, whichever rose more surely."""
    function, line = _trend(site[1:3], blocks), _trend(site[1:4], blocks)
    # The line was picked as the function's best, and the best of several rises by chance alone.
    return max(function, line._replace(deviations=line.deviations - 1))


def _trend(place: tuple[object, ...], blocks: Sequence[Sample]) -> ShareTrend:
    """A straight line through the shares, each weighted by its number of samples."""
    points = [
        (
            block.stack_samples,
            position / (len(blocks) - 1),
            sum(t for site, t in block.sites.items() if site[1 : 1 + len(place)] == place) / total,
        )
        for position, block in enumerate(blocks)
        if block.stack_samples and (total := sum(block.sites.values())) > 0
    ]
    if len(points) < 4:
        return ShareTrend()
    count = sum(n for n, _, _ in points)
    middle = sum(n * at for n, at, _ in points) / count
    mean = sum(n * share for n, _, share in points) / count
    leverage = sum(n * (at - middle) ** 2 for n, at, _ in points)
    slope = sum(n * (at - middle) * share for n, at, share in points) / leverage
    # The middles of the first and the last quarter.
    early, late = (min(max(mean + slope * (at - middle), 0), 0.99) for at in (1 / 8, 7 / 8))
    if late - early < _LEAST_RISE:
        return ShareTrend()
    # Work that comes in long stretches scatters the shares by more than sampling does.
    scatter = sum(n * (share - mean - slope * (at - middle)) ** 2 for n, at, share in points)
    variance = max(mean * (1 - mean), scatter / (len(points) - 2))
    return ShareTrend(slope * math.sqrt(leverage / variance), (1 - early) / (1 - late))
