"""The progress.csv and progress.json of Stable-Baselines3, under any name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

import numpy as np

from ...model import Timeline
from ...model.errors import InputError
from ..parsing import tables
from ..parsing.column_names import words_of
from ..parsing.text import File
from ..timing import rates
from . import Detail, Format, RunLog

_SOURCE = "Stable-Baselines3 progress"
_STEPS = "time/total_timesteps"
_COLUMNS = (_STEPS, "time/fps", "time/time_elapsed", "time/iterations")
_COUNTERS = {"time/iterations", "time/episodes"}  # Each algorithm logs one of the two.


def _telling_words(name: str) -> frozenset[str]:
    """Return a name's words without the prefix "time", which a retyped name may have lost."""
    return words_of(name) - {"time"}


_BY_WORDS = {_telling_words(name): name for name in (*_COLUMNS, *_COUNTERS)}


def _columns_among(names: Collection[str]) -> dict[str, str]:
    """Map the library's name for each column to the one that it has in this file.

    A name such as "Total Timesteps" could be any program's, so it counts only with all the others.
    """
    if _STEPS in names:
        return {name: name for name in _COLUMNS if name in names}
    found = {_BY_WORDS.get(_telling_words(name), ""): name for name in names}
    return found if found.keys() >= set(_COLUMNS[:3]) and found.keys() & _COUNTERS else {}


def _is_header(names: Collection[str]) -> bool:
    return bool(_columns_among(names))


def _is_wanted(name: str) -> bool:
    return _telling_words(name) in _BY_WORDS


def recognises(file: File) -> bool:
    # The logger makes its file at once, and it stays empty until the first rollout ends.
    if file.name in ("progress.csv", "progress.json") and not file.excerpt.strip():
        return True
    return "timesteps" in file.excerpt.lower() and tables.has_header(file, _is_header)


def read(log: RunLog) -> Timeline:
    table = tables.read(log.path, _is_header, _is_wanted)
    names = _columns_among(table.cells)
    if table.lines and not {"time/fps", "time/time_elapsed"} & names.keys():
        raise InputError("the column time/time_elapsed is missing")
    missing = np.full(len(table.lines), np.nan)
    columns = [table.numbers(names[c], whole=True) if c in names else missing for c in _COLUMNS]
    # A row of an evaluation has steps, but neither rate nor time.
    timed = np.flatnonzero((columns[1] >= 0) | (columns[2] >= 0))
    news = Counter(np.searchsorted(timed, list(table.first_rows.values())).tolist())
    figures = np.array(columns).T[timed].tolist()
    rows = [rates.RateRow._make([*row, news[at]]) for at, row in enumerate(figures)]
    return rates.timeline_of(_SOURCE, _STEPS, rows)


FORMAT = Format(recognises, read, Detail.PRINTED, prints_rate=True)
