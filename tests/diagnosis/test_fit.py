"""The piecewise fit finds the shapes that are there, and its margins allow for the noise."""

import numpy as np
import pytest

from sacred_guard.diagnosis.fit import MAX_POINTS, fit

X = np.arange(100.0)


def noise(seed, size=0.03, count=100):
    return np.random.default_rng(seed).normal(0, size, count)


@pytest.mark.parametrize(
    ("values", "starts"),
    [
        (0 * X, [0]),
        (X / 200, [0]),
        (0.3 * (X >= 40), [0, 40]),
        (1.0 * ((X >= 30) & (X < 45)), [0, 30, 45]),
        (np.maximum(0, X - 70) / 10, [0, 70]),
    ],
)
@pytest.mark.parametrize("size", [0, 0.03])
def test_it_finds_where_a_series_changes(values, starts, size):
    pieces = fit(X, values + noise(1, size)).pieces
    assert [piece.start for piece in pieces] == pytest.approx(starts, abs=2)


def test_outliers_and_a_point_that_straddles_a_jump_get_no_piece():
    values = 2.0 * (X >= 50) + noise(2)
    values[[0, 20, 21, 49, 99]] += [3, 5, 5, 0.8, 9]
    curve = fit(X, values)
    assert len(curve.pieces) == 2
    assert curve.change(*curve.pieces).value == pytest.approx(2, abs=0.05)


def test_the_true_slope_lies_within_the_margin():
    slopes = [fit(X, 0.01 * X + noise(seed), straight=True).slope(range(100)) for seed in range(50)]
    assert all(0 < slope.low < 0.01 < slope.high for slope in slopes)


def test_a_random_walk_is_seldom_taken_for_a_trend():
    rises = [fit(X, np.cumsum(noise(seed)), straight=True).rise(range(100)) for seed in range(200)]
    assert sum(rise.low > 0 for rise in rises) <= 2


def test_units_and_offsets_change_nothing():
    values = 0.3 * (X >= 40) + noise(3)
    plain, scaled = fit(X, values), fit(1e9 + 3_600 * X, 8e9 + 1e6 * values)
    assert scaled.pieces == plain.pieces
    assert scaled.change(*scaled.pieces) == pytest.approx(
        [1e6 * each for each in plain.change(*plain.pieces)], rel=1e-3
    )


def test_a_long_series_is_averaged_down():
    curve = fit(np.arange(10_000), np.arange(10_000) + noise(4, 50, 10_000))
    assert len(curve.times) == MAX_POINTS
    assert curve.slope(curve.pieces[-1]).value == pytest.approx(1, rel=0.01)
