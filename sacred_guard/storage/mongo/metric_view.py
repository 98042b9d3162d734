"""The metric documents that dashboards read, derived from the `metrics` stream."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..changes.metrics import COLUMNS, NewPoints
from .documents import Collection, Document, decode
from .failures import failures, is_too_large
from .streams import Streams

_THINNED_POINTS = 20_000
_GATHERED_BYTES = 1 << 20


class MetricView:
    """Adds points to the documents, by conditional updates that are safe to repeat."""

    def __init__(
        self,
        metrics: Collection,
        streams: Streams,
        run_id: Any,
        note_progress: Callable[[], None],
    ) -> None:
        self._note_progress = note_progress
        self._metrics, self._streams, self._run_id = metrics, streams, run_id
        self._seq = 0
        self._states: dict[Any, Document] = {}
        self._last_points: dict[Any, tuple[int, Document]] = {}

    def refresh(self) -> None:
        gathered: dict[Any, Document] = {}
        size, seq = 0, self._seq
        for message in self._streams.read("metrics", self._seq):
            for new in decode(message.data)["series"]:
                entry = gathered.setdefault(new["id"], new)
                if entry is not new:
                    for column in ("steps", "values", "times"):
                        entry[column] += new[column]
            size, seq = size + len(message.data), message.next_seq
            if size > _GATHERED_BYTES:
                self._show(gathered, seq)
                gathered, size = {}, 0
        self._show(gathered, seq)

    def finish(self) -> bool:
        """End each thinned series with its last point. Returns whether none is thinned."""
        self.refresh()
        thinned = {key: state for key, state in self._states.items() if "guard" in state}
        for key, state in thinned.items():
            index, point = self._last_points[key]
            if index % state["guard"]["stride"]:
                self._metrics.update_one(
                    {"_id": key, "guard.ends_with_last": {"$exists": False}},
                    {"$push": point, "$set": {"guard.ends_with_last": True}},
                )
        return not thinned

    def _show(self, gathered: dict[Any, Document], seq: int) -> None:
        for key, entry in gathered.items():
            series = NewPoints(entry["name"], entry["steps"], entry["values"], entry["times"])
            columns = dict(zip(COLUMNS, (series.steps, series.values, series.datetimes())))
            last = {column: points[-1] for column, points in columns.items()}
            self._last_points[key] = (entry["start"] + len(series.steps) - 1, last)
            while not self._push(key, entry["name"], entry["start"], columns):
                self._states.pop(key, None)
            self._note_progress()
        self._seq = seq

    def _push(self, key: Any, name: Any, start: int, columns: dict[str, list[Any]]) -> bool:
        """Show the points from index `start` on. Return False if the state must be read again."""
        state = self._states.get(key) or self._load_state(key, name)
        marker = state.get("guard", {"stride": 1, "points": state["shown"]})
        stride, end = marker["stride"], start + len(columns["steps"])
        if end <= marker["points"]:
            return True
        first = max(start, marker["points"])
        first += -first % stride
        new = {column: points[first - start :: stride] for column, points in columns.items()}
        if stride > end:  # Even a single value is too large to show.
            new["values"] = [None] * len(new["values"])
        shown = state["shown"] + len(new["steps"])
        if stride > 1 and shown > _THINNED_POINTS:
            self._thin(key, state, marker, shown)
            return False
        update: Document = {"$push": {column: {"$each": new[column]} for column in COLUMNS}}
        if stride > 1:
            update["$set"] = {"guard.points": end}
        try:
            if not self._metrics.update_one(_unchanged(key, state), update).matched_count:
                return False
        except failures() as error:
            if not is_too_large(error):
                raise
            self._thin(key, state, marker, shown)
            return False
        state["shown"], marker["points"] = shown, end
        return True

    def _load_state(self, key: Any, name: Any) -> Document:
        empty = {"run_id": self._run_id, "name": name} | dict.fromkeys(COLUMNS, ())
        self._metrics.update_one({"_id": key}, {"$setOnInsert": empty}, upsert=True)
        summary = {"$project": {"shown": {"$size": "$steps"}, "guard": 1}}
        (self._states[key],) = self._metrics.aggregate([{"$match": {"_id": key}}, summary])
        return self._states[key]

    def _thin(self, key: Any, state: Document, marker: Document, wanted: int) -> None:
        factor = max(2, -(-2 * wanted // _THINNED_POINTS))
        kept = {"$range": [0, state["shown"], factor]}
        thinned: Document = {
            column: {"$map": {"input": kept, "in": {"$arrayElemAt": [f"${column}", "$$this"]}}}
            for column in COLUMNS
        }
        mark = {"thinned": True, "stride": marker["stride"] * factor, "points": marker["points"]}
        update = [{"$set": thinned | {"guard": {"$literal": mark}}}]
        self._metrics.update_one(_unchanged(key, state), update)


def _unchanged(key: Any, state: Document) -> Document:
    return {"_id": key, "steps": {"$size": state["shown"]}, "guard": state.get("guard")}
