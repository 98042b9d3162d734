"""What the page's charts hold. `templates/chart.js` draws them, at whatever width there is."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, groupby
from typing import Literal

import numpy as np

from ...model.results import Pace, RunResult
from ...model.trends import Forecast, Track
from ...model.units import amount, duration
from . import answers, has_slowed, pacing, printable

Axis = Literal["seconds", "steps"]
Point = tuple[float, float]

_SEGMENT_POINTS = 16
_STRIPS = ("beat", "stall", "pause", "standstill")


@dataclass(frozen=True)
class ChartLine:
    label: str
    style: str  # A class of report.css.
    pieces: list[list[Point]]  # Nothing is drawn between two pieces.
    modelled: bool = False  # A fit or a forecast has a value anywhere along it, and not beyond it.


@dataclass(frozen=True)
class Span:
    label: str
    style: str
    start: float
    end: float


@dataclass
class Chart:
    title: str
    unit: str  # "seconds", "bytes", or the plural of what is counted.
    extent: tuple[float, float]
    axis: Axis = "seconds"
    lines: list[ChartLine] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    limit: tuple[str, float] | None = None
    bounds: list[list[Point]] = field(default_factory=list)  # Of a forecast: the lower, the upper.
    clock: list[Point] = field(default_factory=list)  # On the axis of steps: seconds, and steps.
    linked: bool = True  # Whether it zooms together with the run's other charts.

    @property
    def legend(self) -> dict[str, str]:
        """The label of each line and strip, by style. Other spans are labelled where they stand."""
        strips = [span for span in self.spans if span.style in _STRIPS]
        keys = {line.style: line.label for line in self.lines}
        return keys | {span.style: span.label.partition(":")[0] for span in strips}


def extent_of(run: RunResult) -> tuple[float, float]:
    """The time axis that all of a run's charts share, so that a moment is at one place in each."""
    ends = [track.points[-1][0] for track in run.tracks]
    if run.pace:
        ends += [window.end for window in run.pace.series[-1:]]
    stands = [span.end for span in _standstills(run)]
    return 0, max(1e-3, max(ends, default=0) - _origin(run), *stands)


def _standstills(run: RunResult) -> list[Span]:
    return [
        Span(f"no step: {duration(seconds)}", "standstill", onset, onset + seconds)
        for finding in run.findings
        if finding.symptom == "standstill"
        for onset, seconds in [(finding.evidence["onset_s"], finding.evidence["lost_s"])]
    ]


def pace_chart(run: RunResult, pace: Pace, axis: Axis, points: int) -> Chart:
    blocks = pacing.blocks(pace, points)
    place = _placing(blocks, axis)
    chart = Chart("Time for a step", "seconds", (0, place(extent_of(run)[1])), axis)
    if axis == "steps":
        edges = [edge for block in blocks for edge in (block.start, block.end)]
        chart.clock = list(dict.fromkeys((_rounded(at), _rounded(place(at))) for at in edges))
    chart.lines.append(_measured("measured", "measured", blocks, place))
    if pace.segments:
        chart.lines.append(_fitted(pace, place))
    chart.spans = [
        replace(span, start=_rounded(place(span.start)), end=_rounded(place(span.end)))
        for span in _spans(run, pace, blocks)
    ]
    return chart


def comparison_chart(paces: dict[str, Pace], axis: Axis, points: int) -> Chart:
    """Draw the pace of several runs. Each key labels a run, and is its style."""
    lines, ends = [], []
    for name, pace in paces.items():
        blocks = pacing.blocks(pace, points)
        place = _placing(blocks, axis)
        lines.append(_measured(name, name, blocks, place))
        ends.append(place(blocks[-1].end))
    return Chart(
        "Time for a step", "seconds", (0, max(ends)), axis, lines, linked=axis == "seconds"
    )


def rate_chart(run: RunResult, pace: Pace, printed: Sequence[Point], points: int) -> Chart:
    """Draw the true rate beside the printed one, which is an average since the start."""
    true = [(block.middle, 1 / block.step_seconds) for block in pacing.blocks(pace, points // 10)]
    lines = [
        ChartLine("true rate", "fitted", [_piece(true)]),
        ChartLine("printed rate", "printed", [_thinned(printed, pace.origin, points)]),
    ]
    return Chart("Steps a second", "steps a second", extent_of(run), lines=lines)


def track_line(run: RunResult, track: Track, label: str, style: str, points: int) -> ChartLine:
    return ChartLine(printable(label), style, [_thinned(track.points, _origin(run), points)])


def lane_chart(run: RunResult, track: Track, points: int) -> Chart:
    label = f"size, {track.scope}" if track.scope else "size"
    line = track_line(run, track, label, "blamed" if track.blamed else "fitted", points)
    spans = _onsets(run, of_growth=True) if track.blamed else []
    title, unit = printable(track.title), printable(track.unit)
    return Chart(title, unit, extent_of(run), lines=[line], spans=spans)


def forecast_chart(run: RunResult, track: Track, forecast: Forecast, points: int) -> Chart:
    limit, (now, size) = forecast.limit, track.points[-1]
    now -= _origin(run)
    latest = max(forecast.latest_s, 1e-3)
    # The latest time may be far off, or never. Its edge of the range is then cut short.
    shown = min(latest, 2.5 * max(forecast.full_in_s, 1e-3))
    edge = (now + shown, size + (limit - size) * shown / latest)
    projection = _piece([(now, size), (now + forecast.full_in_s, limit)])
    spans = [Span("now", "mark", now, now)]
    if run.remaining_s and run.remaining_s < shown:
        spans.append(Span("planned end", "mark", now + run.remaining_s, now + run.remaining_s))
    return Chart(
        printable(track.title),
        printable(track.unit),
        (0, 1.03 * (now + shown)),
        lines=[
            track_line(run, track, "measured", "fitted", points),
            ChartLine("forecast", "forecast", [projection], modelled=True),
        ],
        spans=spans,
        limit=(printable(f"{track.detail or 'limit'}: {amount(limit, track.unit)}"), limit),
        bounds=[
            _piece([(now, size), edge]),
            _piece([(now, size), (now + forecast.soonest_s, limit), (edge[0], limit)]),
        ],
        linked=False,
    )


def _spans(run: RunResult, pace: Pace, blocks: Sequence[pacing.Block]) -> Iterable[Span]:
    origin = pace.origin
    for began, seconds in sorted(pace.pauses, key=lambda pause: -pause[1])[: len(blocks)]:
        yield Span(f"pause: {duration(seconds)}", "pause", began - origin, began + seconds - origin)
    for block in blocks:
        if (share := block.beat_seconds / block.seconds) >= 0.01:
            # As wide as its share of the block, so that the strip fills as heartbeats lengthen.
            reach = min(1, share) * (block.end - block.start) / 2
            yield Span("heartbeats", "beat", block.middle - reach, block.middle + reach)
        if block.stalls:
            yield Span("stalls", "stall", block.start, block.end)
    if has_slowed(run):
        for name, (start, end) in (("early", pace.early), ("late", pace.late)):
            yield Span(name, "stretch", start - origin, end - origin)
    yield from _standstills(run) or _onsets(run, of_growth=False)


def _onsets(run: RunResult, *, of_growth: bool) -> list[Span]:
    """Mark the onset of the worst finding about growth, or about time."""
    return [
        Span("onset", "onset", onset, onset)
        for finding in run.findings
        if (finding.symptom == "growth") == of_growth
        and (onset := answers.later_onset(run, finding))
    ][:1]


def _placing(blocks: Sequence[pacing.Block], axis: Axis) -> Callable[[float], float]:
    """The function that turns seconds into a place on the axis."""
    if axis == "seconds":
        return float
    totals = [0.0, *accumulate(block.steps for block in blocks)]
    times = np.array([edge for block in blocks for edge in (block.start, block.end)])
    steps = np.array([total for pair in zip(totals, totals[1:]) for total in pair])
    return lambda seconds: float(np.interp(seconds, times, steps))


def _measured(
    label: str, style: str, blocks: Sequence[pacing.Block], place: Callable[[float], float]
) -> ChartLine:
    pieces = [
        _piece((place(block.middle), block.step_seconds) for block in stretch)
        for _, stretch in groupby(blocks, lambda block: block.stretch)
    ]
    return ChartLine(label, style, pieces)


def _fitted(pace: Pace, place: Callable[[float], float]) -> ChartLine:
    """Draw the fit, which rises by a steady share a second of work, and is level in a pause."""
    pieces = []
    for start, end, first, last in pace.segments:
        pauses = sorted((at, at + seconds) for at, seconds in pace.pauses if start <= at < end)
        edges = np.clip([start, *chain.from_iterable(pauses), end], start, end).reshape(-1, 2)
        worked = np.cumsum([0, *(edges[:, 1] - edges[:, 0])])
        levels = first * (last / first) ** (worked / (worked[-1] or 1))
        count = max(2, _SEGMENT_POINTS // len(edges))
        for (since, until), low, high in zip(edges - pace.origin, levels, levels[1:]):
            places = map(place, np.linspace(since, until, count))
            pieces.append(_piece(zip(places, np.geomspace(low, high, count))))
    return ChartLine("fitted", "fitted", pieces, modelled=True)


def _origin(run: RunResult) -> float:
    return run.pace.origin if run.pace else 0


def _thinned(points: Sequence[Point], origin: float, count: int) -> list[Point]:
    """Keep the lowest and the highest point of each group, since a peak is what ends a job."""
    if len(points) > count:
        kept = {0, len(points) - 1}
        sizes = np.array([size for _, size in points])
        for group in np.array_split(np.arange(len(points)), count // 2):
            kept |= {int(group[sizes[group].argmin()]), int(group[sizes[group].argmax()])}
        points = [points[index] for index in sorted(kept)]
    return _piece((at - origin, size) for at, size in points)


def _piece(points: Iterable[Point]) -> list[Point]:
    return [(_rounded(x), float(f"{y:.4g}")) for x, y in points if math.isfinite(y)]


def _rounded(x: float) -> float:
    return float(f"{x:.6g}")
