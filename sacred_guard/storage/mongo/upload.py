"""Applies an outbox's items to the server. Each step can be repeated, so a lost reply is harmless.

An item holds a `chunk` of a stream, `fields` of the run's document, or the options of a `file`.
One that is marked `end` follows the run's last heartbeat.
"""

from __future__ import annotations

import datetime
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ...runtime.boundary import report_problem
from ...runtime.descriptors import reading
from .connection import address_of, for_writing
from .documents import LARGEST_BYTES, Collection, Document, bson, size_of
from .failures import failures, is_outage, is_too_large, reason_for
from .metric_view import MetricView
from .run_view import CUT_VALUE, InfoView, OutputView, result_in
from .streams import Streams, split

_MIN_OUTPUT_BYTES = 1 << 20
_FILE_CHUNK_BYTES = 255 << 10  # As in GridFS.
#: Pushing to a long series is slow on the server, so the views get this share of the time.
_VIEW_SHARE = 0.1
_LONGEST_VIEW_DELAY_SECONDS = 60


class Upload:
    def __init__(
        self,
        manifest: Document,
        runs: Collection,
        note_progress: Callable[[], None] = lambda: None,
    ) -> None:
        self._database = for_writing(runs)
        self._run_id, self._note_progress = manifest["run_id"], note_progress
        self.runs = self._database[manifest["runs"]]
        self._metrics = self._database[manifest["metrics"]]
        self._started = manifest["started"]
        self._streams = Streams(self.runs, self._run_id, self._started)
        self._metric_view = MetricView(self._metrics, self._streams, self._run_id, note_progress)
        self._output_view = OutputView(self.runs, self._streams, self._run_id)
        self._info_view = InfoView(self.runs, self._streams, self._run_id)
        self._views_due = 0.0
        self._unshown: set[str] = set()
        self._refused: set[str] = set()
        self._shown_whole: list[str] = []
        #: The large fields as `complete` has put them in the run's document.
        self.shown: Document | None = None

    def has_run(self) -> bool:
        run = {"_id": self._run_id, "start_time": self._started}
        return self.runs.find_one(run, {"_id": 1}) is not None

    def rehearse(self) -> None:
        """Make, to no effect, each kind of call that stock Sacred does not make."""
        self._metrics.find_one({"_id": bson().ObjectId()})
        self.runs.update_one({"_id": self._run_id}, [{"$set": {"status": "$status"}}])
        self._streams.exists("journal")
        self._streams.store(split("journal", 0, b"", restart=True))

    def send(self, items: list[Document], folder: Path | None) -> None:
        """Apply the items. `folder` has the copies of the files that they name."""
        chunks = [item["chunk"] for item in items if "chunk" in item]
        self._streams.store(chunks)
        self._unshown.update(chunk["stream"] for chunk in chunks)
        self._info_view.new_bytes += sum(len(c["data"]) for c in chunks if c["stream"] == "info")
        fields: Document = {}
        for item in items:
            fields |= item.get("fields", {})
            if "file" in item and folder:
                self._send_file(folder / str(item["file"]["_id"]), dict(item["file"]))
        if any("end" in item for item in items) or not self._fits_and_is_set(fields):
            self.complete(fields)

    def _fits_and_is_set(self, fields: Document) -> bool:
        try:
            if fields:
                self.runs.update_one({"_id": self._run_id}, {"$set": fields})
        except failures() as error:
            if not is_too_large(error):
                raise
            return False
        return True

    def _send_file(self, path: Path, options: Document) -> None:
        """Store a file in GridFS, from where the last try stopped. `put` would need a delete."""
        if not path.exists():
            return
        files, chunks = self._database["fs.files"], self._database["fs.chunks"]
        file_id = options["_id"]
        stored = set(chunks.distinct("n", {"files_id": file_id}))
        with reading(path) as content:
            for number, data in enumerate(iter(lambda: content.read(_FILE_CHUNK_BYTES), b"")):
                if number not in stored:
                    chunks.insert_one({"files_id": file_id, "n": number, "data": data})
                    self._note_progress()
            options |= {"chunkSize": _FILE_CHUNK_BYTES, "length": bson().Int64(content.tell())}
        if "content_type" in options:
            options["contentType"] = options.pop("content_type")
        if files.find_one({"_id": file_id}, {"_id": 1}) is None:
            files.insert_one(options | {"uploadDate": datetime.datetime.now(datetime.timezone.utc)})
        path.unlink()

    def refresh_views(self, *, at_any_cost: bool) -> None:
        """Bring what dashboards see of a live run up to date."""
        began = time.monotonic()
        if began < self._views_due and not at_any_cost:
            return
        for stream, view in ("metrics", self._metric_view), ("output", self._output_view):
            if stream in self._unshown - self._refused:
                with self._unless_refused(stream):
                    view.refresh()
                self._unshown.remove(stream)
        if "info" not in self._refused:
            with self._unless_refused("info"):
                self._info_view.refresh(at_any_cost=at_any_cost)
        now = time.monotonic()
        self._views_due = now + min((now - began) / _VIEW_SHARE, _LONGEST_VIEW_DELAY_SECONDS)

    @contextmanager
    def _unless_refused(self, stream: str) -> Iterator[None]:
        """Report a view that the server refuses, and go on, since the stream has the data."""
        try:
            yield
        except failures() as error:
            if is_outage(error):
                raise
            self._refused.add(stream)
            address = address_of(self._database)
            report_problem(
                f"the {stream} view of {address}",
                f"{address} cannot show this run's {stream} ({reason_for(error)}); "
                "`sacred-guard export` has it all",
            )
        self._note_progress()

    def complete(self, fields: Document) -> None:
        """Show all that fits in the stock documents, and only then set these fields."""
        whole: dict[str, bool] = {}
        with self._unless_refused("metrics"):
            whole["metrics"] = self._metric_view.finish()
        shown = self._large_fields(fields, whole)
        if "result" in shown:  # What `fields` has is only a marker.
            fields = fields | {"result": shown["result"]}
        self._refused.discard("info")
        with self._unless_refused("info"):  # It may be nested too deeply, or fail a validator.
            self._upsert(shown | fields)
        if "info" in self._refused:
            whole["info"] = False
            shown.pop("info", None)
            self._upsert(shown | fields)
        self._unshown.clear()
        self._info_view.new_bytes = 0
        self._shown_whole = [stream for stream, is_whole in whole.items() if is_whole]
        self.shown = shown

    def _upsert(self, fields: Document) -> None:
        """Set the fields, and bring back a run that was deleted, as Sacred's last save does."""
        if fields:
            self.runs.update_one({"_id": self._run_id}, {"$set": fields}, upsert=True)

    def _large_fields(self, fields: Document, whole: dict[str, bool]) -> Document:
        """Share out the room in the run's document, and note in `whole` what had enough."""
        shown: Document = {}
        result = result_in(self._streams)
        left_out = dict.fromkeys(("info", "captured_out", *result), 0)
        rest = self.runs.find_one({"_id": self._run_id}, left_out) or {}
        min_output = len(self._output_view.final(_MIN_OUTPUT_BYTES)[0].encode())
        room = LARGEST_BYTES - size_of(rest | fields) - min_output
        if self._streams.exists("info"):
            shown["info"], whole["info"] = self._info_view.final(room)
        if result:
            whole["result"] = size_of(shown | result) <= room
            shown |= result if whole["result"] else {"result": CUT_VALUE}
        self._note_progress()
        if self._streams.exists("output"):
            room += min_output - size_of(shown)
            shown["captured_out"], whole["output"] = self._output_view.final(room)
        return shown

    def drop_copies(self) -> None:
        """Remove the streams that the stock documents show whole. Nothing may be sent after."""
        while self._shown_whole:
            self._streams.drop(self._shown_whole[-1])
            self._shown_whole.pop()
