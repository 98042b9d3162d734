"""Batches of metric points, and their forms for each destination."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from ..files.disk import Content
from . import stock_json
from .pieces import Edit

COLUMNS = ("steps", "values", "timestamps")


class NewPoints(NamedTuple):
    """New points of one metric."""

    name: Any
    steps: list[Any]
    values: list[Any]
    times: list[float]  # As from time.time().

    def datetimes(self) -> list[datetime.datetime]:
        """Return the times as Sacred has them: naive, and in UTC."""
        moments: list[datetime.datetime] = _microseconds(self.times).tolist()
        return moments

    def content(self) -> Content:
        return Content(f"points of {self.name!r}", len(self.steps), self.steps[0], self.steps[-1])


def _microseconds(times: Sequence[float]) -> Any:
    import numpy as np  # Sacred has loaded it.

    return (np.array(times) * 1e6).astype(np.int64).view("datetime64[us]")


def as_edits(batch: Sequence[NewPoints]) -> list[Edit]:
    """Return what the batch adds to metrics.json. `pieces.continuing` supplies the commas."""
    # One conversion for the batch: numpy's overhead for a call is that of a hundred points.
    stamps = _microseconds([at for series in batch for at in series.times])
    edits, start = [], 0
    for series in batch:
        name, end = stock_json.key(series.name), start + len(series.times)
        columns = {
            "steps": stock_json.items(series.steps),
            # This gives the text of isoformat().
            "timestamps": msgspec.json.encode(stamps[start:end].tolist())[1:-1],
            "values": stock_json.items(series.values),
        }
        edits += [Edit("append", (name, column, "list", 0), columns[column]) for column in columns]
        start = end
    return edits


def as_stock(batch: Sequence[NewPoints]) -> dict[Any, dict[str, Any]]:
    """Return the `metrics_by_name` that Sacred passes to an observer."""
    by_name: dict[Any, dict[str, Any]] = {}
    for series in batch:
        empty = {"steps": [], "values": [], "timestamps": [], "name": series.name}
        entry = by_name.setdefault(series.name, empty)
        entry["steps"] += series.steps
        entry["values"] += series.values
        entry["timestamps"] += series.datetimes()
    return by_name
