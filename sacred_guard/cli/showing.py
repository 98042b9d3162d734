"""Shows progress, and a report in the forms that `--json` and `--html` ask for."""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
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


def show(report: Report, arguments: argparse.Namespace, *, clear: bool = False) -> None:
    from ..report import views
    from ..report.views import as_json

    if arguments.html:
        from ..report.views import html

        save_page(arguments.html, html.render(report))
    if arguments.json:
        print(json.dumps(as_json.report_data(report), indent=2))
    else:
        from ..report.views import terminal

        screen = console()
        if clear:
            screen.clear()
        terminal.show(report, screen)
    for unreadable in report.unreadable:
        print(f"sacred-guard: {views.printable(unreadable)}", file=sys.stderr)
