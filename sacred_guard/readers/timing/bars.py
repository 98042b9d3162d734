"""Tells progress bars apart, finds the one that trains, and joins its epochs."""

from __future__ import annotations

import dataclasses
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ...model import Note, Timeline
from ..parsing import Array
from . import counts, time_estimates, timelines, updates

#: A bar with such a label counts only if there is no other. "val loss" is a figure, not its work.
_SIDE_WORK = re.compile(
    r"^(map|filter)\b"
    r"|\b(val|eval|test|sanity|predict|infer|download|load|fetch|tokeni)\w*\b(?! loss| acc)"
)
#: Epochs may differ this much in length, as they do when batches are packed.
_SAME_TOTAL = 0.1
_MAX_KINDS_TRIED = 4


class Drawing(NamedTuple):
    """One drawing of a bar."""

    label: str  # The words of its description, without the numbers.
    done: float
    total: float  # Zero where it is not known.
    earliest: float  # Bounds on the seconds since the bar began.
    latest: float
    epoch: int | None = None
    epochs: int | None = None
    fit: int = 0  # It changes where the text around the bars shows that another fit begins.

    @property
    def kind(self) -> tuple[str, float]:
        """The label's first word and the total. Later words may change as a bar goes on."""
        return self.label.partition(" ")[0], self.total


class _Bar:
    def __init__(self, drawing: Drawing) -> None:
        self.last = drawing
        self._rows = array("d", (drawing.done, drawing.earliest, drawing.latest))

    def takes(self, drawing: Drawing) -> bool:
        """Add the drawing and return True, unless it begins a new bar of the same kind."""
        last = self.last
        # Ranks draw one bar with counts and clocks that differ a little, so only a halving counts.
        if drawing.done < last.done / 2 or drawing.latest < last.earliest / 2:
            return False
        if drawing.done == last.done == last.total:
            # A finished bar is drawn again, but some logs keep only each bar's last drawing.
            was_drawn_once = len(self._rows) == 3
            if drawing.epoch != last.epoch or (drawing.epoch is None and was_drawn_once):
                return False
            del self._rows[-3:]
        elif drawing.done <= last.done:
            return True  # Drawn again, for a new loss or by another rank.
        self.last = drawing
        self._rows.extend((drawing.done, drawing.earliest, drawing.latest))
        return True

    def rows(self) -> Array:
        rows = np.frombuffer(self._rows).reshape(-1, 3)
        return np.vstack([(0, 0, 0), rows]) if len(rows) == 1 and self.last.done else rows


def fits_in(source: str, drawings: Iterable[Drawing]) -> list[Timeline]:
    bars: list[_Bar] = []
    drawn: dict[tuple[str, float], _Bar] = {}
    for drawing in drawings:
        bar = drawn.get(drawing.kind)
        if bar is None or bar.last.fit != drawing.fit or not bar.takes(drawing):
            bar = drawn[drawing.kind] = _Bar(drawing)
            bars.append(bar)
    bars = [bar for bar in bars if bar.last.done]
    training = [bar for bar in bars if not _SIDE_WORK.search(bar.last.label)]
    if bars and not training:
        other = _timeline(source, bars)
        return [dataclasses.replace(other, notes=(*other.notes, timelines.NOT_TRAINING))]
    return [_timeline(source, fit) for fit in _by_fit(training)]


def _by_fit(bars: list[_Bar]) -> list[list[_Bar]]:
    """Split the bars where the epochs begin again, unless a loop makes many short fits."""
    fits: list[list[_Bar]] = [[]]
    epoch = 0
    for bar in bars:
        last = bar.last
        is_first_epoch = last.epoch is not None and last.epoch <= 1 and last.epoch < epoch
        if fits[-1] and (is_first_epoch or last.fit != fits[-1][-1].last.fit):
            fits.append([])
        fits[-1].append(bar)
        epoch = epoch if last.epoch is None else last.epoch
    return [bars] if counts.is_a_loop(len(fits), len(bars) / len(fits)) else fits


def _timeline(source: str, bars: list[_Bar]) -> Timeline:
    kinds: list[list[_Bar]] = []
    while bars and len(kinds) < _MAX_KINDS_TRIED:
        kind, bars = _longest_kind(bars)
        kinds.append(kind)
    kinds.sort(key=lambda kind: -sum(len(bar.rows()) for bar in kind))
    return timelines.fullest([_joined(source, kind) for kind in kinds] or [Timeline(source, [])])


def _longest_kind(bars: Sequence[_Bar]) -> tuple[list[_Bar], list[_Bar]]:
    """Split the bars into those of the kind that ran for the longest, and the others."""
    seconds: dict[tuple[str, float], float] = defaultdict(float)
    for bar in bars:
        seconds[bar.last.kind] += bar.last.latest
    word, total = max(seconds, key=seconds.__getitem__)
    alike: list[_Bar] = []
    others: list[_Bar] = []
    for bar in bars:
        is_alike = bar.last.kind[0] == word and abs(bar.last.total - total) <= _SAME_TOTAL * total
        (alike if is_alike else others).append(bar)
    return alike, others


def _joined(source: str, bars: Sequence[_Bar]) -> Timeline:
    last = bars[-1].last
    name = f"the bar {last.label!r:.60}" if last.label else "the progress bar"
    trace = updates.StepTrace(*time_estimates.end_to_end([bar.rows() for bar in bars]))
    steps_left = None
    if last.total and last.epochs and last.epoch is not None:
        steps_left = max(0, last.total * (last.epochs - last.epoch + 1) - last.done)
    elif last.total and last.epoch is None and len(bars) == 1:
        steps_left = max(0, last.total - last.done)
    found = updates.find({name: [trace]})
    unseen = "The log does not show the time between one bar and the next, so that was not judged."
    notes = [Note("partial_input", unseen)] if len(bars) > 1 else []
    return timelines.build(source, found, resolution=1, steps_left=steps_left, notes=notes)
