"""`attach`."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..model.errors import InputError
from ..runtime.secrets import redact_timeline
from ..runtime.settings import seconds_in
from .showing import show

if TYPE_CHECKING:
    from ..model import Timeline

#: The stacks are kept in memory until the end, so a watch has a limit.
_SHORTEST_SECONDS, _LONGEST_SECONDS = 1, 3600


def declare(commands: Any) -> None:
    parser = commands.add_parser("attach", help="watch a running, unguarded job from outside")
    parser.add_argument("pid", type=int, metavar="PID", help="of the job, or of its launcher")
    parser.add_argument(
        "--seconds", type=float, default=30, metavar="N", help="how long to watch (default 30)"
    )
    parser.add_argument(
        "--log",
        action="append",
        default=[],
        type=Path,
        metavar="PATH",
        help="the job's log or run folder, if it is not found",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep what was seen, for `check`")
    parser.add_argument("--horizon", metavar="48h", help="how long the run is meant to last")
    parser.add_argument("--json", action="store_true", help="print JSON and nothing else")
    parser.add_argument("--html", metavar="FILE", type=Path, help="also write a page")
    parser.set_defaults(command=_attach)


def _attach(arguments: argparse.Namespace) -> int:
    from ..api.judging import judge
    from ..api.reports import Report
    from ..readers.formats import attached

    # Whatever can be refused is refused before the wait.
    if not _SHORTEST_SECONDS <= arguments.seconds <= _LONGEST_SECONDS:
        raise InputError(f"--seconds must be from {_SHORTEST_SECONDS} to {_LONGEST_SECONDS}")
    horizon = seconds_in(arguments.horizon) if arguments.horizon else None
    if arguments.out:
        arguments.out.mkdir(parents=True, exist_ok=True)

    timeline = redact_timeline(_watch(arguments))
    report = Report((judge(str(arguments.out or f"pid {arguments.pid}"), [timeline], horizon),))
    try:
        if arguments.out:
            attached.write(arguments.out / attached.NAME, timeline)
    finally:
        show(report, arguments)
    return report.exit_code


def _watch(arguments: argparse.Namespace) -> Timeline:
    from rich.console import Console
    from rich.progress import Progress

    from ..attaching.watcher import attach

    with Progress(
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        disable=not sys.stderr.isatty(),
    ) as bar:
        task = bar.add_task(f"Watching {arguments.pid}", total=arguments.seconds)
        return attach(
            arguments.pid,
            arguments.seconds,
            arguments.log,
            lambda elapsed: bar.update(task, completed=elapsed, refresh=True),
        )
