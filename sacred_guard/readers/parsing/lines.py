"""Finds the timestamp, the counters and the durations on a line, by its wording alone."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

from . import column_names, stamps
from .column_names import EVALUATION, SECONDS_IN
from .stamps import Stamp

#: The name of a counter such as [340/500].
BRACKETS = "the count in brackets"
#: A timestamp ends within this many characters of its line's start.
_STAMP_CHARS = 100
_LONGEST_LINE = 8_000
_UNIX_TIME = re.compile(r"\W{0,2}([12]\d{9}(\.\d+)?)\b")
#: After these words, 0:12:05 is a length of time, and no time of day.
_BEFORE_A_LENGTH = re.compile(r"\b(eta|left|remain)|(time|elapsed|took|duration)\W{0,3}[\d:.]+$")
_BAR = re.compile(r"%\||\d \[[\d:]+<|\d[a-z]{2,12} \[[\d:]+,")
_NUMBER = r"\d{1,3}(?:,\d{3}){1,4}(?!\d)|\d{1,15}"
_COUNTER = re.compile(
    r"(?:\b(?P<name>(?:[a-z]{1,12}[_/]){0,2}"
    r"(?:(?:time)?steps?|iter(?:ation)?s?|itr|ep(?:ochs?)?|updates?|batch(?:es)?|episodes?|frames?"
    r"|t_env)|train(?=: \d+ \[))"
    r"(?:\(\w+\))?['\"]? ?[:=#-]? {0,12}[\[(\"']? {0,8}|\[ {0,8}(?=\d+ ?/[ \d,]+[\](])"
    r"|(?<=[|:]) {1,8}(?=\d+ ?/ {0,8}\d+ +(?:batches|loss)))"
    rf"(?P<step>{_NUMBER})(?P<fraction>\.\d+)?(?![\w%]|[.:]\d)"
    rf"(?: ?(?:/|of) {{0,8}}(?P<total>{_NUMBER}))?"
)
_EPOCH = re.compile(r"((train|cur|current)[_/])?epoch|ep|train")
_FIGURE = re.compile(r"\d\.\d")
_TRAINING = re.compile(r"(?<![a-z])(loss|lr\b|train|reward|return)")

_UNIT = r"(?:ms|s|secs?|seconds|mins?|minutes|h|hours)"
_STEP = r"(?:it|iter|iteration|step|batch|update|epoch)"
_TIME = r"(?:time|elapsed|duration|dt|wall|walltime|runtime|eta|data|remaining|batch_cost)"
_MORE = rf"(?:{_TIME}|{_STEP}|{_UNIT}|per|cost|taken|used|spent|left|for|this)"
_VALUE = (
    r"(?P<span>(?:\d+ days?, )?\d+:\d\d(?::\d\d)?(?:\.\d+)?)"
    r"|(?:(?P<hours>\d+)h ?)?(?:(?P<minutes>\d+)m(?:in)? ?(?=\d))?"
    r"(?P<number>\d{1,12}(?:\.\d+)?(?:e[+-]\d\d?)?)"
)
#: A number is a duration if it has the name of one before it, or the unit of one after it.
_DURATION = re.compile(
    rf"(?<![\w.])(?:(?:(?P<name>took|(?:[a-z]+[_ /-]){{0,2}}?{_TIME}(?:[_ /]{_MORE}){{0,3}}"
    rf"(?: ?[(\[]{_UNIT}[)\]])?|{_UNIT}/{_STEP})['\"]? ?[:=]? {{0,8}}['\"]?)"
    r"|(?P<other>[a-z_]+ ?[:=] {0,8}))?"
    rf"(?:{_VALUE})(?P<unit> ?{_UNIT}\b)?(?P<per> ?(?:/|per) ?{_STEP}\b)?(?(name)|(?(unit)|(?!)))"
)


class Role(IntEnum):
    TRAINING = 0
    UNSAID = 1
    EVALUATION = 2


class Counter(NamedTuple):
    name: str
    step: float
    total: float  # Zero where it is not printed.


class Line(NamedTuple):
    """A line that has a counter."""

    stamp: Stamp | None
    counters: list[Counter]
    role: Role
    seconds: dict[str, float]  # Its durations by name, if it has no stamp.


def progress(lines: Iterable[str]) -> Iterator[Line]:
    """Yield the lines with counters. A stamp may be the line above, and a duration a line below."""
    waiting, held = None, None
    for written in lines:
        if _BAR.search(written):
            continue
        line = written[:_LONGEST_LINE].lower()
        own = _stamp_of(written)
        stamp, waiting = own or waiting, None
        if found := list(_COUNTER.finditer(line)):
            if held:
                yield held
            seconds = {} if stamp else _durations(line)
            held = Line(stamp, _counters(found), _role(line, found[0].end()), seconds)
        elif own and not re.search("[a-z]", written[own.end :]):
            waiting = own
        elif held and not (held.stamp or held.seconds or own or EVALUATION.search(line)):
            held.seconds.update(_durations(line, named_only=True))
    if held:
        yield held


def _stamp_of(line: str) -> Stamp | None:
    if unix := _UNIX_TIME.match(line):
        return Stamp("", float(unix[1]), 0 if unix[2] else 1, True, unix.end())
    stamp = stamps.find(line[:_STAMP_CHARS])
    if stamp is None or stamp.resolution >= 60:  # With no seconds, it may be anything.
        return None
    return stamp if stamp.date or not _BEFORE_A_LENGTH.search(line[: stamp.end].lower()) else None


def _counters(found: list[re.Match[str]]) -> list[Counter]:
    counters: dict[str, Counter] = {}
    unnamed = [each for each in found if not each["name"]]
    for each in found:
        name = each["name"] or BRACKETS
        # Of [1/25][50/1583], the first counts the epochs.
        if _EPOCH.fullmatch(name) or (len(unnamed) > 1 and each is unnamed[0]):
            name = "epoch"
        fraction = float(each["fraction"] or 0)
        if name == "epoch" or not fraction:  # Otherwise it is a measurement, such as a step's time.
            step, total = (
                float((each[part] or "0").replace(",", "")) for part in ("step", "total")
            )
            counters.setdefault(name, Counter(name, step + fraction, total))
    return list(counters.values())


def _role(line: str, counter_end: int) -> Role:
    """A line evaluates if it says so before its counter or, with no loss, before any figure."""
    mention = EVALUATION.search(line)
    if mention and mention.start() < counter_end:
        return Role.EVALUATION
    if _TRAINING.search(EVALUATION.sub("", line) if mention else line):
        return Role.TRAINING
    is_first_figure = mention and not _FIGURE.search(line, counter_end, mention.start())
    return Role.EVALUATION if is_first_figure else Role.UNSAID


def _durations(line: str, named_only: bool = False) -> dict[str, float]:
    """Return the seconds of each duration, under a name that a table's column could have."""
    durations: dict[str, float] = {}
    for found in _DURATION.finditer(line):
        if named_only and not found["name"]:
            continue
        label = found["name"] or f"{found['other'] or ''} time"
        name, unit = _name_and_unit(label, found["unit"] or "", found["per"] or "")
        if name and found["span"]:
            durations.setdefault(name, stamps.span_seconds(found["span"]) or 0)
        elif name:
            larger = 3_600 * int(found["hours"] or 0) + 60 * int(found["minutes"] or 0)
            durations.setdefault(name, larger + float(found["number"]) * unit)
    return durations


@functools.lru_cache(maxsize=1_024)
def _name_and_unit(label: str, unit: str, per: str) -> tuple[str, float]:
    words = re.findall("[a-z]+", f"{label} {unit} {per}".replace("/", " per "))
    name = " ".join(dict.fromkeys("iteration" if word == "it" else word for word in words))
    is_known = (
        column_names.names_a_time(name.replace(" per ", " "))
        or column_names.names_the_time_left(name)
        or column_names.names_a_data_time(name)
    )
    seconds = min((SECONDS_IN[word] for word in words if word in SECONDS_IN), default=1)
    # A printer may change its unit as the time grows, and the figure is still the same one.
    kept = [word for word in name.split() if word == "ms" or word not in SECONDS_IN]
    if not {"time", "elapsed", "duration", "dt", "eta", "data"} & set(kept):
        kept.insert(0, "time")
    return " ".join(kept) if is_known else "", seconds
