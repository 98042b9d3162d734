"""Fits straight pieces to a series, and says how far each of its changes can be trusted.

Timings are not independent: a slow minute tends to be followed by another. So the noise is taken
to be a mix of scatter and of a wander with some time scale. Neither is known beforehand. Every
mix on a grid is tried, and each counts by how well it explains what the pieces leave over. A
series that wanders thus gets few pieces and wide margins, whatever its length and its units.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Union

import numpy as np

from ..model.conclusions.time import Estimate
from . import policy
from .policy import MAX_POINTS, MIN_PIECE_POINTS

Array = np.ndarray[Any, np.dtype[Any]]
Numbers = Union[Sequence[float], Array]


class _Regression:
    """Generalised least squares for one set of pieces, under every model of the noise at once."""

    def __init__(
        self, times: Array, values: Array, pieces: Sequence[range], floor: float, memory: float
    ) -> None:
        self.pieces, self.design = tuple(pieces), _design(times, pieces)
        count = len(values)
        basis, precisions, memories, volumes = _noise_models(count)
        design, observed = basis @ self.design, basis @ (values - values.sum() / count)
        self.freedom = max(1, count - design.shape[1])

        weighted = design.T * precisions[:, None, :]
        self.information = weighted @ design
        self.solutions = np.linalg.solve(self.information, (weighted @ observed)[..., None])[..., 0]
        misfits = ((observed - self.solutions @ design.T) ** 2 * precisions).sum(axis=1)
        self.variances = misfits / self.freedom + floor**2
        # A wander that remembers longer than the caller expects needs more evidence.
        spacing = (times[-1] - times[0]) / count
        excess = np.maximum(1, memories * spacing / memory)
        self.volumes = volumes - policy.LONG_WANDER_PENALTY * np.log(excess)
        self.likelihood = float((self.volumes - count * np.log(self.variances)).max() / 2)


class Level(NamedTuple):
    """A flat piece of a fit, or one end of a piece that surely slopes."""

    value: float
    points: range
    piece: range

    @property
    def is_flat(self) -> bool:
        return self.points == self.piece

    @property
    def opens_piece(self) -> bool:
        return self.points.start == self.piece.start


class Fit:
    """Straight pieces through a series, with jumps allowed between them.

    `pieces` holds the indexes of each piece's points in `times`, `values` and `fitted`.
    """

    def __init__(self, times: Array, values: Array, best: _Regression) -> None:
        self.times, self.values, self.pieces = times, values, best.pieces
        self._design, self._freedom = best.design, best.freedom
        # The restricted likelihood allows for the wander that the pieces have absorbed.
        merits = best.volumes - np.linalg.slogdet(best.information)[1]
        merits -= best.freedom * np.log(best.variances)
        weights = np.exp((merits - merits.max()) / 2)
        weights /= weights.sum()
        covariances = best.variances[:, None, None] * np.linalg.inv(best.information)
        self._coefficients = weights @ best.solutions
        self._covariance = (weights[:, None, None] * covariances).sum(axis=0)
        self._if_independent = covariances[0]
        self.fitted: Array = self._design @ self._coefficients + values.mean()

    def change(
        self, early: Sequence[int], late: Sequence[int], max_wander: float = math.inf
    ) -> Estimate:
        """The change from the mean of the fit at some points to its mean at others.

        A series alone cannot show how far it might wander, so the caller may say.
        """
        rows = self._design
        contrast = rows[list(late)].mean(axis=0) - rows[list(early)].mean(axis=0)
        variance, scatter = (
            max(1e-300, float(contrast @ covariance @ contrast))
            for covariance in (self._covariance, self._if_independent)
        )
        # Points that move together tell less about their noise than as many independent ones.
        freedom = self._freedom * min(1.0, scatter / variance)
        margin = min(
            student(max(freedom, 1)) * math.sqrt(variance),
            math.hypot(student(self._freedom) * math.sqrt(scatter), max_wander),
        )
        return Estimate(float(contrast @ self._coefficients), margin)

    def rise(self, piece: range, max_wander: float = math.inf) -> Estimate:
        return self.change(piece[:1], piece[-1:], max_wander)

    def slope(self, piece: range) -> Estimate:
        span = float(self.times[piece[-1]] - self.times[piece[0]]) or math.inf
        rise = self.rise(piece)
        return Estimate(rise.value / span, rise.margin / span)

    def jump_to(self, point: int) -> Estimate:
        return self.change([max(0, point - 1)], [point])

    def levels(self, max_wander: float) -> Iterator[Level]:
        for piece in self.pieces:
            rise = self.rise(piece, max_wander)
            for points in (piece[:1], piece[-1:]) if abs(rise.value) > rise.margin else (piece,):
                yield Level(float(self.fitted[points].mean()), points, piece)

    def steps_up(self, size: float, likely: Sequence[int]) -> Iterator[tuple[range, range]]:
        """The points before and after each sudden rise of at least this size.

        A step can be fitted as a steep slope. So the pieces on either side of a short one are
        compared as well, and so are the values around each point at which a step is `likely`.
        """
        for index, before in enumerate(self.pieces):
            for after in self.pieces[index + 1 : index + 3]:
                is_near = after.start - before.stop <= MIN_PIECE_POINTS
                if is_near and self.change(before[-1:], after[:1]).value >= size:
                    yield before, after
        for point in likely:
            before = range(point - MIN_PIECE_POINTS, point)
            after = range(point + 1, point + 1 + MIN_PIECE_POINTS)
            is_inside = before.start >= 0 and after.stop <= len(self.values)
            if is_inside and self.values[after].min() - self.values[before].max() >= size:
                yield before, after

    def measured_level(self, points: range) -> float:
        """The fit at these points, moved to the nearest values, since a line misses a curve."""
        count = max(len(points), int(policy.LEVEL_SHARE * len(self.values)))
        misses = (self.values - self.fitted)[points.start : points.start + count]
        return float(self.fitted[points].mean() + np.median(misses))

    def measured_change(self, early: range, late: range) -> float:
        return float(self.values[late].mean() - self.values[early].mean())


def fit(
    times: Numbers,
    values: Numbers,
    resolution: float = 0,
    *,
    straight: bool = False,
    memory: float = math.inf,
) -> Fit:
    """Fit three points or more, at rising times. Noise is never taken to be below `resolution`.

    More than `MAX_POINTS` are first averaged in groups. `straight` allows one piece only.
    `memory` is the time for which a wander is expected to last at most.
    """
    at, series = _thinned(times), _without_outliers(_thinned(values))
    floor = max(resolution, 1e-4 * float(np.ptp(series)), 1e-12)
    # A further piece must also be sure, since its start was chosen as the best of many.
    price = policy.PIECE_PRICE * math.log(len(series)) + policy.SURE_DEVIATIONS
    perfect = -len(series) * math.log(floor)  # The likelihood of pieces that meet every point.
    best = _Regression(at, series, [range(len(series))], floor, memory)
    for pieces in () if straight else _partitions(at, series):
        needed = best.likelihood + price * (len(pieces) - len(best.pieces))
        if needed >= perfect:
            break
        if (candidate := _Regression(at, series, pieces, floor, memory)).likelihood > needed:
            best = candidate
    return Fit(at, series, best)


def _thinned(numbers: Numbers) -> Array:
    series = np.asarray(numbers, dtype=float)
    if len(series) <= MAX_POINTS:
        return series
    edges = np.linspace(0, len(series), MAX_POINTS + 1).astype(int)
    return np.asarray(np.add.reduceat(series, edges[:-1]) / np.diff(edges))


def _without_outliers(values: Array) -> Array:
    """Replace excursions too short to be a piece with the median of their neighbourhood."""
    reach = MIN_PIECE_POINTS - 1
    if len(values) < 3 * MIN_PIECE_POINTS:
        return values
    windows = np.lib.stride_tricks.sliding_window_view(values, 2 * reach + 1)
    medians = np.sort(windows, axis=1)[:, reach]
    usual = medians[np.clip(np.arange(len(values)) - reach, 0, len(medians) - 1)]
    far = policy.OUTLIER_FACTOR * np.quantile(np.abs(np.diff(values)), policy.OUTLIER_QUANTILE)
    values = np.where(np.abs(values - usual) > far, usual, values)
    # A point that straddles a jump belongs to neither side, and would earn a piece of its own.
    before, after = np.diff(values)[:-1], np.diff(values)[1:]
    is_alone = np.minimum(np.abs(before), np.abs(after)) > far
    values[1:-1] += is_alone * np.where(np.abs(before) < np.abs(after), -before, after)
    return values


def _partitions(times: Array, values: Array) -> Iterator[tuple[range, ...]]:
    """The best way to cut the series into two pieces, into three, and so on."""
    count, costs = len(values), _misfits(times, values)
    best, starts = costs[0], []
    for _ in range(1, min(policy.MAX_PIECES, count // MIN_PIECE_POINTS)):
        totals = best[:, None] + costs
        best = totals.min(axis=0)
        starts.append(totals.argmin(axis=0))
        edges = [count]
        for start_of in reversed(starts):
            edges.insert(0, int(start_of[edges[0]]))
        yield tuple(map(range, [0, *edges], edges))


def _misfits(times: Array, values: Array) -> Array:
    """The squared error of a line through the points from `i` up to `j`, for every `i` and `j`."""
    x, y = (times - times.mean()) / (np.ptp(times) or 1), values - values.mean()
    sums = np.cumsum(np.pad([np.ones_like(x), x, y, x * x, x * y, y * y], [(0, 0), (1, 0)]), axis=1)
    count, sx, sy, sxx, sxy, syy = sums[:, None, :] - sums[:, :, None]
    too_short, count = count < MIN_PIECE_POINTS, np.maximum(count, 1)
    explained = (sxy - sx * sy / count) ** 2 / np.maximum(sxx - sx**2 / count, 1e-12)
    return np.where(too_short, np.inf, syy - sy**2 / count - explained)


def _design(times: Array, pieces: Sequence[range]) -> Array:
    """Two columns for each piece: its level and its slope."""
    design = np.zeros((len(times), 2 * len(pieces)))
    for number, piece in enumerate(pieces):
        rows = slice(piece.start, piece.stop)
        own = times[rows] if times[piece[-1]] > times[piece[0]] else np.array(piece)
        design[rows, 2 * number] = 1
        design[rows, 2 * number + 1] = (own - own.sum() / len(own)) / (own[-1] - own[0])
    return design


@functools.lru_cache(maxsize=8)
def _noise_models(count: int) -> tuple[Array, Array, Array, Array]:
    """Cosines, in which such noise is uncorrelated, and three facts about each model of it.

    These are its precision for each cosine, its memory, and the logarithm of its determinant.
    """
    waves = np.arange(count)
    basis = np.cos(np.pi * np.outer(waves, waves + 0.5) / count)
    basis /= np.linalg.norm(basis, axis=1, keepdims=True)
    roughness = (2 * np.sin(np.pi * waves / (2 * count))) ** 2
    # A model has a memory in points, and a wander's variance over that of the scatter.
    grid = np.meshgrid(np.geomspace(0.7, max(1, count / 4), 5), [0, 0.1, 0.3, 1, 3, 10, 100])
    memory, strength = (axis.reshape(-1, 1) for axis in grid)
    precisions = 1 / (1 + strength * 2 * memory / (1 + roughness * memory**2))
    return basis, precisions, memory[:, 0], np.log(precisions).sum(axis=1)


def student(freedom: float, deviations: float = policy.SURE_DEVIATIONS) -> float:
    """Approximate Student's quantile, which widens a margin that rests on few points."""
    return math.sqrt(freedom * math.expm1(deviations**2 / (freedom - 0.25)))
