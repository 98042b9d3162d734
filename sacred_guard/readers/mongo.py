"""Runs in MongoDB, by the guard's journal where there is one, else as stock Sacred stored them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pymongo.database import Database
from pymongo.errors import PyMongoError

from .. import journal
from ..errors import InputError
from ..model import Note, Timeline
from ..storage.mongo.connection import address_of, connect
from ..storage.mongo.stored_run import MongoRun
from ..storage.mongo.streams import Document
from . import sacred_run

#: These end the reading of a database, rather than of one run.
SERVER_ERRORS = (PyMongoError,)


def _id(text: Any) -> Any:
    return int(text) if isinstance(text, str) and text.isdigit() else text


def _run(database: Database[Document], prefix: str, run_id: Any) -> MongoRun:
    runs, metrics = (
        database[f"{prefix}_{name}" if prefix else name] for name in ("runs", "metrics")
    )
    entry = runs.find_one({"_id": {"$in": [_id(run_id), run_id]}})
    if entry is None:
        raise InputError(
            f"{address_of(database)} has no run {run_id} in its collection {runs.name}"
        )
    return MongoRun(runs, metrics, entry)


@contextmanager
def open_mongo_run(url: str, run_id: Any, *, collection_prefix: str = "") -> Iterator[MongoRun]:
    """One run, whole, for the length of a `with` block."""
    with connect(url) as database:
        yield _run(database, collection_prefix, run_id)


def find_ids(
    database: Database[Document], prefix: str, run_ids: Sequence[Any], where: Mapping[str, Any]
) -> list[Any]:
    """`where` holds values that fields must equal. They are never taken as operators."""
    if run_ids and not where:
        return list(run_ids)
    if any(part.startswith("$") for name in where for part in name.split(".")):
        raise InputError("a field in --where cannot begin with $")
    query: Document = {name: {"$eq": value} for name, value in where.items()}
    if run_ids:
        query["_id"] = {"$in": list(map(_id, run_ids))}
    runs = database[f"{prefix}_runs" if prefix else "runs"]
    ids = [entry["_id"] for entry in runs.find(query, {"_id": 1}).sort("_id")]
    if not ids:
        raise InputError(
            f"the collection {runs.name} has no run{' that matches' if query else 's'}"
        )
    return ids


def read(database: Database[Document], prefix: str, run_id: Any) -> list[Timeline]:
    run = _run(database, prefix, run_id)
    lines = run.journal()
    if lines and (guarded := journal.decode(lines.splitlines(keepends=True))).samples:
        return [guarded]
    info_bytes = len(json.dumps(run.entry.get("info"), indent=2, default=str))
    rewritten = sacred_run.rewritten_in_mongo(info_bytes, len(run.entry.get("captured_out") or ""))
    metrics = run.metrics()
    notes = [
        Note("truncated", f"{name!r} is close to MongoDB's limit, so later points may be missing.")
        for name, series in metrics.items()
        if not lines and len(series["steps"]) > 200_000
    ]
    return [
        sacred_run.timeline_of("MongoDB", run.entry, metrics, {} if lines else rewritten, notes)
    ]
