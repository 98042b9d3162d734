"""The `check` command, which diagnoses runs from their files or their database."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..model.errors import InputError
from .showing import declare_outputs, following, progress_bar, show

if TYPE_CHECKING:
    from ..api.reports import Report


def declare(commands: Any) -> None:
    parser = commands.add_parser("check", help="diagnose finished or live runs")
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="a run, a folder of runs, a log file or mongodb://host/db[.collection]",
    )
    declare_outputs(parser)
    parser.add_argument("--horizon", metavar="48h", help="how long the run is meant to last")
    parser.add_argument(
        "--pattern",
        metavar="REGEX",
        help="reads other text: named groups step, and time or elapsed",
    )
    parser.add_argument("--follow", action="store_true", help="check again until the run ends")
    parser.add_argument("--interval", type=float, default=5, metavar="SECONDS", help="of --follow")
    parser.add_argument(
        "--jobs", type=int, default=min(os.cpu_count() or 1, 8), help="runs read at once"
    )
    parser.add_argument("--run", action="append", default=[], metavar="ID", help="a run in MongoDB")
    parser.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="FIELD=VALUE",
        help="only MongoDB runs with this value, as in config.seed=1",
    )
    parser.add_argument("--collection-prefix", default="", help="as given to MongoObserver")
    parser.set_defaults(command=_check)


def _check(arguments: argparse.Namespace) -> int:
    if not 0 < arguments.interval < 1e6:
        raise InputError("--interval must be a positive number of seconds")
    with progress_bar("Checking") as progress:
        report = _read(arguments, progress)
    if arguments.follow and _may_go_on(report):
        with contextlib.suppress(KeyboardInterrupt), following(arguments) as refresh:
            while _may_go_on(report):
                refresh(report)
                time.sleep(arguments.interval)
                report = _read(arguments, None)
    show(report, arguments)
    return report.exit_code


def _may_go_on(report: Report) -> bool:
    """Whether any run is still being recorded. Most logs do not say when their run has ended."""
    return any(
        run.timeline
        and not run.timeline.finished
        and (not run.ending or run.ending.kind == "running")
        for run in report.runs
    )


def _read(arguments: argparse.Namespace, progress: Callable[[int, int], object] | None) -> Report:
    from ..api.checking import check

    return check(
        *arguments.paths,
        horizon=arguments.horizon,
        pattern=arguments.pattern,
        runs=arguments.run,
        where=dict(map(_condition, arguments.where)),
        collection_prefix=arguments.collection_prefix,
        jobs=arguments.jobs,
        progress=progress,
    )


def _condition(text: str) -> tuple[str, Any]:
    field, equals, value = text.partition("=")
    if not (field and equals):
        raise InputError(f"--where needs FIELD=VALUE, not {text!r}")
    try:
        return field, json.loads(value)
    except ValueError:
        return field, value
