"""Batches of metric points, and their forms for each destination."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from ..files.disk import Content
from . import stock_json
from .pieces import Edit


class NewPoints(NamedTuple):
    """New points of one metric."""

    name: Any
    steps: list[Any]
    values: list[Any]
    times: list[float]  # As from time.time().

    def datetimes(self) -> list[datetime.datetime]:
        """Naive and in UTC, as Sacred's are."""
        moments: list[datetime.datetime] = _microseconds(self.times).tolist()
        return moments

    def content(self) -> Content:
        return Content(f"points of {self.name!r}", len(self.steps), self.steps[0], self.steps[-1])


def _microseconds(times: Sequence[float]) -> Any:
    import numpy as np  # Sacred has loaded it.

    return (np.array(times) * 1e6).astype(np.int64).view("datetime64[us]")


def as_edits(batch: Sequence[NewPoints], known: set[str]) -> list[Edit]:
    """What the batch adds to metrics.json, which already has the `known` names."""
    # One conversion for the batch: numpy's overhead for a call is that of a hundred points.
    stamps = _microseconds([at for series in batch for at in series.times]).tolist()
    edits, start, seen = [], 0, set[str]()
    for series in batch:
        name, end = stock_json.key(series.name), start + len(series.times)
        columns = {
            "steps": stock_json.items(series.steps),
            "timestamps": msgspec.json.encode(stamps[start:end])[1:-1],  # As by isoformat().
            "values": stock_json.items(series.values),
        }
        comma = b"," if name in known or name in seen else b""
        seen.add(name)  # Two different names can have the same text.
        edits += [Edit("append", (name, c, "list", 0), comma + data) for c, data in columns.items()]
        start = end
    return edits


def as_stock(batch: Sequence[NewPoints]) -> dict[Any, dict[str, Any]]:
    """The `metrics_by_name` that Sacred passes to an observer."""
    by_name: dict[Any, dict[str, Any]] = {}
    for series in batch:
        empty = {"steps": [], "values": [], "timestamps": [], "name": series.name}
        entry = by_name.setdefault(series.name, empty)
        entry["steps"] += series.steps
        entry["values"] += series.values
        entry["timestamps"] += series.datetimes()
    return by_name
