"""Any log whose lines have a rising step, iteration or epoch, and a timestamp or a duration."""

from __future__ import annotations

import itertools
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ...model import Timeline
from ...model.errors import InputError
from ..parsing import Array, column_names, lines, text
from ..parsing.lines import Line, Role
from ..parsing.stamps import Clock, Stamps
from ..timing import columns, timelines
from ..timing.counts import Count
from ..timing.durations import Clues
from . import Detail, Format, RunLog

_STAMPED, _UNSTAMPED = "timestamped lines", "lines with durations"
_MIN_LINES = 3
_MAX_NAMES = 200


@dataclass
class _Lines:
    """The lines whose stamps have one layout, or those that have durations instead."""

    stamps: Stamps = field(default_factory=Stamps)
    #: For each line: its role, its own epoch, its last epoch, and how many headings came before.
    facts: array[float] = field(default_factory=lambda: array("d"))
    #: By name. A point is its line, its step and its total.
    counters: dict[str, array[float]] = field(default_factory=dict)
    #: By name. A point is its line and its seconds.
    durations: dict[str, array[float]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.facts) // 4

    def add(self, line: Line, headings: int) -> None:
        row, epoch, last_epoch = len(self), np.nan, np.nan
        for name, step, total in line.counters:
            _extend(self.counters, name, row, step, total or np.nan)
            if name == "epoch":
                epoch, last_epoch = step, total or np.nan
        for name, seconds in line.seconds.items():
            _extend(self.durations, name, row, seconds)
        if line.stamp:
            self.stamps.add(line.stamp)
        self.facts.extend((line.role, epoch, last_epoch, headings))


def _extend(points: dict[str, array[float]], name: str, *point: float) -> None:
    if name in points or len(points) < _MAX_NAMES:
        points.setdefault(name, array("d")).extend(point)


def _is_timed(line: Line) -> bool:
    return bool(line.stamp) or any(map(column_names.names_a_time, line.seconds))


def recognises(file: text.File) -> bool:
    timed = filter(_is_timed, lines.progress(file.excerpt.split("\n")))
    first = list(itertools.islice(timed, _MIN_LINES))
    return len(first) == _MIN_LINES or (file.named and any(line.stamp for line in first))


def read(log: RunLog) -> list[Timeline]:
    by_layout: dict[int | None, _Lines] = defaultdict(_Lines)
    headings = array("d")  # Every epoch that is named, for the lines that name none themselves.
    for line in lines.progress(text.lines(log.path)):
        if _is_timed(line):
            by_layout[len(line.stamp.date.split()) if line.stamp else None].add(line, len(headings))
        headings.extend(each.step for each in line.counters if each.name == "epoch")
    unstamped = by_layout.pop(None, _Lines())
    stamped = max(by_layout.values(), key=len, default=_Lines())
    choices, refusal = [], None
    for source, own in (_STAMPED, stamped), (_UNSTAMPED, unstamped):
        try:
            choices += [_fits(source, own, np.array(headings))] if len(own) >= _MIN_LINES else []
        except InputError as error:
            refusal = refusal or error
    best = timelines.fullest_fits(choices or [[Timeline(_STAMPED, [])]])
    if refusal and not any(map(timelines.has_enough, best)):
        raise refusal
    return best


def _fits(source: str, own: _Lines, headings: Array) -> list[Timeline]:
    roles, epochs, last_epochs, headings_before = np.array(own.facts).reshape(-1, 4).T
    if len(headings):
        # An epoch is named above its lines or, if the first lines have none above, below them.
        # Before the first one, the number of epochs may be among the settings.
        settings = int(headings[:_MIN_LINES].argmin())
        nearest = headings_before.astype(int) - (headings_before[_MIN_LINES - 1] > settings)
        epochs = np.where(
            np.isfinite(epochs), epochs, headings[nearest.clip(settings, len(headings) - 1)]
        )
    figures = dict(_by_line(own))
    clocks = {
        name: Clock.rounded(seconds)
        for name, seconds in figures.items()
        if column_names.names_a_time(name)
    }
    left = next((figures[name] for name in filter(column_names.names_the_time_left, figures)), None)
    for evaluates in False, True:
        counts = _counts(own, epochs, roles, evaluates)
        rows = columns.Rows(
            counts,
            clocks or {"timestamp": own.stamps.clock()},
            Clues(left, any(map(column_names.names_a_data_time, figures))),
            first_rows=[int(count.rows[0]) for count in counts.values()],
            last_epochs=last_epochs,
            notes=[timelines.NOT_TRAINING] * evaluates,
        )
        if counts and (fits := columns.of_rows(source, rows)):
            return fits
    raise InputError("its lines have times, but no step, iteration or epoch that rises")


def _by_line(own: _Lines) -> Iterator[tuple[str, Array]]:
    for name, points in own.durations.items():
        rows, values = np.array(points).reshape(-1, 2).T
        seconds = np.full(len(own), np.nan)
        seconds[rows.astype(int)] = values
        yield name, seconds


def _counts(own: _Lines, epochs: Array, roles: Array, evaluates: bool) -> dict[str, Count]:
    counts = {}
    has_episodes = any("episode" in name for name in own.counters)
    for name, points in own.counters.items():
        rows, steps, totals = np.array(points).reshape(-1, 3).T
        count = Count(rows.astype(int), steps, epochs[rows.astype(int)], totals)
        count = count.only((roles[count.rows] == Role.EVALUATION) == evaluates)
        if len(count.rows) < _MIN_LINES:
            continue
        advances = np.diff(count.steps)
        if has_episodes and "step" in name and (advances < 0).sum() > (advances > 0).sum() / 3:
            # Beside a count of episodes, "steps" that go up and down are each episode's length.
            count = count._replace(steps=np.cumsum(count.steps), totals=count.totals * np.nan)
        counts[name] = count.only(~_are_of_tests(count, roles[count.rows] == Role.TRAINING))
    return counts


def _are_of_tests(count: Count, trains: Array) -> Array:
    """Mark each stretch of lines that follows training, names no loss, and counts anew."""
    changes = np.append(True, trains[1:] != trains[:-1])
    counts_anew = np.append(False, np.diff(count.steps) < 0)[changes][np.cumsum(changes) - 1]
    is_the_usual_line = (~trains).sum() > _MIN_LINES * trains.sum() and changes.sum() > _MIN_LINES
    return np.asarray(counts_anew & ~trains & (not is_the_usual_line))


FORMAT = Format(recognises, read, Detail.GUESSED, exclusive=False)
