"""tqdm's bars in a console log, with those that Lightning and Hugging Face draw through it."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from pathlib import Path

from ...model import Timeline
from ..parsing import text
from ..timing import bars
from . import Detail, Format, RunLog

_BAR = re.compile(
    r"(?<![\w./])(?P<done>\d{1,15})(?:/(?P<total>\d{1,15})|/\?| ?[a-z]{2,12}) "
    r"\[(?:(?P<hours>\d{1,6}):)?(?P<minutes>\d\d):(?P<seconds>\d\d)(?=[<,\]])(?:<[^,\]\n]{1,20})?"
    r"(?:, *(?P<rate>\d{1,9}\.\d\d)(?P<inverted>s/)?)?"
)
_EPOCH = re.compile(r"epoch\W{0,4}(\d{1,9})(?: ?/ ?(\d{1,9}))?")
_LONGEST_DESCRIPTION = 400


def recognises(file: text.File) -> bool:
    return bool(_BAR.search(file.excerpt))


def read(log: RunLog) -> Timeline:
    return bars.timeline_of("tqdm bars", _drawings(log.path))


def _drawings(path: Path) -> Iterator[bars.Drawing]:
    for found in text.matches(path, _BAR):
        done, total, hours, minutes, seconds, rate, inverted = found.groups()
        earliest: float = 3_600 * int(hours or 0) + 60 * int(minutes) + int(seconds)
        latest = earliest if done == "0" else earliest + 1
        if done == total and rate and float(rate):
            # A bar's last drawing has its average rate, which is finer than its clock.
            rates = float(rate) - 0.005, float(rate) + 0.005
            low, high = sorted(int(done) * each if inverted else int(done) / each for each in rates)
            if low <= latest and high >= earliest:
                earliest, latest = max(earliest, low), min(latest, high)
        before = found.string[max(0, found.start() - _LONGEST_DESCRIPTION) : found.start()]
        line = before.rpartition("\n")[2]
        description, is_drawn, _ = line.rpartition("%|")
        label, epoch, epochs = _described(description[:-3] if is_drawn else line)
        yield bars.Drawing(label, int(done), int(total or 0), earliest, latest, epoch, epochs)


@functools.lru_cache(maxsize=64)
def _described(description: str) -> tuple[str, int | None, int | None]:
    description = description.lower()
    words = re.findall(r"[^\W\d_]{2,}", description)
    label = " ".join(word for word in words if word not in ("nan", "inf"))
    found = _EPOCH.search(description)
    if found is None:
        return label, None, None
    return label, int(found[1]), int(found[2]) if found[2] else None


FORMAT = Format(recognises, read, Detail.PRINTED, exclusive=False)
