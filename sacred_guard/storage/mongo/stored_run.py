"""Reads a run back whole, whether the guard or stock Sacred stored it."""

from __future__ import annotations

import datetime
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import bson
from pymongo.collection import Collection

from .. import pieces
from ..files import replace_file
from ..metrics import Series, as_edits, as_stock
from .run_view import download_info
from .streams import Document, Streams, last_start

_EPOCH = datetime.datetime(1970, 1, 1)


class MongoRun:
    """A run in MongoDB. Values are plain data: nothing is decoded through jsonpickle."""

    def __init__(
        self, runs: Collection[Document], metric_documents: Collection[Document], entry: Document
    ) -> None:
        #: The run's document, as dashboards see it.
        self.entry = entry
        self._metrics = metric_documents
        self._streams = Streams(runs, entry["_id"], entry.get("start_time") or _EPOCH)

    @classmethod
    def earlier_attempt(
        cls, runs: Collection[Document], metric_documents: Collection[Document], entry: Document
    ) -> MongoRun:
        """The run as it was before `overwrite` gave it a new start time."""
        started = last_start(runs, entry["_id"], "metrics")
        return cls(runs, metric_documents, entry | {"start_time": started})

    def metrics(self) -> dict[Any, dict[str, list[Any]]]:
        """Every point: for each name, its `steps`, `values` and `timestamps`."""
        by_name = as_stock([series for batch in self.batches() for series in batch])
        for entry in by_name.values():
            del entry["name"]
        return by_name

    def batches(self) -> Iterator[list[Series]]:
        """The points a part at a time, for a run that does not fit in memory."""
        if self._streams.exists("metrics"):
            for message in self._streams.read("metrics"):
                yield [
                    Series(new["name"], new["steps"], new["values"], new["times"])
                    for new in bson.decode(message.data)["series"]
                ]
            return
        for shown in self._metrics.find({"run_id": self.entry["_id"]}):
            # Half a microsecond keeps the float from rounding down to the one before.
            times = [
                (at.replace(tzinfo=None) - _EPOCH).total_seconds() + 5e-7
                for at in shown["timestamps"]
            ]
            if times:
                yield [Series(shown["name"], shown["steps"], shown["values"], times)]

    def captured_out(self) -> str:
        return b"".join(self._output_blocks()).decode()

    def _output_blocks(self) -> Iterator[bytes]:
        if not self._streams.exists("output"):
            yield (self.entry.get("captured_out") or "").encode()
            return
        open_line = b""
        for message in self._streams.read("output"):
            edit = bson.decode(message.data)
            open_line = edit["open_line"]
            yield edit["settled"]
        yield open_line

    def info(self) -> Document:
        info: Document = json.loads(b"".join(self._info_blocks()))
        return info

    def _info_blocks(self) -> Iterator[bytes]:
        if not self._streams.exists("info"):
            yield _as_json(self.entry.get("info", {}))
            return
        with tempfile.TemporaryFile() as log:
            download_info(self._streams, log)
            yield from pieces.render(log, pieces.scan(log))

    def journal(self) -> bytes:
        return b"".join(message.data for message in self._streams.read("journal"))

    def export(self, folder: Path) -> None:
        """Write the files that a FileStorageObserver would have written."""
        entry = {
            name: value
            for name, value in self.entry.items()
            if name not in ("config", "info", "captured_out")
        }
        for message in self._streams.read("result"):
            entry["result"] = json.loads(message.data)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            log, names = pieces.PieceLog(Path(scratch, "metrics.log")), set[str]()
            log.prepare([])[0]()
            log.note_queued()
            for batch in self.batches():
                edits = as_edits(batch, names)
                log.prepare(edits)[0]()
                names.update(str(edit.key[0]) for edit in edits)
            files = {
                "run.json": [_as_json(entry)],
                "config.json": [_as_json(self.entry.get("config", {}))],
                "info.json": self._info_blocks(),
                "cout.txt": self._output_blocks(),
                "metrics.json": log.document(),
            }
            for name, blocks in files.items():
                replace_file(folder / name, blocks, Path(scratch))


def _as_json(value: Any) -> bytes:
    def as_text(other: object) -> str:
        return other.isoformat() if isinstance(other, datetime.datetime) else str(other)

    return json.dumps(value, sort_keys=True, indent=2, default=as_text).encode()
