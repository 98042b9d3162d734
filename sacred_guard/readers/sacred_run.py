"""A run that stock Sacred stored: its metrics' timestamps, and the sizes that each beat rewrote."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..model import BeatHistory, Note, Timeline
from . import limits, updates
from .updates import Stretch, Updates

MARKERS = ("run.json", "metrics.json")
_DEFAULT_BEAT_SECONDS = 10.0
_MOST_LATE_UPDATES = 20_000
# What stock Sacred takes on an ordinary machine. The diagnosis allows these a factor of four.
_SECONDS_A_POINT = 5.5e-6
_SECONDS_AN_INFO_BYTE = 1.2e-7
_SECONDS_AN_OUTPUT_BYTE = 0.7e-7  # With a filter, which the files do not show. Without, none.


def read_folder(folder: Path) -> Timeline:
    notes = []
    contents: dict[str, Any] = {}
    for name in MARKERS:
        contents[name] = {}
        if (folder / name).exists():
            contents[name], was_cut = limits.read_json(folder / name)
            if not isinstance(contents[name], dict):
                raise InputError(f"{name} is not a JSON object, as Sacred's is")
            if was_cut:
                advice = " `sacred-guard repair` restores that much." * (name == "metrics.json")
                notes.append(
                    Note("truncated", f"{name} was cut short; what it holds was used.{advice}")
                )
    sizes = {
        name: (folder / name).stat().st_size if (folder / name).is_file() else 0
        for name in ("info.json", "cout.txt")
    }
    points = sum(len(series["steps"]) for series in _series(contents["metrics.json"]).values())
    rewritten = {
        "FileStorageObserver rewrites metrics.json": points * _SECONDS_A_POINT,
        "FileStorageObserver rewrites info.json": sizes["info.json"] * _SECONDS_AN_INFO_BYTE,
        "captured output and its filter": sizes["cout.txt"] * _SECONDS_AN_OUTPUT_BYTE,
    }
    was_fixed = (folder / "guard" / "owner.json").exists()
    return timeline_of(
        "Sacred files",
        contents["run.json"],
        contents["metrics.json"],
        {} if was_fixed else rewritten,
        notes,
    )


def rewritten_in_mongo(info_bytes: int, output_bytes: int) -> dict[str, float]:
    return {
        "MongoObserver resends info": info_bytes * _SECONDS_AN_INFO_BYTE,
        "captured output and its filter": output_bytes * _SECONDS_AN_OUTPUT_BYTE,
    }


def timeline_of(
    source: str,
    entry: Mapping[str, Any],
    metrics: Mapping[str, Any],
    rewritten: Mapping[str, float],
    notes: list[Note],
) -> Timeline:
    series = _series(metrics)
    lead, finer = updates.choose_axes({name: each["steps"] for name, each in series.items()})
    stretches = [_stretch(lead, series[lead])] if lead is not None else []
    found = updates.updates_of(stretches)
    fine = None
    if finer is not None and not found.notes:
        fine = updates.interpolated(_stretch(finer, series[finer]), stretches[0][0][0])
    interval = _beat_interval(entry)
    has_beats = interval > 0 and sum(rewritten.values()) > 0 and len(found.ends) > 10
    return Timeline(
        source=source,
        samples=updates.samples_of(found, fine),
        beat_history=_beat_history(interval, rewritten, found) if has_beats else None,
        notes=(*notes, *found.notes),
        finished=entry.get("status") != "RUNNING",
    )


def _series(metrics: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: series
        for name, series in metrics.items()
        if isinstance(series, dict)
        and all(
            isinstance(series.get(column), list) and series[column]
            for column in ("steps", "timestamps")
        )
    }


def _stretch(name: str, series: Mapping[str, list[Any]]) -> Stretch:
    count = min(len(series["steps"]), len(series["timestamps"]))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # numpy converts a time zone, and warns that it did.
            moments = np.array(series["timestamps"][:count], dtype="datetime64[us]").reshape(count)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(
            f"the timestamps of {name!r:.80} are not ISO dates: {error!s:.120}"
        ) from None
    return (moments - moments[0]).astype(float) / 1e6, updates.as_numbers(series["steps"][:count])


def _beat_interval(entry: Mapping[str, Any]) -> float:
    try:
        option = entry["meta"]["options"]["--beat-interval"]
        return float(option) if option else _DEFAULT_BEAT_SECONDS
    except (KeyError, TypeError, ValueError):
        return _DEFAULT_BEAT_SECONDS


def _beat_history(interval: float, rewritten: Mapping[str, float], found: Updates) -> BeatHistory:
    # Updates far shorter than the interval are taken in groups, which steadies their times.
    group = int(
        min(max(1, interval / 100 / max(found.seconds.mean(), 1e-9)), len(found.ends) // 10)
    )
    starts = np.arange(0, len(found.ends), group)
    seconds, steps = (np.add.reduceat(column, starts) for column in (found.seconds, found.steps))
    ends = np.cumsum(seconds)
    early = (seconds / steps)[: max(5, len(ends) // 4)]
    late = np.flatnonzero((ends > 0.5 * ends[-1]) & (seconds > 0))[-_MOST_LATE_UPDATES:]
    return BeatHistory(
        interval,
        rewritten,
        early_pace=max(float(np.quantile(early, 0.1)), 1e-12),
        late_updates=list(zip(ends[late].tolist(), seconds[late].tolist(), steps[late].tolist())),
    )
