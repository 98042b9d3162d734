"""MLflow's SQLite store, which holds many runs."""

from __future__ import annotations

import contextlib
import itertools
import operator
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...model import Timeline
from ...model.errors import InputError
from ..parsing.text import File
from ..timing import mlflow_run
from . import Detail, Format, RunLog

_MAGIC = b"SQLite format 3\0"


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    """Open the database without writing anything.

    Even a reader makes files beside a write-ahead database, unless it is opened as immutable. That
    is safe while it has no log, for then nobody has it open.
    """
    path = path.resolve()
    with open(path, "rb") as file:
        is_write_ahead = file.read(19)[18:] == b"\2"
    is_at_rest = is_write_ahead and not path.with_name(f"{path.name}-wal").exists()
    address = f"{path.as_uri()}?mode=ro{'&immutable=1' if is_at_rest else ''}"
    try:
        with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
            yield database
    except sqlite3.Error as error:
        raise InputError(f"{path.name} cannot be read as MLflow's database: {error}") from None


def recognises(file: File) -> bool:
    if not (file.named or file.path.suffix in (".db", ".sqlite", ".sqlite3")):
        return False
    with open(file.path, "rb") as stored:
        if stored.read(len(_MAGIC)) != _MAGIC:
            return False
    with _opened(file.path) as database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    return {"runs", "metrics", "params", "experiments"} <= tables


def run_ids(path: Path) -> list[str]:
    query = "SELECT run_uuid FROM runs WHERE lifecycle_stage != 'deleted' ORDER BY start_time"
    with _opened(path) as database:
        ids = [run_id for (run_id,) in database.execute(query)]
    if not ids:
        raise InputError("this MLflow database has no runs")
    return ids


def read(log: RunLog) -> Timeline:
    with _opened(log.path) as database:

        def rows(columns: str, table: str, order: str = "1") -> sqlite3.Cursor:
            query = f"SELECT {columns} FROM {table} WHERE run_uuid = ? ORDER BY {order}"
            return database.execute(query, (log.run_id,))

        points = rows("key, timestamp, value, step", "metrics", order="key")
        metrics = {
            key: np.fromiter((cell or 0 for row in group for cell in row[1:]), float).reshape(-1, 3)
            for key, group in itertools.groupby(points, operator.itemgetter(0))
        }
        params, tags = dict(rows("key, value", "params")), dict(rows("key, value", "tags"))
        name, status = rows("name, status", "runs").fetchone()
    return mlflow_run.timeline_of(
        "MLflow database",
        metrics,
        params,
        name=name or tags.get("mlflow.runName", ""),
        status=status,
    )


FORMAT = Format(recognises, read, Detail.EXPLAINING, run_ids=run_ids)
