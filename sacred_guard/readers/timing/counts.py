"""Splits a log's counters into the fits that it holds, and joins up the epochs of each fit."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ..parsing import Array
from . import updates

#: This many fits, each with fewer epochs than that, are a loop that trains one model in parts.
MIN_LOOP = 10
#: Ranks that print out of turn are at most this many lines apart.
_MAX_LAG = 3
_COUNTS_A_WHOLE_FIT = re.compile("step|iter|itr|update")


class Count(NamedTuple):
    """The points of one counter. Each array has a number for each point, or NaN."""

    rows: Array  # Its place among the rows of the log.
    steps: Array
    epochs: Array
    totals: Array  # What the counter goes up to, as in 340/500.

    def only(self, wanted: Array) -> Count:
        return Count(*(column[wanted] for column in self))


def by_fit(counts: Mapping[str, Count]) -> Iterator[dict[str, Count]]:
    """Yield the counters of each fit. A fit begins where the busiest counter and its epoch do."""
    rising = [name for name, count in counts.items() if updates.rises(count.steps)]
    borders: list[float] = []
    if rising:
        lead = max(rising, key=lambda name: (len(counts[name].rows), np.ptp(counts[name].steps)))
        borders = counts[lead].rows[_fit_starts(lead, counts[lead])].tolist()
    for first, end in zip([0, *borders], [*borders, np.inf]):
        own = {name: c.only((first <= c.rows) & (c.rows < end)) for name, c in counts.items()}
        yield {name: count for name, count in own.items() if len(count.rows)}


def _fit_starts(name: str, count: Count) -> Array:
    steps, epochs = count.steps, count.epochs
    advances = np.diff(steps)
    usual = np.median(advances[advances > 0])
    # One stray number, such as that of the best epoch so far, is no new start.
    stays_down = np.append(steps[2:], np.inf) < steps[:-1]
    is_back = (steps[1:] <= steps.min() + usual) & (advances < -_MAX_LAG * usual) & stays_down
    returns = np.flatnonzero(is_back) + 1
    if "epoch" in name:
        starts, length = returns, np.ptp(steps) / usual
    elif np.isfinite(epochs).any():
        first, length = np.nanmin(epochs), np.nanmax(epochs) - np.nanmin(epochs)
        before, after = epochs[returns - 1], epochs[returns]
        # An epoch that begins again is a new start, unless each epoch makes several passes.
        is_repeated = (after == before) & (length == 0 or (after == before).sum() < length)
        is_first = (after <= max(1, first)) & ((after < before) | is_repeated)
        # With another batch size or another number of cards, a step is not the same work.
        is_resized = _differ(count.totals[returns], count.totals[returns - 1]) & is_repeated
        starts = returns[is_first | is_resized]
    else:  # With no word of epochs, batches that start again still mean that there are some.
        starts, length = returns[: len(returns) * bool(_COUNTS_A_WHOLE_FIT.search(name))], 0
    return starts[:0] if is_a_loop(len(starts) + 1, length) else starts


def is_a_loop(fits: int, epochs: float) -> bool:
    return fits >= max(MIN_LOOP, epochs)


def over_the_fit(count: Count, last_epoch: float = np.nan) -> Count:
    """Make a counter that starts again in each epoch go on. Its totals become the whole fit's."""
    _, firsts, epoch_of = np.unique(np.nan_to_num(count.epochs), True, True)
    # Within an epoch, a pass of another length than its first is other work.
    is_other = _differ(count.totals, count.totals[firsts][epoch_of])
    count = count.only(~is_other | (np.diff(count.steps) >= 0).all())
    advances = np.diff(count.steps)
    new_epoch = (advances < 0) & (np.diff(count.epochs) > 0)
    if not 0 < new_epoch.sum() <= (advances > 0).sum():
        return count
    across = np.nan_to_num(advances + count.totals[:-1], nan=np.median(advances[advances > 0]))
    steps = np.cumsum(np.append(count.steps[0], np.where(new_epoch, across.clip(min=1), advances)))
    left = count.totals[-1] * (1 + last_epoch - count.epochs[-1]) - count.steps[-1]
    return count._replace(steps=steps, totals=np.full(len(steps), steps[-1] + left))


def _differ(totals: Array, others: Array) -> Array:
    """Compare the lengths of passes. Those of epochs of packed batches differ a little."""
    return np.asarray(np.abs(totals - others) > 0.1 * others)
