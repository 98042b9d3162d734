"""The geometry of the page's line charts. The template draws them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..units import number

WIDTH, HEIGHT = 860, 220
LEFT, RIGHT, TOP, BOTTOM = 56, 848, 14, 186
_MOST_POINTS = 400

Point = tuple[float, float]


@dataclass(frozen=True)
class Chart:
    title: str
    lines: Mapping[str, str]  # For each label, SVG points.
    x_ticks: Sequence[tuple[float, str]]
    y_ticks: Sequence[tuple[float, str]]
    bands: Sequence[tuple[float, float, float]]  # The left, width and opacity of each.
    marks: Sequence[Point]


def line_chart(
    title: str,
    lines: Mapping[str, Sequence[Point]],
    bands: Sequence[tuple[float, float, float]] = (),
    marks: Sequence[Point] = (),
) -> Chart:
    """Both axes start at zero, so that noise does not look like a trend. The x axis is seconds."""
    points = [point for line in lines.values() for point in line]
    last = max(x for x, _ in points) or 1
    scale, unit = (3600, "h") if last > 7200 else (60, "min") if last > 240 else (1, "s")
    y_values = _ticks(max(y for _, y in points) or 1)

    def place(x: float, y: float) -> Point:
        return (
            round(LEFT + (RIGHT - LEFT) * max(x, 0) / last, 1),
            round(BOTTOM - (BOTTOM - TOP) * y / y_values[-1], 1),
        )

    return Chart(
        title=title,
        lines={
            label: " ".join(
                "{},{}".format(*place(*p)) for p in line[:: len(line) // _MOST_POINTS + 1]
            )
            for label, line in lines.items()
        },
        x_ticks=[
            (place(x * scale, 0)[0], f"{number(x)} {unit}")
            for x in _ticks(last / scale)
            if x * scale <= 0.98 * last
        ],
        y_ticks=[(place(0, y)[1], number(y)) for y in y_values],
        bands=[
            (
                place(start, 0)[0],
                round(place(end, 0)[0] - place(start, 0)[0], 1),
                round(strength, 2),
            )
            for start, end, strength in bands
        ],
        marks=[place(*mark) for mark in marks],
    )


def _ticks(highest: float) -> list[float]:
    power = 10.0 ** math.floor(math.log10(highest / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= highest / 5)
    return [step * count for count in range(math.ceil(highest / step) + 1)]


def sparkline(values: Sequence[float]) -> str:
    """SVG points in a box of 120 by 24."""
    highest = max(values, default=0) or 1
    return " ".join(
        f"{120 * index / max(1, len(values) - 1):.1f},{23 - 22 * value / highest:.1f}"
        for index, value in enumerate(values)
    )
