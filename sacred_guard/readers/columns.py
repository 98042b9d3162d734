"""Finds the step and the time among a table's columns, by their names and by how they move."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from ..errors import InputError
from ..model import Note, Timeline
from . import stamps, timelines, updates
from .stamps import Clock
from .tables import Table
from .updates import EARLIEST_DATE, Array, Stretch

_STEP_WORDS = {
    *("step", "steps", "timestep", "timesteps", "iter", "iters", "iteration", "iterations", "itr"),
    *("epoch", "epochs", "update", "updates", "batch", "batches", "episode", "episodes", "frames"),
    *("interacts", "tokens"),
}
_DATE_WORDS = {"timestamp", "datetime", "date", "ts", "unix", "utc"}
_ELAPSED_WORDS = {"elapsed", "runtime", "total", "relative", "cumulative", "since", "wall"}
_DURATION_WORDS = {"duration", "per", "dt", "taken", *_STEP_WORDS}
_TIME_WORDS = {
    "time",
    "t",
    "walltime",
    "wallclock",
    "clock",
    "elapsed",
    "runtime",
    "duration",
    "dt",
}
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1.0),
    **dict.fromkeys(("ms", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("min", "mins", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hours"), 3_600.0),
}
#: Words that may stand in a name without making it that of a measurement, such as "step_loss".
_NEUTRAL_WORDS = {
    *(
        "global",
        "total",
        "current",
        "num",
        "number",
        "no",
        "nr",
        "n",
        "count",
        "index",
        "idx",
        "id",
    ),
    *("train", "training", "trainer", "env", "optimizer", "gradient", "seen", "misc", "in", "this"),
    *("start", "log", "logged", "created", "at", "iso", "local", "real", "stamp", "t", "time"),
}
#: A spreadsheet counts days, and shows 1 January 1970 as this one.
_SPREADSHEET_1970 = 25_569


@functools.lru_cache(maxsize=4_096)
def _words(name: str) -> frozenset[str]:
    """Those of the last part of a name such as "time/total_timesteps"."""
    last = name.lower().rpartition("/")[2]
    is_a_ratio = "/" in name and re.search(r"\b(s|sec|ms|its?|steps?)/\w+\)?$", name.lower())
    return frozenset(() if is_a_ratio else re.findall(r"[a-z]+|\d+", last))


def names_a_step(name: str) -> bool:
    words = _words(name)
    counts = words & _STEP_WORDS or words == {"t", "env"}
    return bool(counts) and "time" not in words and words <= _STEP_WORDS | _NEUTRAL_WORDS


def names_a_time(name: str) -> bool:
    words = _words(name) - {"env"} if _words(name) != {"t", "env"} else frozenset()
    known = _TIME_WORDS | _DATE_WORDS | _ELAPSED_WORDS | _DURATION_WORDS | _NEUTRAL_WORDS
    is_a_rate = re.search(r"per.?(s|sec|second|min|minute|h|hour)\b", name)
    tells_time = words & (_TIME_WORDS | _DATE_WORDS | _UNITS.keys() - {"min", "h"})
    return (
        bool(tells_time or words == {"created", "at"})
        and words <= known | _UNITS.keys()
        and not is_a_rate
    )


def is_header(names: Collection[str]) -> bool:
    return any(map(names_a_step, names)) and any(map(names_a_time, names))


def is_wanted(name: str) -> bool:
    return names_a_step(name) or names_a_time(name)


def timeline_of(source: str, table: Table, **facts: Any) -> Timeline:
    counters = {
        name: table.numbers(name, whole="epoch" not in name)
        for name in table.cells
        if names_a_step(name)
    }
    if len(table.lines) < 3:
        return Timeline(source, [], **facts)
    clock, is_per_row, name = _best_clock(table)
    order = np.arange(len(table.lines))
    first_points = () if is_per_row else clock.seconds[list(table.first_rows.values())]
    known = clock.seconds[np.isfinite(clock.seconds)]
    if not is_per_row and (np.diff(known) < 0).sum() > 1 and _may_be_sorted(known):
        order, first_points = np.lexsort((*counters.values(), clock.seconds)), ()
    stretches = {}
    for counted, steps in counters.items():
        rows = order[np.isfinite(steps[order] + clock.seconds[order])]
        if updates.rises(steps[rows]):
            times = clock.seconds[rows]
            times = _summed(times, steps[rows], name) if is_per_row else times
            stretches[counted] = [Stretch(times, steps[rows])]
    if not stretches:
        raise InputError(
            f"the steps in {_listed(counters)} do not rise from row to row: were the rows "
            "sorted, or are they of several runs?"
        )
    found = updates.find(stretches, clock.cut_to)
    totals = [
        float(steps[-1])
        for name, steps in counters.items()
        if "total" in name and "step" in name and "step" in found.counted and np.ptp(steps) == 0
    ]
    return timelines.build(
        source,
        found,
        first_points=first_points,
        resolution=clock.cut_to,
        notes=(*table.notes, *clock.notes),
        **{"total_steps": totals[0] if totals else None, **facts},
    )


def _may_be_sorted(times: Array) -> bool:
    """Dates order any rows. A clock that starts again does not, unless the rows are backwards."""
    return bool(times[0] > EARLIEST_DATE or (np.diff(times) <= 0).all())


def _summed(durations: Array, steps: Array, name: str) -> Array:
    """A step's time is multiplied by the steps since the last row. Any other covers its row."""
    if _words(name) & {"step", "iter", "iteration", "batch"}:
        durations = durations * np.diff(steps, prepend=steps[0]).clip(min=1)
    return np.cumsum(durations)


def _best_clock(table: Table) -> tuple[Clock, bool, str]:
    """A column of times, whether each is the length of its own row, and the column's name."""
    candidates, refusal = [], None
    for name in filter(names_a_time, table.cells):
        try:
            clock = _clock(table, name)
        except InputError as error:
            refusal = refusal or error
            continue
        known = clock.seconds[np.isfinite(clock.seconds)]
        if len(known) > 2 and known.any():
            clock, is_per_row = _interpreted(name, clock, known)
            if is_per_row or np.ptp(known):
                candidates.append((clock, is_per_row, name))
    if not candidates:
        names = _listed(filter(names_a_time, table.cells))
        raise refusal or InputError(f"the times in {names} are missing, or never change")

    def merit(candidate: tuple[Clock, bool, str]) -> tuple[float, ...]:
        clock, is_per_row, _ = candidate
        filled = np.isfinite(clock.seconds).mean() > 0.5
        return filled, not is_per_row, not clock.notes, -clock.cut_to, np.nanmax(clock.seconds)

    clock, is_per_row, name = max(candidates, key=merit)
    span = np.nanmax(clock.seconds) - np.nanmin(clock.seconds)
    rivals = [
        other
        for each, per_row, other in candidates
        if not (per_row or is_per_row)
        and abs(np.nanmax(each.seconds) - np.nanmin(each.seconds) - span) > 0.1 * span + 2
    ]
    if rivals:
        doubt = f"The times in {name!r} were used. Those in {_listed(rivals)} differ from them."
        clock = clock._replace(notes=(*clock.notes, Note("ambiguous_input", doubt)))
    return clock, is_per_row, name


def _interpreted(name: str, clock: Clock, known: Array) -> tuple[Clock, bool]:
    """A column called "time" may be a clock or hold each row's own length, and both can rise."""
    words, gaps = _words(name), np.diff(known)
    one_way = min((gaps < 0).sum(), (gaps > 0).sum()) <= 0.2 * (gaps != 0).sum()
    if known[0] > EARLIEST_DATE or words & _DATE_WORDS or (one_way and words & _ELAPSED_WORDS):
        return clock, False
    if words & _DURATION_WORDS:
        return clock._replace(cut_to=0), True
    from_zero = known.min() <= 10 * np.abs(gaps).mean() + clock.cut_to
    if one_way and from_zero:
        return clock, False
    is_clock = ((gaps >= 0).all() and (gaps > 0).mean() > 0.5) or (one_way and known.min() > 3_600)
    meaning, other = ("a clock", "duration") if is_clock else ("each row's own time", "elapsed")
    doubt = f"The column {name!r} was taken as {meaning}. If it is not, call it {other!r}."
    notes = (*clock.notes, Note("ambiguous_input", doubt))
    return Clock(clock.seconds, clock.cut_to if is_clock else 0, notes), not is_clock


def _clock(table: Table, name: str) -> Clock:
    cells = table.cells[name]
    if any(isinstance(cell, str) and ":" in cell for cell in cells[:100]):
        return _written_clock(table, name)
    numbers = table.numbers(name)
    known = numbers[np.isfinite(numbers)]
    usual = float(np.median(known)) if len(known) else 0
    unit = next((_UNITS[word] for word in sorted(_words(name)) if word in _UNITS), 1.0)
    if usual > 1e11:  # A date, in milliseconds, microseconds or nanoseconds.
        unit = 1e-3 ** ((np.log10(usual) - 8) // 3)
    elif _words(name) & _DATE_WORDS and 36_000 < usual < 73_000 and 0 < np.ptp(known) < 100:
        numbers, unit = numbers - _SPREADSHEET_1970, 86_400
    digits = next((n for n in range(4) if np.allclose(known, known.round(n), 0, 1e-7)), 9)
    cut_to = unit * 10.0**-digits
    return Clock(numbers * unit, cut_to if cut_to > 0.01 else 0)


def _written_clock(table: Table, name: str) -> Clock:
    cells = {row: cell for row, cell in enumerate(table.cells[name]) if ":" in str(cell)}
    seconds = np.full(len(table.lines), np.nan)
    spans = [stamps.span_seconds(str(cell)) for cell in cells.values()]
    if None not in spans and _words(name) & (_ELAPSED_WORDS | _DURATION_WORDS):
        seconds[list(cells)] = np.array(spans, dtype=float)
        return Clock(seconds, float(np.nanmax(seconds % 1) == 0))
    found = stamps.Stamps()
    for row, cell in cells.items():
        stamp = stamps.find(str(cell))
        if stamp is None:
            raise table.refusal(name, row, "where a time belongs")
        if not stamp.date and stamp.resolution == 60:
            raise table.refusal(name, row, "which may be hours or minutes; call the column elapsed")
        found.add(stamp)
    clock = found.clock()
    seconds[list(cells)] = clock.seconds
    return clock._replace(seconds=seconds)


def _listed(names: Iterable[str]) -> str:
    return " and ".join(f"{name!r:.40}" for name in list(names)[:3])
