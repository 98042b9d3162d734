"""The verdict first, then when, where, what grows and what to do, in one screen."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator, Sequence

from ...model.changes import Change
from ...model.results import CheckResult, RunResult
from ...model.units import duration, number
from ..wording import change as wording
from . import (
    answers,
    costs,
    facts,
    job_memory,
    meaning,
    pacing,
    printable,
    savings,
    shortened,
    shown_tracks,
    sweeps,
)
from .screen import Console, Text, table

_COLOURS = {"healthy": "green", "too_short": "yellow", "unexplained": "yellow"}
_BARS, _ASCII_BARS = "▁▂▃▄▅▆▇█", "_.:-=+*#"
_LABEL_WIDTH = 12
_MAX_LISTED, _MAX_DIFFERENCES = 3, 12


def show(report: CheckResult, console: Console) -> None:
    if len(report.runs) == 1:
        _show_run(report.runs[0], console)
    else:
        _show_sweep(report, console)
    skipped = [_text(each, "dim") for each in report.skipped[:_MAX_LISTED]]
    if more := len(report.skipped) - len(skipped):
        skipped.append(_text(f"and {more} more, which --json lists", "dim"))
    _section(console, "Skipped", skipped)


def text(report: CheckResult) -> str:
    """What `check` prints, with no colour."""

    def show_all(console: Console) -> None:
        show(report, console)
        _section(console, "Unreadable", list(map(_text, report.unreadable)))

    return _printed(show_all)


def change_text(change: Change) -> str:
    """What `compare` prints, with no colour."""
    return _printed(lambda console: show_change(change, console))


def _printed(show_on: Callable[[Console], None]) -> str:
    file = io.StringIO()
    show_on(Console(file))
    return file.getvalue().removesuffix("\n")


def show_change(change: Change, console: Console) -> None:
    heading = f"{change.outcome.capitalize()}: {wording.summary(change)}"
    console.print(_text(heading, "bold"))
    rows = []
    for name, run in (("before", change.before), ("after", change.after)):
        row = sweeps.Row(run, name, {})
        sparkline, late_speed, growth = _figures(row, console)
        speed = wording.steps_per_second(change).get(name, late_speed)
        cells = _text(name), _verdict(run), *map(_text, (sparkline, speed, growth, row.culprit))
        rows.append([[cell] for cell in cells])
    _show_table(console, ("", "Verdict", "Pace", "Steps/s", "Memory", "Culprit"), rows)
    console.print()
    for label, lines in _change_sections(change).items():
        _section(console, label, [_text(line) for line in lines if line])


def _change_sections(change: Change) -> dict[str, list[str]]:
    """Phases and lines are listed only if they changed by more than the noise of the samples."""
    phases = [
        f"{wording.added(time):>9}  {name}, {wording.from_to(time)}"
        for name, time in wording.phases(change).items()
        if time.is_sure
    ]
    lines = [
        f"{wording.added(line.time):>9}  {wording.line_title(line)}, {wording.from_to(line.time)}"
        f"  {shortened(line.location.source, 60)}"
        for line in change.lines
        if line.time.is_sure
    ]
    differing = [
        f"{each.name}: {' -> '.join(shortened(value, 60) for value in wording.values(each))}"
        for each in change.differences[:_MAX_DIFFERENCES]
    ]
    if more := len(change.differences) - len(differing):
        differing.append(f"and {more} more, which --json lists")
    return {
        "Phases": phases[:_MAX_LISTED],
        "Lines": lines[:_MAX_LISTED] or [wording.why_no_line(change)],
        "Differs": differing or ["No difference in the settings that were recorded."],
        "Machine": wording.machine(change),
        "Memory": [wording.memory(change)],
    }


def _show_sweep(report: CheckResult, console: Console) -> None:
    console.print(_text(sweeps.headline(report), "bold"))
    if report.separation:
        console.print(_text(sweeps.separation_text(report.separation)))
    rows = []
    for row in sweeps.rows(report):
        settings = [f"{key}={value}" for key, value in row.settings.items()][:_MAX_LISTED]
        details = [_text(" ".join(settings), "dim"), _text(row.culprit)]
        cells = _verdict(row.run), _text(row.name), *map(_text, _figures(row, console))
        rows.append([*([cell] for cell in cells), list(filter(None, details))])
    headers = "Verdict", "Run", "Pace", "Steps/s", "Memory", "Settings and culprit"
    _show_table(console, headers, rows)


def _show_table(console: Console, headers: Sequence[str], rows: list[list[list[Text]]]) -> None:
    unfolded, figures = ("Verdict", "Pace", "Steps/s"), ("Steps/s", "Memory")
    console.print(*table(headers, rows, console.width, unfolded=unfolded, to_the_right=figures))


def _figures(row: sweeps.Row, console: Console) -> list[str]:
    speed = number(row.steps_per_second) if row.steps_per_second else ""
    return [_sparkline(row.run, console, 8), speed, row.memory_growth]


def _show_run(run: RunResult, console: Console) -> None:
    console.print(_heading(run))
    opening = [_text(", ".join(facts(run)), "dim")]
    for finding in run.findings:
        opening.append(_text(f"{finding.symptom.capitalize()}: {finding.culprit}", "bold"))
        opening.append(_text(finding.summary))
    _section(console, "", opening if run.findings else [*opening, _text(run.summary)], indent=2)
    advice: dict[str, str] = {}
    # One fix may cure several findings.
    for finding in savings.without_their_cure(run, savings.untold(run)):
        advice.setdefault(finding.advice, f"{finding.advice} {answers.gain(run, finding)}".strip())
    sections = {
        "Ending": [_text(run.ending.summary)] if run.ending else [],
        "When": list(_when(run, console)),
        "Where": [*_where(run), *_division(run)],
        "What grows": list(_what_grows(run)),
        "What to do": list(map(_text, advice.values())),
        "Savings": list(_savings(run)),
        "Notes": [_text(note.summary) for note in run.notes],
        "Guard error": list(map(_text, run.problems)),
    }
    if any(sections.values()):
        console.print()
    for label, lines in sections.items():
        _section(console, label, lines)


def _when(run: RunResult, console: Console) -> Iterator[Text]:
    if run.findings:
        answer = answers.when(run)
        yield _text("; ".join(filter(None, (answer.headline, answer.detail))))
    if run.pace:
        step = costs.of_step(run.pace)
        yield _text(
            f"{duration(step.early)} {_sparkline(run, console, 20)} {duration(step.late)} a step"
            f" ({number(1 / step.late)} steps a second)"
        )


def _where(run: RunResult) -> Iterator[Text]:
    places = dict.fromkeys(finding.location for finding in run.findings if finding.location)
    for place in places:
        source = shortened(place.source.strip(), 100)
        yield Text.assemble(_text(f"{place.file}:{place.line}  ", "bold"), _text(source, "cyan"))
    if not run.pace:
        return
    whole, compared = run.pace.late_step_seconds, costs.are_compared(run)
    quoted = {(place.file, place.line) for place in places}
    for line in costs.by_line(run)[:_MAX_LISTED]:
        change = f"{line.cost.change:>11}" if compared else ""
        source = "" if (line.site.file, line.site.line) in quoted else shortened(line.source, 60)
        figures = f"{line.cost.late / whole:4.0%}{change}  {line.title}  "
        yield Text.assemble(_text(figures), _text(source, "dim"))


def _division(run: RunResult) -> Iterator[Text]:
    """Divide a step by phase or, where no library tells the phases, by kind of work."""
    if phases := savings.phases(run):
        yield _text(f"By phase: {', '.join(f'{n} {share:.0%}' for n, share in phases.items())}")
        return
    whole = run.pace.late_step_seconds if run.pace else 1
    kinds = sorted(((cost.late / whole, name) for name, cost in costs.by_kind(run)), reverse=True)
    if shares := [f"{name} {share:.0%}" for share, name in kinds[:4] if share >= 0.01]:
        yield _text(f"By kind: {', '.join(shares)}", "dim")


def _savings(run: RunResult) -> Iterator[Text]:
    for saving in savings.untold(run):
        source = shortened(saving.location.source, 60) if saving.location else ""
        yield Text.assemble(_text(f"{savings.title(saving)}  ", "bold"), _text(source, "cyan"))
        yield _text(f"  {saving.summary}")
        yield _text(f"  {saving.advice} {savings.promise(saving)}")


def _what_grows(run: RunResult) -> Iterator[Text]:
    memory = job_memory(run)
    tracks = [each for each in shown_tracks(run) if each.blamed or each.forecast or each is memory]
    for track in tracks[: _MAX_LISTED + 1]:
        line = f"{track.title}: {answers.size_now(track)}, {answers.trend(track)}"
        if track.forecast and not track.blamed:  # A finding states its own.
            line += f"; {answers.forecast_text(track, track.forecast)}"
        yield _text(line)


def _section(
    console: Console, label: str, lines: Sequence[Text], indent: int = _LABEL_WIDTH
) -> None:
    """Print lines beside a label. They are folded only on a terminal, so that grep finds them."""
    if console.is_terminal:
        width = max(20, console.width - indent)
        lines = [piece for line in lines for piece in line.wrap(width)]
    for line in lines:
        console.print(Text.assemble(_text(label.ljust(indent), "bold"), line))
        label = ""


def _heading(run: RunResult) -> Text:
    return Text.assemble("Verdict: ", _verdict(run), f" ({meaning(run)})")


def _verdict(run: RunResult) -> Text:
    return _text(run.verdict, f"bold {_COLOURS.get(run.verdict, 'red')}")


def _sparkline(run: RunResult, console: Console, width: int) -> str:
    bars = _BARS if console.encoding.startswith("utf") else _ASCII_BARS
    heights = pacing.outline(run.pace, width)
    return "".join(bars[round(height * (len(bars) - 1))] for height in heights)


def _text(text: object, style: str = "") -> Text:
    return Text.styled(printable(text), style)
