"""tqdm's bars in a console log, also Hugging Face's, and Lightning's through tqdm or rich."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from pathlib import Path

from ...model import Timeline
from ...model.errors import InputError
from ..parsing import stamps, text
from ..timing import bars, timelines
from . import Detail, Format, RunLog

_COUNT = r"\d{1,15}(?:\.\d{1,17})?[kMGT]?"
_BAR = re.compile(
    rf"(?<![\w./])(?P<done>{_COUNT})(?:/(?P<total>{_COUNT})|/\?|/--| ?[a-zB]{{1,12}}) +"
    r"(?:\[(?P<time>(?:\d{1,6}:)?\d\d:\d\d)(?=[<,\]])(?:<[^,\]\n]{1,20})?"
    r"(?:, *(?P<rate>\d{1,9}\.\d\d)(?P<inverted>s/)?)?(?P<bytes>[\d., ]*[kMG]?i?B/s)?"
    r"|(?P<rich>\d{1,6}:\d\d:\d\d) •)"
)
#: Also the text between bars that tells fits apart: an epoch's heading, and a Trainer's logs.
_BAR_OR_BORDER = re.compile(
    rf"{_BAR.pattern}|^[-=* ]*[Ee]poch:? (?P<heading>\d{{1,9}})(?: ?/ ?\d+)?[-=*: ]*$"
    r"|\{'(?P<logged>loss|train_runtime)'",
    re.MULTILINE,
)
_SCALES = {"k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_EPOCH = re.compile(r"epoch\W{0,4}(\d{1,9})(?: ?/ ?(\d{1,9}))?")
_LONGEST_DESCRIPTION = 400


def recognises(file: text.File) -> bool:
    return bool(_BAR.search(file.excerpt))


def read(log: RunLog) -> list[Timeline]:
    fits = bars.fits_in("tqdm bars", _drawings(log.path))
    shown = [found["rich"] for found in _BAR.finditer(text.File(log.path, named=True).excerpt)]
    if shown and all(shown) and all(timelines.update_count(fit) <= 1 for fit in fits):
        raise InputError(
            "Lightning's RichProgressBar writes only its last drawing to a file: give the Trainer "
            "callbacks=[TQDMProgressBar()], or check the run's event files"
        )
    return fits


def _count(written: str | None) -> tuple[float, float]:
    """Return a count, and how far it may be off if `unit_scale` cut it to three digits."""
    if not written or written[-1] not in _SCALES:
        return float(written or 0), 0
    scale, decimals = _SCALES[written[-1]], len(written[:-1].partition(".")[2])
    return float(written[:-1]) * scale, scale / 10**decimals / 2


def _drawings(path: Path) -> Iterator[bars.Drawing]:
    fit = heading = 0
    held: list[bars.Drawing] | None = (
        None  # After a summary, bars only test until a loss is logged.
    )
    for found in text.matches(path, _BAR_OR_BORDER):
        if found["heading"]:
            fit += int(found["heading"]) < min(2, heading)
            heading = int(found["heading"])
            continue
        if found["logged"]:
            yield from held or ()
            has_ended = found["logged"] == "train_runtime"
            fit, held = fit + has_ended, [] if has_ended else None
            continue
        (done, error), (total, _) = _count(found["done"]), _count(found["total"])
        earliest = stamps.span_seconds(found["time"] or found["rich"]) or 0
        latest = earliest + 1 if done else earliest
        rate, inverted = found["rate"], found["inverted"]
        if error and done:
            earliest, latest = earliest * (1 - error / done), latest * (1 + error / done)
        elif done == total and rate and float(rate):
            # A bar's last drawing has its average rate, which is finer than its clock.
            rates = float(rate) - 0.005, float(rate) + 0.005
            low, high = sorted(done * each if inverted else done / each for each in rates)
            if low <= latest and high >= earliest:
                earliest, latest = max(earliest, low), min(latest, high)
        before = found.string[max(0, found.start() - _LONGEST_DESCRIPTION) : found.start()]
        line = before.rpartition("\n")[2]
        description, is_drawn, _ = line.rpartition("%|")
        label, epoch, epochs = _described(description[:-3] if is_drawn else line)
        label = "download" if found["bytes"] else label
        drawing = bars.Drawing(label, done, total, earliest, latest, epoch, epochs, fit)
        if held is None:
            yield drawing
        elif held or not done:  # The bar that has ended is drawn once more after its summary.
            held.append(drawing)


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
