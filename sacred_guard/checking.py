"""`check`: from paths and addresses to a report."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, Union

from .errors import InputError, redact
from .judging import judge
from .model import Report, RunReport, Timeline, Unreadable
from .readers.discovery import RunFiles, find_runs

Outcome = Union[RunReport, Unreadable]
_ORDER = ("logging", "other", "unexplained", "too_short", "healthy")
_WORTH_A_POOL = 8


def check(
    *paths: str | os.PathLike[str],
    runs: Sequence[Any] = (),
    where: Mapping[str, Any] | None = None,
    collection_prefix: str = "",
    jobs: int = 1,
    progress: Callable[[int, int], object] | None = None,
) -> Report:
    """Diagnose run folders, folders of runs, log files and `mongodb://host/db` addresses.

    `runs`, `where` and `collection_prefix` choose among the runs in MongoDB. Raises `InputError`
    if nothing could be read; otherwise what could not be is listed in `Report.unreadable`.
    """
    outcomes: list[Outcome] = []
    files: list[RunFiles] = []
    for path in [os.fspath(path) for path in paths]:
        try:
            if path.startswith(("mongodb://", "mongodb+srv://")):
                outcomes += _check_mongo(path, runs, where or {}, collection_prefix, progress)
            else:
                files += find_runs(path)
        except (InputError, OSError, ValueError) as error:
            outcomes.append(Unreadable(redact(path), _reason(error)))
    for done, outcome in enumerate(_check_files(files, jobs), 1):
        outcomes.append(outcome)
        if progress:
            progress(done, len(files))
    unreadable = tuple(outcome for outcome in outcomes if isinstance(outcome, Unreadable))
    reports = [outcome for outcome in outcomes if isinstance(outcome, RunReport)]
    if not reports:
        raise InputError("\n".join(map(str, unreadable)) or "name a run to check")
    return Report(tuple(sorted(reports, key=_badness)), unreadable)


def _badness(run: RunReport) -> tuple[float, int]:
    return -run.findings[0].severity if run.findings else 1, _ORDER.index(run.verdict)


def _check_files(files: Sequence[RunFiles], jobs: int) -> Iterator[Outcome]:
    if jobs < 2 or len(files) < _WORTH_A_POOL:
        yield from map(_check_one, files)
        return
    with ProcessPoolExecutor(min(jobs, len(files))) as pool:
        futures = [pool.submit(_check_one, run) for run in files]
        for run, future in zip(files, futures):
            # A worker that is killed for its memory breaks the pool, but not the other runs.
            yield _check_one(run) if future.exception() else future.result()


def _check_one(run: RunFiles) -> Outcome:
    return _judge(run.path, run.read)


def _check_mongo(
    url: str,
    run_ids: Sequence[Any],
    where: Mapping[str, Any],
    prefix: str,
    progress: Callable[[int, int], object] | None,
) -> Iterator[Outcome]:
    from .readers import mongo  # pymongo takes a tenth of a second to import.
    from .storage.mongo.connection import address_of, connect

    with connect(url) as database:
        ids = mongo.find_ids(database, prefix, run_ids, where)
        for done, run_id in enumerate(ids, 1):
            read = functools.partial(mongo.read, database, prefix, run_id)
            yield _judge(f"{address_of(database)}#{run_id}", read, reraised=mongo.SERVER_ERRORS)
            if progress:
                progress(done, len(ids))


def _judge(
    path: str, read: Callable[[], list[Timeline]], reraised: tuple[type[Exception], ...] = ()
) -> Outcome:
    try:
        return judge(path, read())
    except reraised:
        raise
    except Exception as error:  # One bad run does not stop the rest.
        return Unreadable(path, _reason(error))


def _reason(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.strerror}: {error.filename}"
    return redact(f"its content is not as expected ({type(error).__name__}: {error!s:.200})")
