"""Fitted curves and forecasts, which reports draw as they are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Segment(NamedTuple):
    """A straight piece of a fit. Times are on the clock of `Window.end`."""

    start: float
    end: float
    first: float
    last: float


class Forecast(NamedTuple):
    """When a resource reaches its limit, in seconds from the last snapshot."""

    limit: float
    full_in_s: float
    soonest_s: float
    latest_s: float


@dataclass(frozen=True)
class Track:
    """Something whose size was followed over the run."""

    kind: Literal["job", "processes", "holder"]  # The whole job, a group of like ones, or a holder.
    title: str
    unit: str  # "bytes", or the plural of what is counted.
    points: Sequence[tuple[float, float]]  # Seconds on the clock of `Window.end`, and the size.
    per_second: float = 0  # Its recent growth.
    forecast: Forecast | None = None
    blamed: bool = False  # Whether a finding is about it.
    detail: str = ""  # What leads to a holder, or what the limit is.
    scope: str = ""  # Whose size it is, where there are several processes: one's, or their sum.
    burst_s: float = 0  # If `per_second` is that of a burst at the end, how long it lasted.
