"""The progress lines of `fit` in Keras 2 and 3, at either level of `verbose`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from ...model import Timeline
from ..parsing import stamps, text
from ..timing import bars, timelines
from . import Detail, Format, RunLog

_SOURCE = "Keras progress lines"
_LINE = re.compile(
    r"^Epoch (?P<epoch>\d{1,9})/(?P<epochs>\d{1,9})"
    r"|^ *(?:(?P<done>\d{1,15})/(?:(?P<total>\d{1,15})|Unknown) (?:\[[=>.]+\] |(?P<solid>━+) )?)?"
    r"(?:- )?(?P<eta>ETA: )?(?P<time>\d{1,9}s|\d{1,6}(?::\d\d){1,2})(?: - \d+\w+/epoch)?"
    r"(?:(?: -)? (?P<each>\d{1,9})(?P<unit>[mu]?s)/(?:step|sample))? - [^\n]{0,400}?loss",
    re.MULTILINE,
)
_SECONDS_IN = {"s": 1, "ms": 1e-3, "us": 1e-6}


def recognises(file: text.File) -> bool:
    return "loss" in file.excerpt and any(found["time"] for found in _LINE.finditer(file.excerpt))


def read(log: RunLog) -> list[Timeline]:
    """Read the epochs' last lines or, where there are few epochs, the lines within them.

    The two kinds are never mixed, because only a last line counts compilation and validation.
    """
    by_epoch = bars.fits_in(_SOURCE, _drawings(log.path, last_lines=True))
    if all(map(timelines.has_enough, by_epoch)):
        return by_epoch
    within = bars.fits_in(_SOURCE, _drawings(log.path, last_lines=False))
    return timelines.fullest_fits([within, by_epoch])


def _drawings(path: Path, last_lines: bool) -> Iterator[bars.Drawing]:
    epoch = epochs = headings = fit = 0
    finished: set[int] = set()  # The totals of the bars that have ended since the last heading.
    trained: set[int] = set()  # And since the file began.
    is_over = False
    for found in text.matches(path, _LINE):
        if found["epoch"]:
            fit += int(found["epoch"]) == 1 < epoch
            epoch, epochs, headings = int(found["epoch"]), int(found["epochs"]), headings + 1
            finished, is_over = set(), False
            continue
        done, total = int(found["done"] or 1), int(found["total"] or not found["done"])
        is_last = done == total and not found["eta"]
        bounds = _at_the_end(found, done) if is_last else _on_the_way(found, done, total)
        if bounds and is_last == last_lines and not is_over and total not in finished:
            last_heading = headings + epochs - epoch if headings else None
            yield bars.Drawing("", done, total, *bounds, headings or None, last_heading, fit)
        # What follows an epoch's last line without a heading is printed by `evaluate`.
        if headings and is_last and _seconds(found):
            finished.add(total)
            is_over = is_over or (1 < epoch == epochs and total in trained)
            trained.add(total)


def _seconds(found: re.Match[str]) -> float:
    return stamps.span_seconds(found["time"]) or float(found["time"].strip("s").replace(":", ""))


def _narrowed(found: re.Match[str], steps: int, low: float, high: float) -> tuple[float, float]:
    """Tighten the bounds on the elapsed time by the rounded time of a step, if that agrees."""
    if not found["each"]:
        return low, high
    each, unit = int(found["each"]), _SECONDS_IN[found["unit"]]
    least, most = steps * (each - 0.5) * unit, steps * (each + 0.5) * unit
    return (max(low, least), min(high, most)) if least <= high and most >= low else (low, high)


def _at_the_end(found: re.Match[str], done: int) -> tuple[float, float] | None:
    seconds = _seconds(found)
    bounds = _narrowed(found, done, max(0, seconds - 0.5), seconds + 0.5)
    # Before validation, Keras 3 draws the full bar with the time that is left, which is none.
    is_time_left = not seconds and found["solid"] and bounds == (0, 0.5)
    return None if is_time_left else bounds


def _on_the_way(found: re.Match[str], done: int, total: int) -> tuple[float, float] | None:
    """Bound the elapsed time by the time left, which is the mean step times the steps left."""
    seconds = _seconds(found)
    if not total:  # Then the line has the time so far.
        return max(0, seconds - 0.5), seconds + 0.5
    if not 1 < done < total:
        return None
    scale = (done - 1) / (total - done)  # The mean leaves out the first step.
    return _narrowed(found, done - 1, seconds * scale, (seconds + 1) * scale)


FORMAT = Format(recognises, read, Detail.PRINTED, exclusive=False)
