"""Shows progress, and a report in the forms that `--json` and `--html` ask for."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import io
import json
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..api.reports import Report
    from ..report.views.screen import Console

_BAR_WIDTH = 20
_CLEAR_LINE, _CLEAR_SCREEN = "\r\x1b[K", "\x1b[H\x1b[J"
_OPEN_SCREEN, _CLOSE_SCREEN = "\x1b[?1049h", "\x1b[?1049l"


def declare_outputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON and nothing else")
    parser.add_argument("--html", metavar="FILE", type=Path, help="also write a page")


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float, float], None]]:
    """Give a function that shows how much of a total is done, if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return

    def draw(done: float, total: float) -> None:
        share = min(1, done / total) if total else 0
        bar = ("#" * round(share * _BAR_WIDTH)).ljust(_BAR_WIDTH, ".")
        print(f"{_CLEAR_LINE}{title} {bar} {share:.0%}", end="", file=sys.stderr, flush=True)

    draw(0, 0)
    try:
        yield draw
    finally:
        print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


def console() -> Console:
    from ..report.views.screen import Console

    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    return Console.of(sys.stdout)


def save_page(path: Path, page: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")


@contextlib.contextmanager
def following(arguments: argparse.Namespace) -> Iterator[Callable[[Report], None]]:
    """Give a function that shows each report of a run in progress.

    A terminal gets one screen that is drawn over, and is then left as it was.
    """
    if arguments.json or not console().is_terminal:
        yield lambda report: None if arguments.json else show(report, arguments)
        return
    from ..report.views import html, terminal
    from ..report.views.screen import Text

    def draw(report: Report) -> None:
        if arguments.html:
            save_page(arguments.html, html.render(report))
        status = f"Following, as of {time.strftime('%H:%M:%S')}. Ctrl-C stops it, and not the run."
        drawn = io.StringIO()
        screen = dataclasses.replace(console(), file=drawn)
        screen.print(Text.styled(status, "dim"))
        terminal.show(report, screen)
        lines = drawn.getvalue().splitlines()[: shutil.get_terminal_size().lines - 1]
        print(_CLEAR_SCREEN + "\n".join(lines), end="", flush=True)

    print(_OPEN_SCREEN, end="", flush=True)
    try:
        yield draw
    finally:
        print(_CLOSE_SCREEN, end="", flush=True)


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
        sys.stdout.flush()
    for unreadable in report.unreadable:
        print(f"sacred-guard: {views.printable(unreadable)}", file=sys.stderr)
