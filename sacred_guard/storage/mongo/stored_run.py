"""Reads a run back whole, whether the guard or stock Sacred stored it."""

from __future__ import annotations

import datetime
import json
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...model.errors import InputError
from ..changes import pieces
from ..changes.metrics import COLUMNS, NewPoints, as_edits, as_stock
from ..files.atomic import replace_file
from .documents import Collection, Document, bson, decode
from .failures import failures, is_forbidden
from .run_view import CUT_OUTPUT, CUT_VALUE, info_log, result_in
from .streams import Streams, last_start

_EPOCH = datetime.datetime(1970, 1, 1)


class MongoRun:
    """A run in MongoDB. Values are plain data: nothing is decoded through jsonpickle."""

    def __init__(
        self,
        runs: Collection,
        metrics: Collection,
        entry: Document,
        started: datetime.datetime | None = None,
    ) -> None:
        #: The run's document, as dashboards see it.
        self.entry = entry
        self._runs, self._metrics = runs, metrics
        self._streams = Streams(runs, entry["_id"], started or entry.get("start_time") or _EPOCH)

    @classmethod
    def earlier_attempt(cls, runs: Collection, metrics: Collection, entry: Document) -> MongoRun:
        """Return the run as it was before `overwrite` gave it a new start time."""
        started = last_start(runs, entry["_id"], "metrics")
        return cls(runs, metrics, {"_id": entry["_id"]}, started)

    def _has(self, stream: str) -> bool:
        """Whether the run has this stream. An account that may not look gets the stock view."""
        try:
            return self._streams.exists(stream)
        except failures() as error:
            if not is_forbidden(error):
                raise
        shown = [self.entry.get("result"), *self.entry.get("info", {}).values()]
        thinned = {"run_id": self.entry["_id"], "guard.thinned": True}
        if (
            CUT_VALUE in shown
            or (self.entry.get("captured_out") or "").startswith(CUT_OUTPUT)
            or self._metrics.find_one(thinned, {"_id": 1})
        ):
            raise InputError(
                f"a part of this run is in {self._runs.name}.guard, which this account may not read"
            )
        return False

    def metrics(self) -> dict[Any, dict[str, list[Any]]]:
        """Return every point: for each name, its `steps`, `values` and `timestamps`."""
        by_name = as_stock([series for _, series in self.parts()])
        for entry in by_name.values():
            del entry["name"]
        return by_name

    def batches(self) -> Iterator[list[NewPoints]]:
        """Yield the points a part at a time, for a run that does not fit in memory."""
        return ([series] for _, series in self.parts())

    def parts(self) -> Iterator[tuple[Any, NewPoints]]:
        """Yield the stream's points, then those that only documents hold, with document ids."""
        streamed: Counter[Any] = Counter()
        for message in self._streams.read("metrics") if self._has("metrics") else ():
            for new in decode(message.data)["series"]:
                streamed[new["id"]] += len(new["steps"])
                name = _key(new["name"])
                yield new["id"], NewPoints(name, new["steps"], new["values"], new["times"])
        for shown in self._metrics.find({"run_id": self.entry["_id"]}):
            steps, values, stamps = (shown[column][streamed[shown["_id"]] :] for column in COLUMNS)
            if stamps and self._owns(shown):
                times = list(map(_seconds, stamps))
                yield shown["_id"], NewPoints(_key(shown["name"]), steps, values, times)

    def _owns(self, shown: Document) -> bool:
        """Whether a metric document with this run's id belongs to this run.

        After `-m db.collection`, runs in different collections share ids and `metrics`. A run lists
        the documents that it began. One that it only added to is known by its times.
        """
        listed = self.entry.get("info", {}).get("metrics")
        listed = listed if isinstance(listed, list) else []
        if any(isinstance(each, dict) and each.get("id") == str(shown["_id"]) for each in listed):
            return True
        start, stop = self.entry.get("start_time"), self.entry.get("stop_time")
        first, last = (_seconds(shown["timestamps"][at]) for at in (0, -1))
        is_a_pair = self._runs.name.removesuffix("runs") + "metrics" == self._metrics.name
        came_before = start and last < _seconds(start) and not is_a_pair
        came_after = stop and first > _seconds(stop) and self.entry.get("status") != "RUNNING"
        return not (came_before or came_after)

    def captured_out(self) -> str:
        return b"".join(self._output_blocks()).decode()

    def _output_blocks(self) -> Iterator[bytes]:
        if not self._has("output"):
            yield (self.entry.get("captured_out") or "").encode()
            return
        open_line = b""
        for message in self._streams.read("output"):
            edit = decode(message.data)
            open_line = edit["open_line"]
            yield edit["settled"]
        yield open_line

    def info(self) -> Document:
        info: Document = json.loads(b"".join(self._info_blocks()))
        return info

    def _info_blocks(self) -> Iterator[bytes]:
        if not self._has("info"):
            yield _as_json(self.entry.get("info", {}))
            return
        with info_log(self._streams) as log:
            yield from pieces.render(log, pieces.scan(log))

    def journal(self) -> bytes:
        messages = self._streams.read("journal") if self._has("journal") else ()
        return b"".join(message.data for message in messages)

    def export(self, folder: Path) -> None:
        """Write the files that a FileStorageObserver would have written."""
        apart = ("config", "info", "captured_out")
        entry = {name: value for name, value in self.entry.items() if name not in apart}
        if self._has("result"):
            entry |= result_in(self._streams)
        with tempfile.TemporaryFile(dir=folder) as log:
            log.write(pieces.HEADER)
            begun: set[pieces.Key] = set()
            for batch in self.batches():
                log.write(pieces.encode(list(pieces.continuing(as_edits(batch), begun))))
            files = {
                "config.json": [_as_json(self.entry.get("config", {}))],
                "info.json": self._info_blocks(),
                "cout.txt": self._output_blocks(),
                "metrics.json": pieces.render(log, pieces.scan(log)),
                "run.json": [_as_json(entry)],  # It comes last, since it marks a whole run.
            }
            for name, blocks in files.items():
                replace_file(folder / name, blocks, folder)


def _key(name: Any) -> Any:
    """Restore a metric's name that was a tuple, which BSON gives back as a list."""
    return tuple(map(_key, name)) if isinstance(name, list) else name


def _seconds(moment: datetime.datetime) -> float:
    """Convert to Unix time, plus half a microsecond so that the float is not rounded down."""
    return (moment.replace(tzinfo=None) - _EPOCH).total_seconds() + 5e-7


def _as_json(value: Any) -> bytes:
    """Encode a file with its keys in their order, which `py/id` references count on."""

    def as_text(other: object) -> str:
        if isinstance(other, bson().Binary) and other.subtype == bson().UUID_SUBTYPE:
            other = other.as_uuid()
        return other.isoformat() if isinstance(other, datetime.datetime) else str(other)

    return json.dumps(value, indent=2, default=as_text).encode()
