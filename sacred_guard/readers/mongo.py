"""Reads runs in MongoDB: the guard's journal if there is one, or else what Sacred stored."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pymongo.collection import Collection
from pymongo.database import Database
from pymongo.errors import PyMongoError

from .. import journal
from ..model import Note, Timeline
from ..model.errors import InputError
from ..storage.mongo.connection import address_of, connect, names_in
from ..storage.mongo.documents import Document
from ..storage.mongo.stored_run import MongoRun
from .parsing import configs
from .parsing.json_stream import JsonPart
from .timing import sacred_run

#: These end the reading of a database, rather than of one run.
SERVER_ERRORS = (PyMongoError,)
#: A push of a beat's points is refused whole, so a full series can stop well short of 16 MB.
_NEARLY_FULL_POINTS = 200_000


@contextmanager
def open_mongo_run(url: str, run_id: Any, *, collection_prefix: str = "") -> Iterator[MongoRun]:
    """Open one run, whole, for the length of a `with` block."""
    with connect(url) as database:
        runs = _runs_collection(database, url, collection_prefix)
        yield _run(runs, _metrics_collection(runs, collection_prefix), run_id)


@contextmanager
def runs_at(
    url: str, run_ids: Sequence[Any], where: Mapping[str, Any], prefix: str
) -> Iterator[list[tuple[str, Callable[[], list[Timeline]]]]]:
    """Give the address of each chosen run, and a function that reads it within this block."""
    with connect(url) as database:
        runs = _runs_collection(database, url, prefix)
        metrics = _metrics_collection(runs, prefix)
        is_usual = runs.name == _prefixed(prefix, "runs")
        address = address_of(database) + ("" if is_usual else f".{runs.name}")
        yield [
            (f"{address}#{run_id}", functools.partial(_read, runs, metrics, run_id))
            for run_id in _find_ids(runs, run_ids, where)
        ]


def _prefixed(prefix: str, name: str) -> str:
    return f"{prefix}_{name}" if prefix else name


def _runs_collection(database: Database[Document], url: str, prefix: str) -> Collection[Document]:
    """Choose the named collection, or else Sacred's default, or else the only one with runs."""
    named = names_in(url)[1]
    if named and prefix:
        raise InputError("name a collection in the address or give a prefix, but not both")
    runs = database[named or _prefixed(prefix, "runs")]
    if named or prefix or runs.find_one({}, {"_id": 1}):
        return runs
    names = database.list_collection_names(authorizedCollections=True)
    others = sorted(name for name in names if _holds_runs(database[name]))
    if len(others) > 1:
        raise InputError(
            f"{address_of(database)} has runs in {', '.join(others)}: name one collection, as in "
            f"/{database.name}.{others[0]}"
        )
    return database[others[0]] if others else runs


def _holds_runs(collection: Collection[Document]) -> bool:
    fields = {"command": 1, "experiment.name": 1}
    is_candidate = not collection.name.startswith("system.")
    return is_candidate and len(collection.find_one({}, fields) or {}) > len(fields)


def _metrics_collection(runs: Collection[Document], prefix: str) -> Collection[Document]:
    """Find the runs' metrics. A prefix renames them too, but `-m db.collection` does not."""
    prefixed = runs.database[f"{runs.name.removesuffix('runs')}metrics"]
    has_own = prefix or (runs.name.endswith("_runs") and prefixed.find_one({}, {"_id": 1}))
    return prefixed if has_own else runs.database["metrics"]


def _forms_of(run_id: Any) -> list[Any]:
    """List the ids that this may stand for: a command line gives Sacred's numbers as text."""
    return [int(run_id), run_id] if isinstance(run_id, str) and run_id.isdecimal() else [run_id]


def _run(runs: Collection[Document], metrics: Collection[Document], run_id: Any) -> MongoRun:
    entry = runs.find_one({"_id": {"$in": _forms_of(run_id)}})
    if entry is None:
        raise InputError(
            f"{address_of(runs.database)} has no run {run_id} in its collection {runs.name}"
        )
    return MongoRun(runs, metrics, entry)


def _find_ids(
    runs: Collection[Document], run_ids: Sequence[Any], where: Mapping[str, Any]
) -> list[Any]:
    """Find the runs whose fields equal the values in `where`, never taking one for an operator."""
    if run_ids and not where:
        return list(run_ids)
    if any(part.startswith("$") for name in where for part in name.split(".")):
        raise InputError("a field in --where cannot begin with $")
    query: Document = {name: {"$eq": value} for name, value in where.items()}
    if run_ids:
        query["_id"] = {"$in": [form for run_id in run_ids for form in _forms_of(run_id)]}
    ids = [entry["_id"] for entry in runs.find(query, {"_id": 1}).sort("_id")]
    if not ids:
        raise InputError(
            f"the collection {runs.name} has no run{' that matches' if query else 's'}"
        )
    return ids


def _read(runs: Collection[Document], metrics: Collection[Document], run_id: Any) -> list[Timeline]:
    run = _run(runs, metrics, run_id)
    lines = run.journal().splitlines(keepends=True)
    if lines and (guarded := journal.decode_all(lines))[0].windows:
        (name, host), config = configs.name_and_host(run.entry), run.entry.get("config")
        lead = dataclasses.replace(guarded[0], name=name, host=host, config=configs.flat(config))
        return [lead, *guarded[1:]]
    info_bytes = len(json.dumps(run.entry.get("info"), indent=2, default=str))
    output_bytes = len(run.entry.get("captured_out") or "")
    rewritten = sacred_run.rewriting_seconds("MongoObserver resends info", info_bytes, output_bytes)
    series = run.metrics()
    notes = [
        Note("truncated", f"{name!r} is close to MongoDB's limit, so later points may be missing.")
        for name, points in series.items()
        if not lines and len(points["steps"]) > _NEARLY_FULL_POINTS
    ]
    parsed = sacred_run.Metrics(
        JsonPart((name, column), items) for name in series for column, items in series[name].items()
    )
    rewritten = {} if lines else rewritten  # The guard's beats rewrite nothing.
    return [sacred_run.timeline_of("MongoDB", run.entry, parsed, rewritten, notes)]
