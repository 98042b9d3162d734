"""The verdict first, then the evidence, then what to do."""

from __future__ import annotations

import io

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ..comparing import Change
from ..model import Report, RunReport
from ..units import duration, number
from .views import MEANINGS, parts, printable, update_times

_COLOURS = {"healthy": "green", "too_short": "yellow", "unexplained": "yellow"}
_BARS, _ASCII_BARS = "▁▂▃▄▅▆▇█", "_.:-=+*#"


def _text(text: object, style: str = "") -> Text:
    return Text(printable(text), style)


def _verdict(run: RunReport) -> Text:
    return _text(run.verdict, f"bold {_COLOURS.get(run.verdict, 'red')}")


def _chart(run: RunReport, console: Console, width: int) -> str:
    bars = _BARS if console.encoding.startswith("utf") else _ASCII_BARS
    times = [ms for _, ms in update_times(run.pace, width)] if run.pace else []
    return "".join(bars[round(ms / max(times) * (len(bars) - 1))] for ms in times)


def show(report: Report, console: Console) -> None:
    if len(report.runs) == 1:
        _show_run(report.runs[0], console)
        return
    table = Table("Verdict", "Run", "Update time", "Culprit", box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for run in report.runs:
        culprit = run.findings[0].culprit if run.findings else ""
        table.add_row(_verdict(run), _text(run.path), _chart(run, console, 12), _text(culprit))
    console.print(table)


def _show_run(run: RunReport, console: Console) -> None:
    def line(text: object, style: str = "") -> None:
        console.print(_text(f"  {text}", style), soft_wrap=True)

    heading = Text.assemble("Verdict: ", _verdict(run), f" ({MEANINGS[run.verdict]})")
    console.print(heading, soft_wrap=True)
    line(run.path, "dim")
    if not run.findings:
        line(run.summary)
    for finding in run.findings:
        line(f"{finding.symptom.capitalize()}: {finding.culprit}", "bold")
        line(finding.summary)
    if pace := run.pace:
        console.print("\nEvidence", style="bold")
        early, late = duration(pace.early_ms / 1000), duration(pace.late_ms / 1000)
        line(f"{early} {_chart(run, console, 32)} {late} an update")
        if rows := parts(pace):
            table = Table("ms an update", "early", "late", box=None, pad_edge=False)
            table.columns[1].justify = table.columns[2].justify = "right"
            for name, *times in rows:
                table.add_row(name, *map(number, times))
            console.print(Padding(table, (0, 0, 0, 2), expand=False))
    sections = {
        "What to do": [finding.advice for finding in run.findings],
        "Notes": [f"{note.kind}: {note.summary}" for note in run.notes],
        "The guard itself had problems": run.problems,
    }
    for title, entries in sections.items():
        if entries:
            console.print(f"\n{title}", style="bold")
            for entry in dict.fromkeys(entries):
                line(entry)


def show_change(change: Change, console: Console) -> None:
    console.print(_text(f"{change.outcome.capitalize()}: {change.summary}", "bold"), soft_wrap=True)
    for title, run in (("before", change.before), ("after ", change.after)):
        culprit = f"  {run.findings[0].culprit}" if run.findings else ""
        row = Text.assemble(
            f"  {title} {_chart(run, console, 24):24} ", _verdict(run), _text(culprit)
        )
        console.print(row, soft_wrap=True)


def text(report: Report) -> str:
    """What `show` prints, with no colour."""
    file = io.StringIO()
    show(report, Console(file=file, width=160, color_system=None, force_jupyter=False))
    return "\n".join(line.rstrip() for line in file.getvalue().splitlines())


def brief(report: Report) -> str:
    """A few plain lines on each of the worst runs, for the end of a program's own output."""
    lines = []
    for run in report.runs[:3]:
        lines.append(f"Verdict: {run.verdict} ({MEANINGS[run.verdict]})")
        lines += [f"  {finding.culprit}" for finding in run.findings[:1]] + [f"  {run.summary}"]
    return "\n".join(map(printable, lines))
