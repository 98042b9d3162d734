"""Shows progress, and a report in the forms that `--json` and `--html` ask for."""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

    from ..api.reports import Report


def declare_outputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON and nothing else")
    parser.add_argument("--html", metavar="FILE", type=Path, help="also write a page")


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float, float], None]]:
    """Give a function that shows how much of a total is done, if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total, refresh=True)


def console() -> Console:
    from rich.console import Console

    from ..report.views.terminal import PLAIN_WIDTH

    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    return Console(highlight=False, width=None if sys.stdout.isatty() else PLAIN_WIDTH)


def save_page(path: Path, page: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")


@contextlib.contextmanager
def following(arguments: argparse.Namespace) -> Iterator[Callable[[Report], None]]:
    """Give a function that shows each report of a run in progress.

    A terminal gets one screen that is drawn over, and is then left as it was.
    """
    screen = console()
    if arguments.json or not screen.is_terminal:
        yield lambda report: None if arguments.json else show(report, arguments)
        return
    from rich.live import Live
    from rich.text import Text

    from ..report.views import html, terminal

    def draw(report: Report) -> None:
        if arguments.html:
            save_page(arguments.html, html.render(report))
        status = f"Following, as of {time.strftime('%H:%M:%S')}. Ctrl-C stops it, and not the run."
        with screen.capture() as drawn:
            screen.print(status, style="dim")
            terminal.show(report, screen)
        live.update(Text.from_ansi(drawn.get()), refresh=True)

    with Live(console=console(), screen=True, auto_refresh=False) as live:
        yield draw


def show(report: Report, arguments: argparse.Namespace) -> None:
    from ..report import views
    from ..report.views import as_json

    if arguments.html:
        from ..report.views import html

        save_page(arguments.html, html.render(report))
    if arguments.json:
        print(json.dumps(as_json.report_data(report), indent=2))
    else:
        from ..report.views import terminal

        terminal.show(report, console())
    for unreadable in report.unreadable:
        print(f"sacred-guard: {views.printable(unreadable)}", file=sys.stderr)
