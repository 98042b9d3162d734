"""Sends an outbox to its server. Every step can be repeated, so a lost reply does no harm."""

from __future__ import annotations

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import bson
import gridfs
import pymongo
from pymongo.database import Database
from pymongo.errors import OperationFailure

from ...errors import InputError
from ..layout import is_alive
from .metric_view import MetricView
from .run_view import InfoView, OutputView
from .streams import Document, Streams

VERSION = 1
MANIFEST = "manifest.bson"
PARCELS = "parcel-*.bson"
_DOCUMENT_BYTES = 16 * 2**20 - 4096
_SHOWN_OUTPUT_BYTES = 1 << 20
_BYTES_A_TRIP = 4 << 20
_TRIP_SECONDS = 60
#: Pushing to a long series is slow on the server, so the views get this share of the time.
_VIEW_SHARE = 0.1
_LONGEST_VIEW_DELAY = 60


def read_manifest(folder: Path) -> Document:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not an outbox, or has been uploaded already")
    manifest: Document = bson.decode((folder / MANIFEST).read_bytes())
    if manifest.get("version") != VERSION:
        raise InputError(f"{folder} was written by a later release: upgrade sacred-guard")
    return manifest


@contextlib.contextmanager
def _one_sender_at_a_time(folder: Path) -> Iterator[None]:
    """A process that outlives its run may still be in a last attempt when `upload` starts."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # Some network file systems cannot lock a folder.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        with contextlib.suppress(OSError):  # Closing is not enough once a child has been forked.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


class Upload:
    def __init__(
        self, folder: Path, database: Database[Document], note_progress: Callable[[], None]
    ) -> None:
        manifest = read_manifest(folder)
        self._folder, self._database, self._note_progress = folder, database, note_progress
        self._run_id = manifest["run_id"]
        self._runs = database[manifest["runs"]]
        self._metrics = database[manifest["metrics"]]
        self._streams = Streams(self._runs, self._run_id, manifest["started"])
        self._metric_view = MetricView(self._metrics, self._streams, self._run_id, note_progress)
        self._output_view = OutputView(self._runs, self._streams, self._run_id)
        self._info_view = InfoView(self._runs, self._streams, self._run_id)
        self._views_due = 0.0
        self._indexed = False
        self.finished = False

    def send_waiting(self) -> None:
        with _one_sender_at_a_time(self._folder):
            self._send_parcels()
            if not self.finished and time.monotonic() >= self._views_due:
                self._refresh_views()

    def _send_parcels(self) -> None:
        parcels = sorted(self._folder.glob(PARCELS), reverse=True)
        while parcels:
            trip, size = [], 0
            while parcels and size < _BYTES_A_TRIP:
                size += parcels[-1].stat().st_size
                trip.append(parcels.pop())
            self._send([item for path in trip for item in bson.decode_all(path.read_bytes())])
            for path in trip:
                path.unlink()
            self._note_progress()

    def _send(self, items: list[Document]) -> None:
        chunks = [item["chunk"] for item in items if "chunk" in item]
        fields: Document = {}
        for item in items:
            fields |= item.get("fields", {})
            if "file" in item:
                self._send_file(item["file"])
        ends = any("end" in item for item in items)
        with pymongo.timeout(_TRIP_SECONDS):
            self._streams.store(chunks)
            if fields and not ends:
                self._runs.update_one({"_id": self._run_id}, {"$set": fields})
        self._info_view.new_bytes += sum(len(c["data"]) for c in chunks if c["stream"] == "info")
        if ends:
            self.complete(fields)
            self.finished = True

    def _send_file(self, options: Document) -> None:
        path, files = self._folder / str(options["_id"]), gridfs.GridFS(self._database)
        if path.exists():
            files.delete(options["_id"])
            with open(path, "rb") as content:
                files.put(content, **options)
            path.unlink()

    def _refresh_views(self) -> None:
        began = time.monotonic()
        if not self._indexed:
            with contextlib.suppress(OperationFailure):  # The account may not be allowed to.
                self._metrics.create_index([("run_id", 1), ("name", 1)])
            self._indexed = True
        for view in (self._metric_view, self._output_view, self._info_view):
            view.refresh()
            self._note_progress()
        now = time.monotonic()
        self._views_due = now + min((now - began) / _VIEW_SHARE, _LONGEST_VIEW_DELAY)

    def complete(self, fields: Document) -> None:
        """Show all that fits, and only then the last status. Drop streams that are shown whole."""
        shown: Document = {}
        whole = {"metrics": self._streams.exists("metrics") and self._metric_view.finish()}
        rest = self._runs.find_one({"_id": self._run_id}, {"info": 0, "captured_out": 0}) or {}
        room = _DOCUMENT_BYTES - len(bson.encode(rest | fields))
        if self._streams.exists("info"):
            least_output = len(self._output_view.final(_SHOWN_OUTPUT_BYTES)[0].encode())
            shown["info"], whole["info"] = self._info_view.final(room - least_output - 1024)
            room -= len(bson.encode(shown))
        self._note_progress()
        if self._streams.exists("output"):
            shown["captured_out"], whole["output"] = self._output_view.final(room)
        if shown or fields:
            self._runs.update_one({"_id": self._run_id}, {"$set": shown | fields}, upsert=True)
        for stream in (stream for stream, is_whole in whole.items() if is_whole):
            self._streams.drop(stream)


def send_left_over(folder: Path, database: Database[Document]) -> None:
    """For a run that ended during an outage, or that was killed."""
    manifest = read_manifest(folder)
    if is_alive(manifest["owner"]):
        raise InputError(f"the run of {folder} is still alive, and uploads by itself")
    run = {"_id": manifest["run_id"], "start_time": manifest["started"]}
    if database[manifest["runs"]].find_one(run, {"_id": 1}) is None:
        raise InputError(f"the database {database.name} does not have the run of {folder}")
    sending = Upload(folder, database, lambda: None)
    sending.send_waiting()
    if not sending.finished:
        sending.complete({})
    remove_outbox(folder)


def remove_outbox(folder: Path) -> None:
    (folder / MANIFEST).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        folder.rmdir()
