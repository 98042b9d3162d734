"""Reads dates and times of day, as loggers and spreadsheets write them."""

from __future__ import annotations

import contextlib
import functools
import re
from array import array
from datetime import datetime
from typing import NamedTuple

import numpy as np

from ...model import Note
from ...model.errors import InputError
from . import Array

#: A larger time is a date, in seconds since 1970. A smaller one is time since some start.
EARLIEST_DATE = 1e8
_DAY = 86_400
_FINE_ENOUGH = 0.01
_TIME = re.compile(
    r"(?<!\d)(\d\d?):(\d\d)(?::(\d\d)(?:[.,:](\d{1,9}))?)?(?!\d)"
    r"(?:\s?([AaPp])\.?[Mm]\b\.?)?(Z\b| ?(?:UTC|GMT)\b|[+-]\d\d:?\d\d\b| [+-]\d{4}\b)?"
)
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?<!\d)(\d{{1,4}}[-/.]\d\d?(?:[-/.]\d{{1,4}})?|\d{{8}}|(?<=\b[DIWEF])\d{{4}}"
    rf"|\d\d?[-/ ]{_MONTH}(?:[-/ ]\d{{2,4}})?|{_MONTH} +\d\d?(?:,? \d{{4}})?)"
    r"(?:,? +| at |[T_:,|-])$"
)
#: Each separator is a space by now, and a month's name has three letters.
_LAYOUTS = (
    *("%Y %m %d", "%m %d %Y", "%d %m %Y", "%y %m %d", "%m %d %y", "%d %m %y", "%Y%m%d"),
    *("%b %d %Y", "%d %b %Y", "%d %b %y", "%m %d", "%d %m", "%m%d", "%b %d", "%d %b"),
)
_SPAN = re.compile(r"(?:(\d+) ?d(?:ays?)?,? *)?(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)")


class Stamp(NamedTuple):
    date: str  # As in `_LAYOUTS`, or empty.
    seconds: float  # Since that date's midnight, in UTC where a zone is given.
    resolution: float
    has_zone: bool
    end: int  # In the text.


def find(written: str) -> Stamp | None:
    """Find the first time of day in a text, with the date in front of it."""
    found = _TIME.search(written)
    if found is None:
        return None
    hours, minutes, seconds, fraction, half, zone = found.groups()
    hour = int(hours) % 12 + 12 * (half in "Pp") if half else int(hours)
    since_midnight = 3_600 * hour + 60 * int(minutes) + float(f"{seconds or 0}.{fraction or 0}")
    if zone and (offset := re.sub(r"\D", "", zone)):
        ahead = 3_600 * int(offset[:2]) + 60 * int(offset[2:])
        since_midnight += ahead if "-" in zone else -ahead
    resolution = 10.0 ** -len(fraction or "") if seconds else 60
    date = _date_before(written[max(0, found.start() - 24) : found.start()])
    return Stamp(date, since_midnight, resolution, bool(zone), found.end())


@functools.lru_cache(maxsize=256)
def _date_before(written: str) -> str:
    found = _DATE.search(written)
    parts = re.findall(r"\d+|[A-Za-z]+", found[1]) if found else []
    return " ".join(part if part.isdigit() else part[:3] for part in parts)


def span_seconds(written: str) -> float | None:
    """Read a length of time such as 05:31, 1:05:31 or "2 days, 1:05:31"."""
    found = _SPAN.fullmatch(written)
    if found is None:
        return None
    parts = (float((part or "0").replace(",", ".")) for part in found.groups())
    return sum(part * unit for part, unit in zip(parts, (_DAY, 3_600, 60, 1)))


class Clock(NamedTuple):
    """The time of each line or row."""

    seconds: Array
    cut_to: float = 0  # The unit that they were cut down to, if it is coarse enough to matter.
    notes: tuple[Note, ...] = ()

    @classmethod
    def cut(cls, seconds: Array, unit: float, notes: tuple[Note, ...] = ()) -> Clock:
        return cls(seconds, unit if unit > _FINE_ENOUGH else 0, notes)

    @classmethod
    def rounded(cls, numbers: Array, unit: float = 1) -> Clock:
        """Make a clock of numbers in some unit, which are as exact as their decimals show."""
        known = numbers[np.isfinite(numbers)]
        decimals = next((n for n in range(6) if np.allclose(known, known.round(n), 0, 1e-7)), 9)
        return cls.cut(numbers * unit, unit * 10.0**-decimals)


class Stamps:
    """Collects a file's stamps, since only all of them show which number is the day."""

    def __init__(self) -> None:
        self._dates: dict[str, int] = {}
        self._date_numbers = array("q")
        self._seconds = array("d")
        self._resolution = 60.0
        self._has_zone = False

    def __len__(self) -> int:
        return len(self._seconds)

    def add(self, stamp: Stamp) -> None:
        self._date_numbers.append(self._dates.setdefault(stamp.date, len(self._dates)))
        self._seconds.append(stamp.seconds)
        self._resolution = min(self._resolution, stamp.resolution)
        self._has_zone = stamp.has_zone

    def clock(self) -> Clock:
        seconds = np.array(self._seconds)
        if not any(self._dates):
            days = np.cumsum(np.diff(seconds, prepend=seconds[:1]) < -_DAY / 2)
            return Clock.cut(seconds + days * _DAY, self._resolution)
        by_layout = {
            layout: each for layout in _LAYOUTS if (each := self._midnights(layout)) is not None
        }
        if not by_layout:
            raise InputError(f"dates such as {next(iter(self._dates))!r} fit no one known layout")
        # Where day and month could be swapped, the run is taken to have the shorter gaps.
        spans = {layout: np.abs(np.diff(each)).sum() for layout, each in by_layout.items()}
        layout = min(spans, key=spans.__getitem__)
        notes: tuple[Note, ...] = ()
        if len(set(spans.values())) > 1:
            units = {"y": "year", "m": "month", "b": "month", "d": "day"}
            order = ", ".join(units[code] for code in re.findall("%(.)", layout.lower()))
            guess = f"The dates can be read in two ways. They were taken as {order}."
            notes = (Note("ambiguous_input", guess),)
        midnights = by_layout[layout][np.array(self._date_numbers)]
        return Clock.cut(midnights + seconds, self._resolution, notes)

    def _midnights(self, layout: str) -> Array | None:
        has_year = "%y" in layout.lower()
        year = ("", "") if has_year else (" 2000", " %Y")  # A leap year, so that any day exists.
        try:
            dates = [datetime.strptime(date + year[0], layout + year[1]) for date in self._dates]
        except ValueError:
            return None
        days = np.array([(date - dates[0]).days for date in dates], dtype=float)
        if not has_year:
            days += 366 * np.cumsum(np.diff(days, prepend=0) < -300)
            return np.asarray(days * _DAY)
        first = (dates[0] - datetime(1970, 1, 1)).total_seconds()
        if not self._has_zone:
            with contextlib.suppress(OverflowError, OSError, ValueError):
                first = dates[0].timestamp()  # As this machine's local time.
        return np.asarray(first + days * _DAY)
