"""Turns what is new in a run into batches for MongoDB."""

from __future__ import annotations

import json
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

from ...runtime.boundary import Boundary
from ...runtime.settings import Settings
from ..changes import pieces
from ..changes.info import InfoTracker
from ..changes.metrics import NewPoints
from ..changes.output import OutputEdit
from ..files.atomic import BLOCK_BYTES
from ..files.disk import Content
from ..files.layout import this_process
from . import streams
from .batches import VERSION, Batches
from .connection import for_writing
from .documents import LARGEST_BYTES, Collection, Document, bson, decode, encode
from .run_view import CUT_VALUE, JSON_PER_BSON, LIVE_BYTES
from .stored_run import MongoRun
from .uploader import Uploader

#: These fields of the run's document come from streams, until the run has ended.
STREAMED_FIELDS = ("info", "captured_out")


def manifest_of(runs: Collection, metrics: Collection, entry: Document) -> Document:
    manifest = {"version": VERSION, "run_id": entry["_id"], "started": entry["start_time"]}
    manifest |= {"runs": runs.name, "metrics": metrics.name, "owner": this_process()}
    return decode(encode(manifest, runs.codec_options))


class Outbox:
    """Decides what to send. Its `uploader` gets that to the server, and can be awaited."""

    def __init__(
        self,
        folder: Path,
        runs: Collection,
        metrics: Collection,
        entry: Document,
        settings: Settings,
    ) -> None:
        self._runs, self._metrics, self._settings = runs, metrics, settings
        self._batches = Batches(manifest_of(runs, metrics, entry), folder.absolute())
        self.uploader = Uploader(self._batches, runs, settings)
        self._lock = threading.RLock()
        self._next_seq: dict[str, int] = {}
        self._sent_checksums: dict[str, int] = {}
        self._points: dict[Any, int] = {}
        self._open_line = ""
        self._tracker = InfoTracker(settings)
        self._info_sizes: dict[pieces.Key, int] = {}
        self._info_stream_bytes = 0
        self.has_ended = False
        #: The id of each metric's document, chosen here so that `info` can name it at once.
        self.metric_ids: dict[Any, Any] = {}

    @property
    def info_has_history(self) -> bool:
        return self._tracker.has_history

    def continue_series(self, entry: Document) -> None:
        """Take over the metrics that the run already has, as Sacred does with `overwrite`."""
        database = for_writing(self._runs)
        runs, metrics = database[self._runs.name], database[self._metrics.name]
        for key, series in MongoRun.earlier_attempt(runs, metrics, entry).parts():
            if self.metric_ids.setdefault(series.name, key) == key:
                self.add_metrics([series])

    def add_metrics(self, batch: Sequence[NewPoints]) -> None:
        entries = []
        for series in batch:
            if series.name not in self.metric_ids:
                self.metric_ids[series.name] = bson().ObjectId()
            place = {"id": self.metric_ids[series.name], "start": self._points.get(series.name, 0)}
            entries.append(series._asdict() | place)
        data = encode({"series": entries}, self._metrics.codec_options)
        if self._offer("metrics", data, [series.content() for series in batch]):
            for series in batch:
                self._points[series.name] = self._points.get(series.name, 0) + len(series.steps)

    def add_output(self, edit: OutputEdit) -> None:
        if edit.changes(self._open_line):
            text = {"settled": edit.settled, "open_line": edit.open_line}
            data = encode({name: part.encode(errors="replace") for name, part in text.items()})
            if self._offer("output", data, [edit.content()], restart=edit.restart):
                self._open_line = edit.open_line

    def add_info(self, info: dict[Any, Any], verify_seconds: float) -> None:
        if self.uploader.has_only_memory and verify_seconds != float("inf"):
            return  # A later beat finds the same changes.
        restart = self._info_stream_bytes > 3 * sum(self._info_sizes.values()) + BLOCK_BYTES
        if restart:  # Most of the stream has been replaced since.
            self._tracker = InfoTracker(self._settings)
            self._info_sizes, self._info_stream_bytes = {}, 0
        edits: list[pieces.Edit] = []
        with Boundary("encoding info"):
            edits.extend(self._tracker.changes(info, verify_seconds))
        for action, key, data in edits:
            old = self._info_sizes.pop(key, 0)
            if action != "delete":
                self._info_sizes[key] = len(data) + (old if action == "append" else 0)
        if edits or restart:
            record = pieces.encode(edits)
            self._info_stream_bytes += len(record)
            self._send("info", record, restart=restart)

    def add_last_info(self, flat: Document) -> bool:
        """Send what Sacred makes of `info`, unless that is far too large for a document.

        It stays in one piece, because its `py/id` references count on the order of its keys.
        """
        text = json.dumps(flat, separators=(",", ":")).encode()
        if is_small := len(text) < JSON_PER_BSON * LARGEST_BYTES:
            whole = pieces.Edit("put", ("value", 0), text)
            self._send("info", pieces.encode([whole]), restart=True)
        return is_small

    def add_journal(self, lines: bytes) -> None:
        if not self.uploader.has_only_memory or "journal" not in self._next_seq:
            self._send("journal", lines)

    def add_file(self, content: BinaryIO, options: Document) -> Any:
        """Copy an artifact now, since its owner may delete it next. Returns its id."""
        file_id = bson().ObjectId()
        self._batches.write_file(str(file_id), content)
        self._post([{"file": options | {"_id": file_id}}])
        return file_id

    def add_entry(self, entry: Document) -> None:
        """Send the fields of the run's document that have changed."""
        with self._lock:
            skipped = ("_id",) if self.has_ended else ("_id", *STREAMED_FIELDS)
            changed = self._changed({k: v for k, v in entry.copy().items() if k not in skipped})
            item: Document = {"fields": changed}
            if self._stream_large_result(changed) and self.has_ended:
                item["end"] = True  # The room has to be shared out anew.
            self._post([item])

    def end(self, entry: Document) -> None:
        """Send every field again, as Sacred would, and have the views completed."""
        with self._lock:
            self._sent_checksums.clear()
            fields = self._changed(entry.copy())
            for name in ("_id", *STREAMED_FIELDS):
                fields.pop(name, None)
            self._stream_large_result(fields)
            self._post([{"fields": fields, "end": True}])
            self.has_ended = True
        self.uploader.expect_end()

    def copy_shown_to(self, entry: Document) -> None:
        """Give the entry its final fields, since any later save by Sacred sends all of it."""
        with self._lock:
            shown = self.uploader.upload.shown or {}
            fields = {name: shown[name] for name in STREAMED_FIELDS if name in shown}
            self._changed(fields)
            entry.update(fields)

    def _changed(self, fields: Document) -> Document:
        """Return the fields that differ from what was sent, and count them as sent."""
        changed = {}
        for name, value in fields.items():
            checksum = hash(encode({name: value}, self._runs.codec_options))
            if self._sent_checksums.get(name) != checksum:
                changed[name], self._sent_checksums[name] = value, checksum
        return changed

    def _stream_large_result(self, fields: Document) -> bool:
        """Move a large result to its stream, with a marker until the end. Say if it went."""
        if "result" not in fields:
            return False
        text = json.dumps(fields["result"], default=str).encode()
        if is_streamed := len(text) > LIVE_BYTES or "result" in self._next_seq:
            self._send("result", text, restart=True)
        if len(text) > LIVE_BYTES:
            fields["result"] = CUT_VALUE
        return is_streamed

    def _offer(
        self, stream: str, data: bytes, contents: Sequence[Content], *, restart: bool = False
    ) -> bool:
        if has_room := self.uploader.has_room_for(len(data), contents):
            self._send(stream, data, contents, restart=restart)
        return has_room

    def _send(
        self, stream: str, data: bytes, contents: Sequence[Content] = (), *, restart: bool = False
    ) -> None:
        with self._lock:
            seq = self._next_seq.get(stream, 0)
            chunks = streams.split(stream, seq, data, restart or not seq)
            self._next_seq[stream] = seq + len(chunks)
            self._post([{"chunk": chunk} for chunk in chunks], contents)

    def _post(self, items: list[Document], contents: Sequence[Content] = ()) -> None:
        data = b"".join(encode(item, self._runs.codec_options) for item in items)
        with self._lock:
            self._batches.add(data, contents)
