"""Everything bound for MongoDB goes to local disk first, and is sent on from there."""

from __future__ import annotations

import contextlib
import datetime
import json
import shlex
import shutil
import threading
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import bson
import sacred.serializer
from bson.errors import InvalidDocument
from pymongo.collection import Collection
from pymongo.errors import PyMongoError

from ...runtime.boundary import Boundary, report_problem, warn
from ...runtime.settings import Settings
from ...runtime.worker import Worker
from .. import pieces, stock_json
from ..disk import Content, DiskQueue
from ..files import BLOCK_BYTES, replace_file
from ..info import InfoTracker
from ..layout import this_process
from ..metrics import Series
from ..output import OutputEdit
from . import streams, upload
from .connection import address_of
from .streams import Document

_RETRY_SECONDS = 1.0
_SILENCE_WARNING_SECONDS = 5.0
_LARGEST_RESULT_BYTES = 4 << 20


class Outbox:
    """No method waits for the server, apart from `close`, which does so for a bounded time."""

    def __init__(
        self,
        folder: Path,
        runs: Collection[Document],
        metrics: Collection[Document],
        run_id: Any,
        started: datetime.datetime,
        settings: Settings,
    ) -> None:
        self._folder, self._database, self._settings = folder, runs.database, settings
        self._disk = DiskQueue(str(folder), settings)
        self._sender = Worker("upload")
        self._send_is_queued = self._is_behind = False
        self._upload: upload.Upload | None = None
        self._lock = threading.RLock()
        self._parcels = 0
        self._next_seq: dict[str, int] = {}
        self._sent_fields: dict[str, bytes] = {}
        self._points: dict[Any, int] = {}
        self._open_line = ""
        self._tracker = InfoTracker(settings)
        self._info_sizes: dict[pieces.Key, int] = {}
        self._info_stream_bytes = 0
        #: The id of each metric's document, chosen here so that `info` can name it at once.
        self.metric_ids: dict[Any, bson.ObjectId] = {}
        self._address = address_of(runs.database)
        manifest = {"version": upload.VERSION, "run_id": run_id, "started": started}
        manifest |= {"runs": runs.name, "metrics": metrics.name, "owner": this_process()}
        self._manifest = manifest

        def create() -> None:
            folder.mkdir(parents=True, exist_ok=True)
            replace_file(folder / upload.MANIFEST, [bson.encode(manifest)], folder)

        self._disk.write(create)

    def add_metrics(self, batch: Sequence[Series]) -> None:
        entries = []
        for series in batch:
            if series.name not in self.metric_ids:
                self.metric_ids[series.name] = bson.ObjectId()
            place = {"id": self.metric_ids[series.name], "start": self._points.get(series.name, 0)}
            entries.append(series._asdict() | place)
        contents = [series.content() for series in batch]
        if self._send("metrics", _encode({"series": entries}), contents=contents):
            for series in batch:
                self._points[series.name] = self._points.get(series.name, 0) + len(series.steps)

    def add_output(self, edit: OutputEdit) -> None:
        if edit.settled or edit.restart or edit.open_line != self._open_line:
            text = {"settled": edit.settled, "open_line": edit.open_line}
            data = bson.encode({name: part.encode(errors="replace") for name, part in text.items()})
            content = Content("characters of output", len(edit.settled))
            if self._send("output", data, edit.restart, [content]):
                self._open_line = edit.open_line

    def add_info(self, info: dict[Any, Any], verify_seconds: float) -> None:
        if self._disk.in_trouble and verify_seconds != float("inf"):
            return
        restart = self._info_stream_bytes > 3 * sum(self._info_sizes.values()) + BLOCK_BYTES
        if restart:  # Most of the stream has been replaced since.
            self._tracker = InfoTracker(self._settings)
            self._info_sizes, self._info_stream_bytes = {}, 0
        edits: list[pieces.Edit] = []
        with Boundary("encoding info"):
            edits.extend(self._tracker.changes(info, verify_seconds))
        for action, key, data in edits:
            kept = self._info_sizes.pop(key, 0) * (action == "append")
            if action != "delete":
                self._info_sizes[key] = kept + len(data)
        if edits:
            record = pieces.encode(edits)
            self._info_stream_bytes += len(record)
            self._send("info", record, restart)

    def complete(self, info: dict[Any, Any]) -> None:
        """Send `info` in exactly the form that stock Sacred gives it."""
        if not self._tracker.has_history:
            with Boundary("encoding info"):
                edits = [
                    pieces.Edit("put", (name, "value", 0), json.dumps(value).encode())
                    for name, value in sacred.serializer.flatten(info).items()
                ]
                self._send("info", pieces.encode(edits), restart=True)
                return
        self.add_info(info, float("inf"))

    def add_journal(self, lines: bytes) -> None:
        if not self._disk.in_trouble or "journal" not in self._next_seq:
            self._send("journal", lines)

    def add_file(self, content: BinaryIO, **options: Any) -> bson.ObjectId:
        """Copy an artifact now, since its owner may delete it next."""
        file_id = bson.ObjectId()
        self._folder.mkdir(parents=True, exist_ok=True)
        with open(self._folder / str(file_id), "wb") as copy:
            shutil.copyfileobj(content, copy)
        self._post([{"file": options | {"_id": file_id}}])
        return file_id

    def save_entry(self, entry: Document, *, end: bool = False) -> None:
        """Send the fields of the run's document that have changed."""
        with self._lock:
            changed = {}
            for name, value in list(entry.items()):
                if name in ("_id", "info", "captured_out"):
                    continue
                encoded = _encode({name: value})
                if self._sent_fields.get(name) == encoded:
                    continue
                self._sent_fields[name] = encoded
                if name == "result" and len(encoded) > _LARGEST_RESULT_BYTES:
                    self._send("result", json.dumps(value).encode(), restart=True)
                    value = "[sacred-guard: too large to show; `sacred-guard export` has it]"
                changed[name] = value
            self._post([{"fields": changed} | ({"end": True} if end else {})])

    def _send(
        self, stream: str, data: bytes, restart: bool = False, contents: Iterable[Content] = ()
    ) -> bool:
        with self._lock:
            seq = self._next_seq.get(stream, 0)
            chunks = streams.split(stream, seq, data, restart or not seq)
            accepted = self._post([{"chunk": chunk} for chunk in chunks], contents)
            if accepted:
                self._next_seq[stream] = seq + len(chunks)
            return accepted

    def _post(self, items: list[Document], contents: Iterable[Content] = ()) -> bool:
        blocks = [_encode(item) for item in items]
        with self._lock:
            self._parcels += 1
            path = self._folder / upload.PARCELS.replace("*", f"{self._parcels:012d}")
            size = sum(map(len, blocks))
            return self._disk.write(lambda: replace_file(path, blocks, path.parent), size, contents)

    def refresh(self) -> None:
        """Send whatever has reached the disk, once the queued writes are done."""
        if self._sender.stuck_seconds > _SILENCE_WARNING_SECONDS:
            self._report_outage("it does not answer")
        if not self._disk.in_trouble:
            self._disk.submit(self._queue_send)

    def _queue_send(self) -> None:
        if not self._send_is_queued:
            self._send_is_queued = True
            self._sender.submit(self._send_until_taken)

    def _send_until_taken(self) -> None:
        self._send_is_queued = False
        if self._upload is None:
            self._upload = upload.Upload(self._folder, self._database, self._sender.note_progress)
        while not self._sender.closed:
            try:
                self._upload.send_waiting()
            except (PyMongoError, OSError) as error:
                self._report_outage(f"{type(error).__name__}: {error!s:.120}")
                time.sleep(_RETRY_SECONDS)
            else:
                if self._is_behind:
                    self._is_behind = False
                    warn(f"{self._address} has caught up")
                return

    def _report_outage(self, reason: str) -> None:
        self._is_behind = True
        report_problem(
            f"outage for {self._folder}",
            f"cannot write to {self._address} ({reason}); training goes on, and the data waits "
            f"in {self._folder}",
        )

    def close(self) -> None:
        self._disk.submit(self._queue_send)
        self._disk.drain()
        self._disk.finish()
        self._sender.note_progress()
        sent = self._sender.wait(self._settings.exit_wait_seconds)
        self._sender.close()
        if sent and self._upload and self._upload.finished:
            upload.remove_outbox(self._folder)
        else:
            with contextlib.suppress(OSError):  # The process may live on, but this run is over.
                replace_file(
                    self._folder / upload.MANIFEST,
                    [bson.encode(self._manifest | {"owner": {}})],
                    self._folder,
                )
            command = shlex.join(["sacred-guard", "upload", str(self._folder), self._address])
            warn(f"part of this run has not reached MongoDB. Upload it later with: {command}")


def _encode(document: Document) -> bytes:
    try:
        return bson.encode(document)
    except (InvalidDocument, OverflowError, UnicodeError):
        return bson.encode(_storable(document))


def _storable(value: Any) -> Any:
    """The value itself where BSON can hold it, else its JSON form, else that form's text."""
    try:
        bson.encode({"": value})
    except (InvalidDocument, OverflowError, UnicodeError):
        if isinstance(value, dict):
            return {
                stock_json.key(key).replace("\0", "\\0"): _storable(item)
                for key, item in value.items()
            }
        if isinstance(value, (list, tuple)):
            return list(map(_storable, value))
        text = stock_json.items([value]).decode()
        return text if isinstance(value, (int, str)) else _storable(json.loads(text))
    return value
