"""Chooses the windows to judge, and sums them into the blocks that are fitted."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter

import numpy as np

from ...model import Timeline, Window, merge
from ...model.conclusions.time import LOGGING, OWN_WORK, Comparison, Kind, Stretch, only
from ...model.tables import grouped, summed
from .. import policy
from ..fit import Array, Fit, fit
from .accounting import account


class Series:
    """Blocks of windows, each of which gives one point to a fit."""

    def __init__(self, groups: Sequence[Sequence[Window]], resolution: float = 0) -> None:
        self.blocks = [merge(group) for group in groups]
        self.starts = [group[0].start for group in groups]
        self.accounts = [account(block) for block in self.blocks]
        self.seconds = self.column(lambda block: block.seconds)
        self.steps = self.column(lambda block: block.steps)
        self.elapsed = np.cumsum(self.seconds)  # Without pauses.
        self.length = float(self.elapsed[-1])
        update = self.length / sum(block.updates for block in self.blocks)
        self.wander_seconds = max(policy.WANDER_SECONDS, policy.WANDER_UPDATES * update)
        # Rounding errors in printed times cancel along a stretch, except for those at its ends.
        rounding = resolution * math.sqrt(len(groups)) / self.length / 2
        self._noise = max(policy.MIN_TIME_NOISE, rounding)

    def __len__(self) -> int:
        return len(self.blocks)

    def column(self, value_of: Callable[[Window], float]) -> Array:
        return np.array([value_of(block) for block in self.blocks], dtype=float)

    def seconds_in(self, kinds: tuple[Kind, ...]) -> Array:
        totals = [sum(only(parts, *kinds).values()) for parts in self.accounts]
        return np.array(totals, dtype=float)

    @functools.cached_property
    def own_seconds(self) -> Array:
        """The time of each block that no measured cost took."""
        least = policy.MIN_OWN_SHARE * self.seconds
        return np.asarray(np.maximum(self.seconds_in(OWN_WORK), least))

    def fit(self, logs: Array, first: int = 0, *, straight: bool = False) -> Fit:
        middles = self.elapsed - self.seconds / 2
        memory = self.wander_seconds
        return fit(middles[first:], logs[first:], self._noise, straight=straight, memory=memory)

    def stretch(self, points: range) -> Stretch:
        parts = summed(entry for point in points for entry in self.accounts[point].items())
        return Stretch(self.starts[points[0]], merge([self.blocks[p] for p in points]), parts)

    @functools.cached_property
    def whole(self) -> Stretch:
        return self.stretch(range(len(self)))

    def compare(self, early: range, late: range) -> Comparison:
        return Comparison(self.stretch(early), self.stretch(late))


def stages_of(timeline: Timeline) -> list[list[Window]]:
    """The windows of each axis that led, the longest first.

    Steps of different axes do not compare, so each stage is judged by itself. A progress bar that
    ends before anything better counts updates only loaded data, and its items need not be alike.
    """
    moving = [window for window in timeline.windows if window.steps > 0 and window.seconds > 0]
    main, *others = sorted(grouped(moving, attrgetter("axis")), key=seconds_of, reverse=True) or [
        []
    ]

    def only_loads(stage: Sequence[Window]) -> bool:
        return _is_a_bar(stage) and not _is_a_bar(main) and stage[-1].end < main[0].end

    return [main, *(stage for stage in others if is_enough(stage) and not only_loads(stage))]


def _is_a_bar(stage: Sequence[Window]) -> bool:
    return stage[0].axis.startswith("progress_bar:")


def seconds_of(windows: Sequence[Window]) -> float:
    return sum(window.seconds for window in windows)


def is_enough(windows: Sequence[Window]) -> bool:
    return len(windows) >= policy.MIN_WINDOWS and seconds_of(windows) >= policy.MIN_SECONDS


def split_off_pauses(windows: Sequence[Window]) -> tuple[list[Window], list[Window]]:
    """Set aside the few gaps that dwarf all others, such as a suspend or a wait in a queue."""
    order = sorted(range(len(windows)), key=lambda index: -windows[index].longest)
    paused: set[int] = set()
    for count in range(1, min(policy.MAX_PAUSES + 1, (len(windows) + 1) // 2)):
        gaps = sorted(order[:count])
        shortest, next_longest = windows[order[count - 1]].longest, windows[order[count]].longest
        if shortest > policy.PAUSE_FACTOR * next_longest:
            was_running = any(windows[index].stall_sites for index in gaps)
            if count < policy.MIN_CYCLES or not (was_running or _are_evenly_spaced(windows, gaps)):
                paused = {index for index in gaps if not _was_logging(windows[index])}
    paused.update(_long_pauses(windows))
    kept: list[Window] = []
    new_names = 0  # New work often begins with a long gap, as when it is first compiled.
    for index, window in enumerate(windows):
        if index in paused:
            new_names += window.new_names
        else:
            kept.append(dataclasses.replace(window, new_names=new_names) if new_names else window)
            new_names = 0
    return kept, [windows[index] for index in sorted(paused)]


def _long_pauses(windows: Sequence[Window]) -> list[int]:
    """Find the very long gaps in which no work was seen, and which do not recur as work does."""
    lengths = np.array([window.longest * bool(window.stalls) for window in windows])
    steps = np.cumsum([window.steps for window in windows])

    def recurs(index: int) -> bool:
        ratios = lengths / lengths[index]
        like = np.flatnonzero((ratios > 1 / policy.PAUSE_FACTOR) & (ratios < policy.PAUSE_FACTOR))
        if len(like) < policy.MIN_CYCLES or lengths[index] > policy.LONGEST_WORK_SECONDS:
            return False
        spacings, place = np.diff(steps[like]), int(like.searchsorted(index))
        is_even = np.abs(np.log(spacings / np.median(spacings))) < math.log(policy.EVEN_SPACING) / 2
        nearest = np.sort(ratios[like[max(0, place - 1) : place + 2]])
        is_like_its_neighbours = nearest[-2] * policy.RECURRING_LENGTH_RATIO > 1
        return bool(is_even.mean() > policy.MAJORITY and is_like_its_neighbours)

    return [
        index
        for index in np.flatnonzero(lengths > policy.LONG_GAP_SECONDS).tolist()
        if not (windows[index].stall_sites or _was_logging(windows[index]) or recurs(index))
    ]


def _was_logging(window: Window) -> bool:
    return sum(only(account(window), *LOGGING).values()) > policy.MAJORITY * window.longest


def _are_evenly_spaced(windows: Sequence[Window], indexes: Sequence[int]) -> bool:
    steps = np.cumsum([window.steps for window in windows])
    spacings = np.diff(steps[list(indexes)])
    return bool(spacings.max() < policy.EVEN_SPACING * spacings.min())


def fine_series(timeline: Timeline, windows: Sequence[Window]) -> Series:
    """Sum windows into blocks of equal time or updates, so that fast and slow phases both show."""
    if len(windows) <= policy.MAX_POINTS:
        return Series([[window] for window in windows], timeline.resolution)
    amounts = np.array([(window.seconds, window.updates) for window in windows])
    weights = (amounts / amounts.sum(axis=0)).max(axis=1)
    numbers = (np.cumsum(weights) - weights / 2) / weights.sum() * policy.MAX_POINTS
    return Series(_by_number(windows, numbers.astype(int)), timeline.resolution)


def cycles_ending_with(
    windows: Sequence[Window], ends: Callable[[Window], bool]
) -> list[list[Window]]:
    """Blocks of whole cycles. What precedes the first end, or follows the last, is left out."""
    numbers = np.cumsum([0, *map(ends, windows)])
    cycles = _by_number(windows, numbers[:-1])[1 : numbers[-1]]
    size = math.ceil(len(cycles) / policy.MAX_CYCLE_BLOCKS) or 1
    starts = range(0, len(cycles), size)
    return [list(itertools.chain(*cycles[start : start + size])) for start in starts]


def cycles_of_pace(windows: Sequence[Window]) -> list[list[Window]]:
    """Blocks of whole cycles, if the pace repeats itself, as it does in epochs sorted by length.

    The period is the first shift in steps at which the pace is far more like itself than at
    smaller shifts. A drift adds the same to every difference, and so does not disturb this.
    """
    steps = np.cumsum([0, *(window.steps for window in windows)])
    seconds = np.cumsum([0, *(np.diff(steps) * calm_paces(windows))])
    grid = np.linspace(0, steps[-1], 2 * min(len(windows), policy.MAX_POINTS) + 1)
    paces = np.log(np.diff(np.interp(grid, steps, seconds)))
    shifts = range(1, math.ceil(len(paces) / policy.MIN_PERIODS))
    changes = (paces[shift:] - paces[:-shift] for shift in shifts)
    unlike = np.array([np.abs(change - change.mean()).mean() for change in changes])
    most = np.maximum.accumulate(unlike)
    swings = most > math.log(policy.MIN_CYCLE_SWING)
    repeats = np.flatnonzero(swings & (unlike < policy.MAJORITY * most))
    if not len(repeats):
        return []
    first = repeats[0]  # The best shift is sought up to halfway to the second repeat.
    shift = 1 + first + unlike[first : first + first // 2 + 1].argmin()
    # Brief bumps are only noise to the fit, and a staircase repeats itself without coming down.
    is_gradual = unlike[0] < policy.MAJORITY * unlike[shift // 2 - 1]
    fall = (np.maximum.accumulate(paces) - paces).mean()
    if not is_gradual or fall < policy.MAJORITY * most[shift - 1]:
        return []
    period = shift * grid[1]
    cycles = _by_number(windows, ((steps[:-1] + steps[1:]) / 2 // period).astype(int))
    return cycles[: int(steps[-1] / period + policy.CYCLE_SLACK)]


def calm_paces(windows: Sequence[Window]) -> Array:
    paces = np.array([window.calm_pace for window in windows])
    return filled(paces) if paces.any() else np.array([s.step_seconds for s in windows])


def stalls_due(windows: Sequence[Window]) -> Array | None:
    """For stalls that come every so many steps, the number that is due in each window.

    A window seldom holds whole cycles, so it has one stall more or fewer by chance. Gives None
    for other stalls, and for so few that chance could have spaced them evenly.
    """
    counted, steps = np.array([(window.stalls, window.steps) for window in windows], float).T
    due: Array = counted.sum() * steps / steps.sum()
    slip = np.ptp(np.cumsum(counted - due))
    return due if slip < policy.MAX_REGULAR_STALL_SLIP < math.sqrt(counted.sum()) else None


def filled(values: Array) -> Array:
    """Replace each zero, which stands for no measurement, from its neighbours."""
    known = np.flatnonzero(values)
    return np.asarray(np.interp(range(len(values)), known, values[known]))


def _by_number(windows: Sequence[Window], numbers: Iterable[int]) -> list[list[Window]]:
    groups = itertools.groupby(zip(numbers, windows), key=lambda pair: pair[0])
    return [[window for _, window in group] for _, group in groups]
