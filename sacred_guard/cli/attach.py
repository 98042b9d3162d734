"""The `attach` command, which watches an unguarded job from outside."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from ..model.errors import InputError
from ..runtime.secrets import redact_timeline
from ..runtime.settings import seconds_in
from .showing import declare_outputs, progress_bar, show

#: The stacks are kept in memory until the end, so a watch has a limit.
_MIN_SECONDS, _MAX_SECONDS = 1, 3600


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
    declare_outputs(parser)
    parser.set_defaults(command=_attach)


def _attach(arguments: argparse.Namespace) -> int:
    from ..api.judging import judge
    from ..api.reports import Report
    from ..attaching.watcher import attach
    from ..readers.formats import attached

    # Whatever can be refused is refused before the wait.
    if not _MIN_SECONDS <= arguments.seconds <= _MAX_SECONDS:
        raise InputError(f"--seconds must be from {_MIN_SECONDS} to {_MAX_SECONDS}")
    horizon = seconds_in(arguments.horizon) if arguments.horizon else None
    if arguments.out:
        arguments.out.mkdir(parents=True, exist_ok=True)

    with progress_bar(f"Watching {arguments.pid}") as progress:
        seen = attach(arguments.pid, arguments.seconds, arguments.log, progress)
    timeline = redact_timeline(seen)
    report = Report((judge(str(arguments.out or f"pid {arguments.pid}"), [timeline], horizon),))
    try:
        if arguments.out:
            attached.write(arguments.out / attached.NAME, timeline)
    finally:
        show(report, arguments)
    return report.exit_code
