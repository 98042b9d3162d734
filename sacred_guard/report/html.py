"""One page with no script and no outside resource."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import jinja2
import markupsafe

from .. import __version__, units
from ..diagnosis.growth import growers
from ..model import Report, RunReport
from . import charts, views

_MOST_DETAILED_RUNS = 50


def render(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: views.printable(value) if type(value) is str else value,
    )
    environment.filters.update(number=units.number, size=units.size, duration=units.duration)
    runs = [_view(run, index < _MOST_DETAILED_RUNS) for index, run in enumerate(report.runs)]
    return environment.get_template("report.html").render(
        runs=runs,
        unreadable=report.unreadable,
        meanings=views.MEANINGS,
        box=charts,
        version=__version__,
    )


def _view(run: RunReport, detailed: bool) -> dict[str, Any]:
    times = views.update_times(run.pace, 30) if run.pace else []
    readings = run.timeline.readings if run.timeline else ()
    return {
        "run": run,
        "detailed": detailed,
        "sparkline": charts.sparkline([ms for _, ms in times]),
        "parts": views.parts(run.pace) if run.pace else [],
        "charts": dict(_charts(run)) if detailed else {},
        "growers": [
            (grower, charts.sparkline(grower.curve.values))
            for grower in growers(readings)
            if grower.curve.gain > 0 and grower.is_current
        ][:6],
    }


def _charts(run: RunReport) -> Iterator[tuple[str, charts.Chart]]:
    if not run.pace or not run.timeline:
        return
    times = views.update_times(run.pace, 140)
    yield (
        "time",
        charts.line_chart(
            "Time for an update, in ms",
            {"update time": [(block.end, ms) for block, ms in times]},
            bands=[
                (
                    block.end - block.seconds,
                    block.end,
                    min(1, 0.12 + block.beat_seconds / block.seconds),
                )
                for block, _ in times
                if block.beats
            ],
            marks=[(block.end, ms) for block, ms in times if block.stalls],
        ),
    )
    if readings := run.timeline.readings:
        lines = {"process (RSS)": [(reading.at, reading.rss_bytes / 1e6) for reading in readings]}
        if cuda := [(r.at, r.cuda_bytes / 1e6) for r in readings if r.cuda_bytes]:
            lines["CUDA"] = cuda
        yield "memory", charts.line_chart("Memory, in MB", lines)
    if printed := run.timeline.printed_rates:
        true = [
            (block.end, 1 / block.step_seconds) for block, _ in views.update_times(run.pace, 60)
        ]
        lines = {"true rate": true, "printed rate (an average since the start)": list(printed)}
        yield "rate", charts.line_chart("Steps a second", lines)


def cell(report: Report) -> str:
    """For a notebook. The frame keeps the page's styles to itself."""
    page = markupsafe.escape(render(report))
    return f'<iframe sandbox style="width: 100%; height: 600px" srcdoc="{page}"></iframe>'
