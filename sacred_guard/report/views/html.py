"""One page that opens offline, for a run, a sweep or a comparison."""

from __future__ import annotations

import base64
import functools
import hashlib
import re
from collections.abc import Iterable
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup, escape

from ...model import units
from ...model.changes import Change
from ...model.results import CheckResult, RunResult
from ...model.trends import Track
from ...runtime.version import __version__
from .. import views
from ..wording import change as wording
from ..wording import phrases
from . import answers, charts, costs, flames, pacing, savings, sweeps

_AXES: tuple[charts.Axis, ...] = ("seconds", "steps")
_MAX_POINTS, _MIN_POINTS = 1_000, 80
_MAX_LANES = 8  # Of each kind.
_MAX_SETTINGS = 6

#: A sweep's rows and its runs' own sections share this much, worst run first.
_SWEEP_BYTES, _ROW_BYTES = 1_850_000, 1_000


def render(report: CheckResult, *, framed: bool = False) -> str:
    if len(report.runs) == 1:
        (run,) = report.runs
        section = _section(run, "run1", _MAX_POINTS)
        return _page("single.html", run.verdict, report=report, section=section, framed=framed)
    rows = sweeps.rows(report)
    points = max(_MIN_POINTS, 4 * _MAX_POINTS // max(4, len(rows)))
    sections = _as_many_as_fit(
        max(_SWEEP_BYTES // 2, _SWEEP_BYTES - _ROW_BYTES * len(rows)),
        (_section(row.run, f"run{n}", points, row) for n, row in enumerate(rows, 1)),
    )
    columns = {
        "settings": sweeps.columns(rows)[:_MAX_SETTINGS],
        "memory": any(row.memory_growth for row in rows),
    }
    table = _as_many_as_fit(
        _SWEEP_BYTES - sum(len(section.encode()) for section in sections),
        (
            _fill("row.html", row=row, anchor=f"run{n}" if n <= len(sections) else "", **columns)
            for n, row in enumerate(rows, 1)
        ),
    )
    return _page(
        "sweep.html",
        sweeps.headline(report),
        report=report,
        table=table,
        sections=sections,
        framed=framed,
        **columns,
    )


def render_change(change: Change, *, framed: bool = False) -> str:
    runs = {"before": change.before, "after": change.after}
    paces = {name: run.pace for name, run in runs.items() if run.pace}
    memory = [
        charts.track_line(run, track, name, name, _MAX_POINTS)
        for name, run in runs.items()
        if (track := views.job_memory(run))
    ]
    extent = max(map(charts.extent_of, runs.values()))
    return _page(
        "change.html",
        change.outcome,
        change=change,
        runs=runs,
        pace_charts=[charts.comparison_chart(paces, axis, 300) for axis in _AXES if paces],
        memory_chart=memory and charts.Chart("Memory", "bytes", extent, lines=memory),
        sections=[_section(run, name, _MAX_POINTS, back="Both runs") for name, run in runs.items()],
        flames=flames.graphs_of_change(change.breakdown),
        wording=wording,
        framed=framed,
    )


def change_cell(change: Change) -> str:
    """Render a notebook's cell: the outcome, and the whole page in a sandboxed frame."""
    page = escape(render_change(change, framed=True))
    return str(_fill("change_cell.html", change=change, wording=wording, page=page))


def cell(report: CheckResult) -> str:
    """Render a notebook's cell: the answers, and the whole page in a sandboxed frame."""
    return str(_fill("cell.html", report=report, page=escape(render(report, framed=True))))


def _section(
    run: RunResult, anchor: str, points: int, row: sweeps.Row | None = None, back: str = ""
) -> Markup:
    pace, timeline, compared = run.pace, run.timeline, costs.are_compared(run)
    printed = timeline.printed_rates if timeline else ()
    sources = timeline.sources if timeline else {}
    tracks = sorted(views.shown_tracks(run), key=_prominence, reverse=True)
    lanes = {
        kind: [track for track in tracks if track.kind == kind][:_MAX_LANES]
        for kind in dict.fromkeys(track.kind for track in tracks)
    }
    return _fill(
        "run.html",
        run=run,
        anchor=anchor,
        row=row,
        back=("All runs", f"{anchor}-row") if row else back and (back, "overview"),
        compared=compared,
        pace_charts=[charts.pace_chart(run, pace, axis, points) for axis in _AXES if pace],
        rate_chart=pace and printed and charts.rate_chart(run, pace, printed, points),
        forecasts=[
            (track, charts.forecast_chart(run, track, track.forecast, points // 2))
            for tracks in lanes.values()
            for track in tracks
            if track.forecast
        ],
        flames=flames.graphs(pace, sources, compared=compared) if pace else {},
        lanes={
            kind: [(track, charts.lane_chart(run, track, points // 2)) for track in tracks]
            for kind, tracks in lanes.items()
        },
    )


def _prominence(track: Track) -> float:
    """Put what a finding is about first, and of that, what shows the growth most clearly."""
    sizes = [size for _, size in track.points]
    return 2 + (sizes[-1] - sizes[0]) / max(map(abs, sizes)) if track.blamed else 0


def _as_many_as_fit(room: int, parts: Iterable[Markup]) -> list[Markup]:
    kept = []
    for part in parts:
        room -= len(part.encode())
        if room < 0:
            break
        kept.append(part)
    return kept


def _page(template: str, title: str, **content: Any) -> str:
    style, script = _asset("report.css"), _asset("format.js", "chart.js", "page.js")
    # Only these two may run, so a name that slipped through as markup could still do nothing.
    policy = f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}"
    return str(_fill(template, title=title, style=style, script=script, policy=policy, **content))


def _asset(*names: str) -> Markup:
    folder = resources.files(__package__ or "") / "templates"
    return Markup("\n".join((folder / name).read_text(encoding="utf-8") for name in names))


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _fill(template: str, **content: Any) -> Markup:
    return Markup(_environment().get_template(template).render(**content))


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
    )
    environment.policies["json.dumps_kwargs"] = {"default": vars, "separators": (",", ":")}
    environment.filters.update(
        number=units.number,
        duration=units.duration,
        percent=lambda share: f"{100 * share:.1f}%",
        sentence=phrases.capitalised,
        with_code=_with_code,
    )
    environment.globals.update(
        answers=answers,
        costs=costs,
        pacing=pacing,
        phrases=phrases,
        savings=savings,
        sweeps=sweeps,
        views=views,
        version=__version__,
    )
    return environment


def _with_code(text: str) -> Markup:
    """Mark up the code that advice puts between backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(_as_text(text)))))


def _as_text(value: object) -> object:
    """Shorten a plain string and escape its controls, since any may come from the run."""
    return views.printable(views.shortened(value, 2_000)) if type(value) is str else value
