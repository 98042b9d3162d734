"""Any log whose lines have a timestamp and a rising step, iteration or epoch, such as PyMARL's."""

from __future__ import annotations

import itertools
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...model import Timeline
from ...model.errors import InputError
from ..parsing import Array, stamps, text
from ..parsing.stamps import Stamp, Stamps
from ..timing import timelines, updates
from ..timing.updates import StepTrace
from . import Detail, Format, RunLog

_SOURCE = "timestamped lines"
#: A timestamp ends within this many characters of its line's start.
_STAMP_CHARS = 100
_LONGEST_LINE = 2_000
_UNIX_TIME = re.compile(r"\W{0,2}([12]\d{9}(\.\d+)?)\b")
_TIME_LEFT = re.compile(r"\b(eta|left|remain)", re.IGNORECASE)
_NUMBER = r"\d{1,3}(?:,\d{3}){1,4}(?!\d)|\d{1,15}"
_COUNTER = re.compile(
    r"(?:\b(?P<name>(?:[a-z]{1,12}[_/]){0,2}"
    r"(?:(?:time)?steps?|iter(?:ation)?s?|itr|epochs?|updates?|batch(?:es)?|episodes?|frames?"
    r"|t_env))"
    r"(?:\(\w+\))?['\"]? ?[:=#-]? {0,12}[\[(]? {0,8}|\[ {0,8}(?=\d+ ?/[ \d,]+[\](]))"
    rf"(?P<step>{_NUMBER})(?P<fraction>\.\d+)?(?![\w%]|[.:]\d)"
    rf"(?: ?(?:/|of) {{0,8}}(?P<total>{_NUMBER}))?"
)
_EVALUATION = re.compile(r"(?<![a-z])(val|eval|test)")
_MIN_LINES = 3
_MAX_COUNTERS = 200


@dataclass
class _Lines:
    """The lines whose stamps have one layout."""

    stamps: Stamps = field(default_factory=Stamps)
    #: By name, total, and whether the line speaks of evaluation. Each point is three numbers: its
    #: line among the stamped ones, its step, and that line's epoch.
    counters: dict[tuple[str, float, bool], array[float]] = field(default_factory=dict)
    epochs_left: float | None = None

    def add(self, stamp: Stamp, found: list[re.Match[str]]) -> None:
        epoch = next((each for each in found if "epoch" in (each["name"] or "")), None)
        if epoch and epoch["total"]:
            self.epochs_left = _number(epoch["total"]) - _number(epoch["step"])
        for each in found:
            if each["fraction"] and each is not epoch and float(each["fraction"]):
                continue  # A measurement, such as the seconds of a step.
            total = _number(each["total"] or "0")
            is_evaluation = bool(_EVALUATION.search(each.string, 0, each.end()))
            key = each["name"] or "the count in brackets", total, is_evaluation
            if key in self.counters or len(self.counters) < _MAX_COUNTERS:
                step = _number(each["step"]) + float(each["fraction"] or 0)
                point = len(self.stamps), step, _number(epoch["step"]) if epoch else 0
                self.counters.setdefault(key, array("d")).extend(point)
        self.stamps.add(stamp)


def _number(written: str) -> float:
    return float(written.replace(",", ""))


def _progress(lines: Iterable[str]) -> Iterator[tuple[Stamp, list[re.Match[str]]]]:
    """Yield each stamp with the counters on its line or, if that has nothing else, the next."""
    waiting = None
    for line in lines:
        own = _stamp_of(line)
        stamp, waiting = own or waiting, None
        if stamp is None:
            continue
        if found := list(_COUNTER.finditer(line[:_LONGEST_LINE].lower())):
            yield stamp, found
        elif own and not re.search("[a-z]", line[own.end :]):
            waiting = own


def _stamp_of(line: str) -> Stamp | None:
    if unix := _UNIX_TIME.match(line):
        return Stamp("", float(unix[1]), 0 if unix[2] else 1, True, unix.end())
    stamp = stamps.find(line[:_STAMP_CHARS])
    if stamp is None or stamp.resolution >= 60:  # With no seconds, it may be anything.
        return None
    return stamp if stamp.date or not _TIME_LEFT.search(line, 0, stamp.end) else None


def recognises(file: text.File) -> bool:
    needed = 1 if file.named else _MIN_LINES
    return len(list(itertools.islice(_progress(file.excerpt.split("\n")), needed))) == needed


def read(log: RunLog) -> Timeline:
    by_layout: dict[int, _Lines] = defaultdict(_Lines)
    for stamp, found in _progress(text.lines(log.path)):
        by_layout[len(stamp.date.split())].add(stamp, found)
    stamped = max(by_layout.values(), key=lambda each: len(each.stamps), default=_Lines())
    if len(stamped.stamps) < _MIN_LINES:
        return Timeline(_SOURCE, [])
    clock = stamped.stamps.clock()
    counts = _counts(stamped, of_evaluation=False)
    if not any(len(count.steps) >= _MIN_LINES for count in counts.values()):
        counts.update(_counts(stamped, of_evaluation=True))
    if not counts:
        raise InputError("its lines have times, but no step, iteration or epoch that rises")
    counters = {
        name: [StepTrace(clock.seconds[each.lines], each.steps)] for name, each in counts.items()
    }
    found_updates = updates.find(counters, clock.cut_to)
    return timelines.build(
        _SOURCE,
        found_updates,
        first_points=(clock.seconds[int(points[0])] for points in stamped.counters.values()),
        total_steps=counts[found_updates.counted].total,
        resolution=clock.cut_to,
        notes=clock.notes,
    )


def _counts(stamped: _Lines, of_evaluation: bool) -> dict[str, _Count]:
    """Return the rising counts by name. Of several with one name, the longest is kept."""
    by_length = sorted(stamped.counters.items(), key=lambda entry: len(entry[1]))
    return {
        name: count
        for (name, total, is_evaluation), points in by_length
        if is_evaluation == of_evaluation and (count := _over_the_run(stamped, name, total, points))
    }


class _Count(NamedTuple):
    """A count that rises over the whole run."""

    lines: Array
    steps: Array
    total: float | None


def _over_the_run(stamped: _Lines, name: str, stated: float, points: array[float]) -> _Count | None:
    """Join a counter's epochs into one count, or return None if its numbers count nothing."""
    lines, steps, epochs = np.array(points).reshape(-1, 3).T
    advances, total = np.diff(steps), stated or None
    # Beside a count of episodes, "steps" that go up and down are each episode's length.
    has_episodes = any("episode" in other for other, _, _ in stamped.counters)
    if has_episodes and "step" in name and (advances < 0).sum() > (advances > 0).sum() / 3:
        return _Count(lines.astype(int), np.cumsum(steps), None)
    new_epoch = (advances < 0) & (np.diff(epochs) > 0)
    if 0 < new_epoch.sum() <= (advances > 0).sum():
        across = (advances + total).clip(min=1) if total else np.median(advances[advances > 0])
        in_last_epoch = steps[-1]
        steps = np.cumsum(np.append(steps[0], np.where(new_epoch, across, advances)))
        if total and stamped.epochs_left is not None:
            total = steps[-1] - in_last_epoch + total * (1 + stamped.epochs_left)
        else:
            total = None
    return _Count(lines.astype(int), steps, total) if updates.rises(steps) else None


FORMAT = Format(recognises, read, Detail.GUESSED, exclusive=False)
