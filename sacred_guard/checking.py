"""`check`: from paths and addresses to a report."""

from __future__ import annotations

import functools
import os
import re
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
_SECONDS_IN = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3_600, "d": 86_400, "w": 604_800}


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
    `runs`, `where` and `collection_prefix` choose among the runs in MongoDB. Raises `InputError`
    if nothing could be read; otherwise what could not be is listed in `Report.unreadable`.
    """
    seconds = None if horizon is None else seconds_in(horizon)
    outcomes: list[Outcome] = []
    files: list[RunFiles] = []
    for path in [os.fspath(path) for path in paths]:
        try:
            if path.startswith(("mongodb://", "mongodb+srv://")):
                outcomes += _check_mongo(
                    path, runs, where or {}, collection_prefix, seconds, progress
                )
            else:
                files += find_runs(path)
        except (InputError, OSError, ValueError) as error:
            outcomes.append(Unreadable(redact(path), _reason(error)))
    for done, outcome in enumerate(_check_files(files, seconds, jobs), 1):
        outcomes.append(outcome)
        if progress:
            progress(done, len(files))
    unreadable = tuple(outcome for outcome in outcomes if isinstance(outcome, Unreadable))
    reports = [outcome for outcome in outcomes if isinstance(outcome, RunReport)]
    if not reports:
        raise InputError("\n".join(map(str, unreadable)) or "name a run to check")
    return Report(tuple(sorted(reports, key=_badness)), unreadable)


def seconds_in(horizon: float | str) -> float:
    """A length of time such as "90m", "48h" or "1d12h". A bare number is seconds."""
    part = r"(\d+(?:\.\d+)?(?:e\+?\d+)?) *(min|[smhdw]|$) *"
    text = str(horizon).strip().lower()
    parts = re.findall(part, text) if re.fullmatch(f"(?:{part})+", text) else []
    seconds = sum(float(amount) * _SECONDS_IN[unit] for amount, unit in parts)
    if not 0 < seconds < 1e10:
        raise InputError(f"the horizon must be a time such as 90m, 48h or 7d, not {horizon!r:.40}")
    return seconds


def _badness(run: RunReport) -> tuple[float, int]:
    return -run.findings[0].severity if run.findings else 1, _ORDER.index(run.verdict)


def _check_files(files: Sequence[RunFiles], horizon: float | None, jobs: int) -> Iterator[Outcome]:
    if jobs < 2 or len(files) < _WORTH_A_POOL:
        yield from (_check_one(run, horizon) for run in files)
        return
    with ProcessPoolExecutor(min(jobs, len(files))) as pool:
        futures = [pool.submit(_check_one, run, horizon) for run in files]
        for run, future in zip(files, futures):
            # A worker that is killed for its memory breaks the pool, but not the other runs.
            yield _check_one(run, horizon) if future.exception() else future.result()


def _check_one(run: RunFiles, horizon: float | None) -> Outcome:
    return _judge(run.path, run.read, horizon)


def _check_mongo(
    url: str,
    run_ids: Sequence[Any],
    where: Mapping[str, Any],
    prefix: str,
    horizon: float | None,
    progress: Callable[[int, int], object] | None,
) -> Iterator[Outcome]:
    from .readers import mongo  # pymongo takes a tenth of a second to import.
    from .storage.mongo.connection import address_of, connect

    with connect(url) as database:
        ids = mongo.find_ids(database, prefix, run_ids, where)
        for done, run_id in enumerate(ids, 1):
            read = functools.partial(mongo.read, database, prefix, run_id)
            yield _judge(f"{address_of(database)}#{run_id}", read, horizon, mongo.SERVER_ERRORS)
            if progress:
                progress(done, len(ids))


def _judge(
    path: str,
    read: Callable[[], list[Timeline]],
    horizon: float | None,
    reraised: tuple[type[Exception], ...] = (),
) -> Outcome:
    try:
        return judge(path, read(), horizon)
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
