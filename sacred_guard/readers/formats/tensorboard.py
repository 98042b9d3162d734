"""TensorBoard event files. Those of one folder are a run and its restarts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...model import Note, Timeline
from ..parsing.event_records import EventFile
from ..parsing.text import File
from ..timing import timelines, updates
from ..timing.updates import StepTrace
from . import Detail, Format, RunLog, Scope

#: Stable-Baselines3's and CleanRL's steps a second, which are averages since the start.
_PRINTED_RATES = ("time/fps", "charts/SPS")
_HPARAMS_TAG = "_hparams_/session_start_info"
_HOST = re.compile(r"tfevents\.\d+\.(.+?)(\.\d+\.\d+.*|\.v2)?$")


def recognises(file: File) -> bool:
    return "tfevents" in file.name and not file.name.endswith(".profile-empty")


def read(log: RunLog) -> Timeline:
    traces: dict[tuple[Path, str], list[StepTrace]] = {}
    notes: list[Note] = []
    rates: list[tuple[float, float]] = []
    config: dict[str, Any] = {}
    for path in log.paths:
        file = EventFile(path)
        by_tag: dict[str, list[StepTrace]] = {}
        for points in file:
            if points.tag == _HPARAMS_TAG:
                config.update(_hparams(points.first))
            elif not points.tag.startswith(("guard/", "_hparams_/")):
                by_tag.setdefault(points.tag, []).append(StepTrace(points.times, points.steps))
            if points.tag in _PRINTED_RATES:
                rates += zip(points.times.tolist(), points.values.tolist())
        while by_tag:
            tag, blocks = by_tag.popitem()
            whole = StepTrace(*map(np.concatenate, zip(*blocks)))
            traces.setdefault((path.parent, tag), []).append(whole)
        notes += _damage(file)
    # One tag in several folders is several series, as Keras writes for training and validation.
    folders = Counter(tag for _, tag in traces)
    counters = {
        f"{tag} in {folder.name}" if folders[tag] > 1 else tag: traces[folder, tag]
        for folder, tag in sorted(traces)
    }
    found = updates.find(counters)
    host = _HOST.search(log.path.name)
    return timelines.build(
        "TensorBoard events",
        found,
        first_points=(min(trace.times[0] for trace in each) for each in traces.values()),
        notes=notes,
        printed_rates=[(at - found.origin, rate) for at, rate in sorted(rates) if 0 <= rate < 1e30],
        host=host[1] if host else "",
        config=config,
    )


def _damage(file: EventFile) -> Iterator[Note]:
    if file.damaged or file.torn:
        state = f"has {file.damaged} damaged records" if file.damaged else "ends in a torn record"
        yield Note("truncated", f"{file.path.name} {state}; the rest was read.")


def _hparams(summary_value: bytes) -> dict[str, Any]:
    """Decode the settings that `add_hparams` stored, a map of `google.protobuf.Value` messages."""
    settings: dict[str, Any] = {}
    # The path is Value.metadata, plugin_data, content, session_start_info, hparams.
    for entry in _fields(summary_value, 9, 1, 2, 3, 1):
        for name, value in zip(_fields(entry, 1), _fields(entry, 2)):
            kinds = {
                b"\x11": np.frombuffer(value[1:].ljust(8, b"\0"), "<f8", 1).item(),
                b"\x1a": b"".join(_fields(value, 3)).decode(errors="replace"),
                b"\x20": value[1:] == b"\x01",
            }
            settings[name.decode(errors="replace")] = kinds.get(value[:1])
    return settings


def _fields(message: bytes, number: int, *deeper: int) -> Iterator[bytes]:
    """Yield the contents of the length-delimited fields on a path of field numbers."""
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        if key & 7 == 2:
            length, start = _varint(message, at)
            at = start + length
            if key >> 3 == number:
                yield from _fields(message[start:at], *deeper) if deeper else [message[start:at]]
        else:
            at = _varint(message, at)[1] if key & 7 == 0 else at + (8 if key & 7 == 1 else 4)


def _varint(message: bytes, at: int) -> tuple[int, int]:
    number = length = 0
    for length, byte in enumerate(message[at : at + 10], 1):
        number |= (byte & 0x7F) << 7 * (length - 1)
        if byte < 0x80:
            break
    return number, at + length


FORMAT = Format(recognises, read, Detail.EXACT, Scope.FOLDER, spreads=True)
