"""`check`: finds and reads the runs at paths and addresses, and judges each."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, Union

from ..diagnosis.sweeps import separation
from ..model import Timeline, Unreadable
from ..model.errors import InputError
from ..readers import patterns
from ..readers.discovery.paths import find_runs
from ..readers.discovery.refusals import explained
from ..readers.discovery.runs import RunFiles
from ..runtime.secrets import redact, redact_timeline
from ..runtime.settings import seconds_in
from .judging import judge
from .reports import Report, RunReport

Outcome = Union[RunReport, Unreadable]
_WORST_FIRST = ("logging", "other", "unexplained", "too_short", "healthy")
_MIN_RUNS_FOR_A_POOL = 8


def check(
    *paths: str | os.PathLike[str],
    horizon: float | str | None = None,
    pattern: str | None = None,
    runs: Sequence[Any] = (),
    where: Mapping[str, Any] | None = None,
    collection_prefix: str = "",
    jobs: int = 1,
    progress: Callable[[int, int], object] | None = None,
) -> Report:
    """Diagnose run folders, folders of runs, log files and `mongodb://host/db` addresses.

    `horizon` is how long the runs are meant to last, in seconds or as text such as "48h".
    `pattern` is a regular expression with named groups, for lines that are not known otherwise.
    `runs`, `where` and `collection_prefix` choose among the runs in MongoDB. Raises `InputError`
    if nothing could be read; otherwise what could not be is listed in `Report.unreadable`.
    """
    seconds = None if horizon is None else seconds_in(horizon)
    own_format = None if pattern is None else patterns.format_for(pattern)
    outcomes: list[Outcome] = []
    skipped: list[Unreadable] = []
    files: list[RunFiles] = []
    for path in [os.fspath(path) for path in paths]:
        try:
            if path.startswith(("mongodb://", "mongodb+srv://")):
                outcomes += _check_mongo(
                    path, runs, where or {}, collection_prefix, seconds, progress
                )
            else:
                found = find_runs(path, own_format)
                files += found.runs
                outcomes += found.unreadable
                skipped += found.skipped
        except (InputError, OSError, ValueError, MemoryError) as error:
            outcomes.append(Unreadable(redact(path), explained(error)))
    for done, (run, own) in enumerate(zip(files, _check_files(files, seconds, jobs)), 1):
        for outcome in own:
            if run.doubtful and isinstance(outcome, Unreadable):
                skipped.append(outcome)
            else:
                outcomes.append(outcome)
        if progress:
            progress(done, len(files))
    unreadable = [outcome for outcome in outcomes if isinstance(outcome, Unreadable)]
    reports = sorted((each for each in outcomes if isinstance(each, RunReport)), key=_worst_first)
    if not reports:
        raise InputError("\n".join(map(str, unreadable or skipped)) or "name a run to check")
    return Report(tuple(reports), tuple(unreadable), tuple(skipped), separation(reports))


def _worst_first(run: RunReport) -> tuple[float, int]:
    return -run.findings[0].severity if run.findings else 1, _WORST_FIRST.index(run.verdict)


def _check_files(
    files: Sequence[RunFiles], horizon: float | None, jobs: int
) -> Iterator[list[Outcome]]:
    if jobs < 2 or len(files) < _MIN_RUNS_FOR_A_POOL:
        yield from (_check_one(run, horizon) for run in files)
        return
    with ProcessPoolExecutor(min(jobs, len(files))) as pool:
        futures = [pool.submit(_check_one, run, horizon) for run in files]
        for run, future in zip(files, futures):
            # A worker that is killed for its memory breaks the pool, but not the other runs.
            yield _check_one(run, horizon) if future.exception() else future.result()


def _check_one(run: RunFiles, horizon: float | None) -> list[Outcome]:
    try:
        fits = run.read_fits()
    except Exception as error:  # One bad run does not stop the rest.
        return [Unreadable(run.path, explained(error))]
    return [_judge(path, timelines.copy, horizon) for path, timelines in fits.items()]


def _check_mongo(
    url: str,
    run_ids: Sequence[Any],
    where: Mapping[str, Any],
    prefix: str,
    horizon: float | None,
    progress: Callable[[int, int], object] | None,
) -> Iterator[Outcome]:
    from ..readers import mongo  # pymongo takes a tenth of a second to import.

    with mongo.runs_at(url, run_ids, where, prefix) as runs:
        for done, (path, read) in enumerate(runs, 1):
            yield _judge(path, read, horizon, mongo.SERVER_ERRORS)
            if progress:
                progress(done, len(runs))


def _judge(
    path: str,
    read: Callable[[], list[Timeline]],
    horizon: float | None,
    reraised: tuple[type[Exception], ...] = (),
) -> Outcome:
    try:
        # Every input passes here. Trackers and older releases stored secrets as they were.
        return judge(path, list(map(redact_timeline, read())), horizon)
    except reraised:
        raise
    except Exception as error:  # One bad run does not stop the rest.
        return Unreadable(path, explained(error))
