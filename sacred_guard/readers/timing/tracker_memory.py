"""Keeps, of the memory that a tracker recorded, what can be put down to the run.

Trackers record what the system makes easy: a resident size that includes mapped files, and totals
for the machine and for each card, which other jobs move too.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...model import Note
from ...model.units import size
from ..parsing import Array

#: A card with no more than this share in use holds only the driver's own memory.
_EMPTY_SHARE = 0.05
#: A gain below this share of a card or of a process is not worth a note.
_NOTED_SHARE = 0.1
#: The first and the last of this many parts of the readings stand for the start and the end.
_PARTS = 10


class Gauge(NamedTuple):
    times: Array
    values: Array  # In bytes.

    @property
    def early(self) -> Array:
        """The readings just after the start, by which the model has been built."""
        return self.values[: len(self.values) // _PARTS + 2]

    @property
    def gain(self) -> float:
        late = self.values[-(len(self.values) // _PARTS + 1) :]
        return float(np.median(late) - np.median(self.early[len(self.early) // 2 :]))


class Supply(NamedTuple):
    """What is in use of a machine's or a card's memory."""

    used: Gauge
    total: float

    @property
    def free(self) -> Gauge:
        return Gauge(self.used.times, (self.total - self.used.values).clip(min=0))


#: Gauges by the field of a snapshot that each fills, and notes on what was left out.
Readings = tuple[dict[str, Gauge], list[Note]]


def of_process(resident: Gauge, free: Gauge | None) -> Readings:
    """Believe a resident size's growth only if the machine lost memory too.

    Reading a mapped file adds to the resident size, and takes none: the kernel can drop the pages.
    """
    if free is None:
        return {"rss_bytes": resident}, []
    notes = []
    if max(0, -free.gain) < resident.gain / 2:
        if resident.gain > _NOTED_SHARE * resident.values[-1]:
            mapped = (
                f"The process's resident size rose by {size(resident.gain)}, but the "
                "machine's free memory did not fall with it. It was taken for mapped files."
            )
            notes.append(Note("partial_input", mapped))
        resident = Gauge(resident.times, resident.values.clip(max=np.median(resident.early)))
    # Caches and other jobs come and go, so the room is the most that the process ever had.
    room = np.quantile(free.values + np.interp(free.times, *resident), 1 - 1 / _PARTS)
    left = Gauge(resident.times, (room - resident.values).clip(min=0))
    return {"rss_bytes": resident, "free_bytes": left}, notes


def of_cards(cards: Mapping[str, Supply]) -> Readings:
    """Choose the fullest of the cards that were empty at first, and filled as the run began."""
    own = {
        name: card
        for name, card in cards.items()
        if card.used.values[0] <= _EMPTY_SHARE * card.total < card.used.early.max()
    }
    notes = [
        Note(
            "partial_input",
            f"The memory in use on GPU {name} rose by {size(card.used.gain)}. That was "
            "not judged: the tracker records the whole card, which another job may be using.",
        )
        for name, card in cards.items()
        if not own and card.used.gain > _NOTED_SHARE * card.total
    ]
    if not own:
        return {}, notes[:1]
    fullest = min(own.values(), key=lambda card: card.free.values[-1])
    return {"cuda_bytes": fullest.used, "cuda_free_bytes": fullest.free}, []


def supply(used: Gauge, percent: Gauge) -> Supply | None:
    """Work out the total, which trackers do not log, from the use in bytes and in percent."""
    if not len(used.times) or percent.values.sum() <= 0:
        return None
    return Supply(used, float(100 * used.values.mean() / percent.values.mean()))


def gauge(points: Array, unit: float = 1) -> Gauge:
    """Make a gauge of rows that each begin with a time and a value, without unreadable ones."""
    points = points[(points[:, 1] >= 0) & (points[:, 1] < 1e30)]
    points = points[np.argsort(points[:, 0], kind="stable")]
    return Gauge(points[:, 0], points[:, 1] * unit)
