"""Serves a `MongoObserver`."""

from __future__ import annotations

import functools
import io
import logging
import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ...monitor.recording import Recording
from ...runtime.boundary import Boundary, Ignoring, report_problem
from ...runtime.folders import FALLBACK_FOLDER
from ...runtime.lifetime import Home
from ...runtime.patches import Patches
from ...runtime.threads import sheltered, stay_unlisted
from ...storage.changes.metrics import NewPoints
from ...storage.changes.output import OutputEdit
from ...storage.changes.stock_json import flatten
from ...storage.mongo.connection import address_of
from ...storage.mongo.failures import failures, is_outage, reason_for
from ...storage.mongo.outbox import STREAMED_FIELDS, Outbox, manifest_of
from ...storage.mongo.upload import Upload
from .destinations import Beat, Destination
from .stock import observer_class
from .watch import PartTimer

_QUEUED_KIND = "QueueCompatibleMongoObserver"
_PYMONGO_LOGGERS = ("command", "connection", "serverSelection", "topology")


def mongo_destination(
    observer: Any, patches: Patches, recording: Recording, timer: PartTimer
) -> Destination | None:
    """Make the destination, or return None if only stock Sacred can save this run."""
    if observer.run_entry.get("heartbeat"):
        return None  # Sacred has saved a part of this run, and can go on from there.
    _keep_threads_unlisted(patches)
    if obstacle := sheltered(lambda: _obstacle(observer)):
        address = address_of(observer.runs.database)
        report_problem(
            f"taking over the writes to {address}",
            f"{address} is left to stock Sacred, with its limit of 16 MB and its losses in an "
            f"outage, because {obstacle}",
        )
        return None
    return MongoDestination(observer, patches, recording, timer)


def _obstacle(observer: Any) -> str:
    """Say why the guard cannot take over the writes, or return an empty text."""
    runs, metrics = observer.runs, observer.metrics
    if runs.database != metrics.database:
        return "its metrics are in another database"
    if runs.database.client.options.auto_encryption_opts:
        return "the guard's own copies would not be encrypted"
    try:
        Upload(manifest_of(runs, metrics, observer.run_entry), runs).rehearse()
    except failures() as error:
        # An outage is outlasted, unless the run's earlier metrics have to be read now.
        if observer.overwrite or not is_outage(error):
            return (
                f"the guard must read {metrics.name} and use {runs.name}.guard on MongoDB 4.2 or "
                f"later, and the answer was: {reason_for(error)}"
            )
    return ""


def _keep_threads_unlisted(patches: Patches) -> None:
    """Unlist the guard's threads after each of pymongo's log records, which lists them."""

    def unlist(record: logging.LogRecord) -> bool:
        stay_unlisted()
        return True

    for name in _PYMONGO_LOGGERS:
        logger = logging.getLogger(f"pymongo.{name}")
        patches.on_undo(functools.partial(logger.removeFilter, unlist))
        logger.addFilter(unlist)


class MongoDestination(Destination):
    def __init__(
        self, observer: Any, patches: Patches, recording: Recording, timer: PartTimer
    ) -> None:
        self._observer, self._timer, self._home = observer, timer, Home()
        self._runs, self._metrics, self._entry = observer.runs, observer.metrics, observer.run_entry
        self._name = type(observer).__name__
        #: Whoever chose a queued observer does not want the program to wait for the server.
        self._is_queued = isinstance(observer, observer_class(_QUEUED_KIND))
        self._queued_files: set[Any] = set()
        name = f"outbox-{self._runs.database.name}-{self._entry['_id']}-{os.urandom(3).hex()}"
        folder = Path(recording.settings.spill_dir or FALLBACK_FOLDER, name.replace(os.sep, "_"))
        self._outbox = Outbox(folder, self._runs, self._metrics, self._entry, recording.settings)
        self._uploader = self._outbox.uploader
        patches.on_undo(self._uploader.close)
        if observer.overwrite:
            sheltered(lambda: self._outbox.continue_series(self._entry))
        self._listed = len(self._outbox.metric_ids)
        self._patch(patches)
        recording.journal.add_mirror(self._outbox.add_journal)

    def _patch(self, patches: Patches) -> None:
        observer, files = self._observer, self._observer.fs
        kind = observer_class(_QUEUED_KIND if self._is_queued else "MongoObserver")
        patches.wrap_for(observer, kind, "save", self._save)
        patches.wrap_for(observer, kind, "final_save", self._final_save)
        # Files that belong anywhere else cannot wait in the outbox.
        is_grid = type(files) is getattr(sys.modules.get("gridfs"), "GridFS", None)
        if is_grid and self._runs.database["fs"] in vars(files).values():
            patches.wrap(files, "put", self._put)
            patches.wrap(files, "exists", self._exists)
            patches.wrap(files, "get", self._get)

    def still_serves(self) -> bool:
        return self._observer.runs is self._runs and self._observer.metrics is self._metrics

    def add_metrics(self, batch: Sequence[NewPoints]) -> None:
        self._outbox.add_metrics(batch)

    def add_output(self, edit: OutputEdit) -> None:
        self._outbox.add_output(edit)

    def beat(self, beat: Beat) -> None:
        self._follow_entry()
        self._list_new_metrics(beat.info)
        with self._timer.part(f"{self._name} saves what changed in info"), Boundary("saving info"):
            if not (beat.last and self._saves_as_stock(beat.info)):
                self._outbox.add_info(beat.info, math.inf if beat.last else beat.verify_seconds)
        with self._timer.part(f"{self._name} saves the run's document"):
            self._entry.update(captured_out=beat.captured_out, heartbeat=beat.time)
            with Boundary("saving the result"):
                self._entry["result"] = flatten(beat.result)
            (self._outbox.end if beat.last else self._outbox.add_entry)(self._entry)
        self._uploader.dispatch()

    def _follow_entry(self) -> bool:
        """Whether the observer is still on this run. A nested run gives it another entry."""
        entry = self._observer.run_entry or {}
        if entry.get("_id") == self._entry["_id"]:
            self._entry = entry
        return self._entry is entry

    def _list_new_metrics(self, info: dict[Any, Any]) -> None:
        for name, document_id in list(self._outbox.metric_ids.items())[self._listed :]:
            self._listed += 1
            with Ignoring(AttributeError):  # The program has its own use for this key.
                info.setdefault("metrics", []).append({"name": name, "id": str(document_id)})

    def _saves_as_stock(self, info: dict[Any, Any]) -> bool:
        """Save `info` as Sacred would, or return False if it is too large or has a bad value."""
        if not self._outbox.info_has_history:
            with Ignoring(Exception):
                self._entry["info"] = flatten(info)
                return self._outbox.add_last_info(self._entry["info"])
        return False

    def _deliver(self) -> None:
        if self._outbox.has_ended or not self._is_queued:
            self._uploader.deliver()
        else:
            self._uploader.dispatch()

    def settle(self) -> None:
        self._deliver()
        if self._outbox.has_ended:
            self._outbox.copy_shown_to(self._entry)

    def hand_back(self) -> None:
        if not self._outbox.has_ended:
            self._outbox.end(self._entry)
            self.settle()

    def upload(self) -> None:
        self.hand_back()
        self._uploader.close()

    def _save(self, original: Any) -> None:
        if not self._follow_entry():
            original()
        elif self._home.is_here:
            sheltered(self._send_entry)
        else:
            self._save_from_child()

    def _send_entry(self) -> None:
        with Boundary("saving the run's document"):
            self._outbox.add_entry(self._entry)
            self._deliver()

    def _save_from_child(self) -> None:
        """Save directly, as a forked child has no outbox, but not its stale streamed fields."""
        fields = {name: value for name, value in self._entry.items() if name not in STREAMED_FIELDS}
        self._runs.update_one({"_id": self._entry["_id"]}, {"$set": fields})

    def _final_save(self, original: Any, attempts: int) -> None:
        self._save(lambda: original(attempts))
        if self._uploader.is_refused and self._home.is_here:
            original(attempts)  # Whatever holds the outbox up, the server may still take this.

    def _can_ask_server(self) -> bool:
        if not self._home.is_here or self._uploader.is_refused:
            return True
        return not self._is_queued and sheltered(self._uploader.server_answers)

    def _put(self, original: Any, data: Any, **options: Any) -> Any:
        """Send an artifact straight to the server, as Sacred does. In an outage a copy waits."""
        from pymongo.errors import ConnectionFailure

        is_file = isinstance(data, io.BufferedIOBase) and data.seekable() and "_id" not in options
        if not (is_file and self._home.is_here):
            return original(data, **options)
        start = data.tell()
        if self._can_ask_server():
            with Ignoring(ConnectionFailure):
                return original(data, **options)
        with Ignoring(OSError):
            data.seek(start)
            file_id = sheltered(lambda: self._outbox.add_file(data, options))
            self._queued_files.add(file_id)
            return file_id
        data.seek(start)  # No folder takes the copy.
        return original(data, **options)

    def _exists(self, original: Any, *args: Any, **query: Any) -> Any:
        """Answer no during an outage. Sacred asks only so as not to list a resource twice."""
        if args or "filename" not in query or self._can_ask_server():
            return original(*args, **query)
        return False

    def _get(self, original: Any, file_id: Any, *args: Any, **kwargs: Any) -> Any:
        """Stand in for a queued file, which Sacred 0.8.2 reads only for an md5 that is None."""
        if file_id in self._queued_files and not self._outbox.has_ended:
            return SimpleNamespace(md5=None)
        return original(file_id, *args, **kwargs)
