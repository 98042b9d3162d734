"""Decodes the lines of a journal into timelines."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec

from ..model import MemorySnapshot, Note, Process, Timeline, Window
from ..model.errors import InputError
from ..model.recorded.blind_spots import BlindSpot, left_by
from ..model.recorded.endings import Death, PeakSnapshot, RunState
from .format import RECORD_NAMES, VERSION
from .later_values import UnknownValueError, converted

_RECORDS = {name: kind for kind, name in RECORD_NAMES.items()}
_MAX_NUMBER = 1e30
#: What decoding raises when stored JSON is not as it was written.
DAMAGE = (msgspec.MsgspecError, ValueError, TypeError, LookupError, AttributeError, RecursionError)


def decode(lines: Iterable[bytes]) -> Timeline:
    """Decode the timeline of the process that wrote a journal."""
    return decode_all(lines)[0]


def decode_all(lines: Iterable[bytes]) -> list[Timeline]:
    """Decode the writer's timeline, and then one for each worker that it kept records of.

    A last line cut short by a kill is normal. Other damage is noted.
    """
    decoder, damaged = _Decoder(), 0
    for line in lines:
        try:
            decoder.add(msgspec.json.decode(line))
        except UnknownValueError:
            continue
        except DAMAGE:
            damaged += line.endswith(b"\n") and not line.isspace()
    own = decoder.records[0]
    if not own[Process]:
        raise InputError("not a sacred-guard journal: its first record is missing")
    if damaged:
        own[Note].append(Note("damaged_input", f"{damaged} journal lines were unreadable."))
    own[Window] = [each for each in own[Window] if min(each.steps, each.updates) > 0]
    workers = sorted(number for number, records in decoder.records.items() if records[Process])
    return [decoder.timeline(number) for number in workers]


def decode_job(files: Iterable[Iterable[bytes]]) -> list[Timeline]:
    """Decode the journals of one job, with the ranks first and in their order."""
    timelines = [timeline for lines in files for timeline in decode_all(lines)]
    return sorted(timelines, key=lambda each: (bool(each.role), each.rank or 0))


class _Decoder:
    def __init__(self) -> None:
        self.records: dict[int, dict[type, list[Any]]] = defaultdict(lambda: defaultdict(list))
        self._version = VERSION
        self._keys: dict[int, Any] = {}
        self._facts = Timeline("journal", (), finished=False)
        self._sources: dict[tuple[str, int], str] = {}
        self._pauses: list[tuple[float, float]] = []
        self._problems: list[str] = []
        self._blind_spots: list[BlindSpot] = []

    def add(self, content: dict[str, Any]) -> None:
        """Take in one record, passing over the records and fields that a later release added."""
        record = content.pop("record")
        if record == "process":
            self._version = _supported(content["version"])
        if record in _RECORDS:
            kind, worker = _RECORDS[record], abs(int(content.pop("of", 0)))
            restore = _restored_from_version_1 if self._version == 1 else self._restored
            values = {name: restore(name, value) for name, value in content.items()}
            if values.get("seconds", 1) > 0:
                self.records[worker][kind].append(converted(values, kind))
        elif record == "key":
            value = content["value"] + content["more"] if "more" in content else content["value"]
            self._keys[content["id"]] = as_tuples(value)
        elif record == "source":
            self._sources[str(content["file"]), int(content["line"])] = str(content["text"])
        elif record == "pause":
            self._pauses.append((_plausible(+content["after"]), _plausible(+content["seconds"])))
        elif record == "problem":
            self._problems.append(str(content["text"]))
            self._blind_spots += left_by(self._problems[-1])
        elif record == "skipped" and content["probe"] == "heap":
            self._blind_spots.append("heap")
        elif record == "facts":
            self._facts = converted(vars(self._facts) | content, Timeline, strict=True)
        elif record == "end":
            self._facts = dataclasses.replace(self._facts, finished=True)
        elif record == "followed":  # What leaks from trial to trial is the last one's finding.
            self.records[0][MemorySnapshot] = [
                each for each in self.records[0][MemorySnapshot] if each.at >= 0
            ]

    def _restored(self, name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [self._restored(name, each) for each in value]
        if not isinstance(value, dict):
            return _plausible(value)
        if all(map(str.isdigit, value)):
            return {self._keys[int(key)]: _plausible(amount) for key, amount in value.items()}
        shared = self._keys[value.pop("key")] if "key" in value else {}
        return shared | {field: self._restored(field, each) for field, each in value.items()}

    def timeline(self, worker: int) -> Timeline:
        records, facts = self.records[worker], self._facts
        return dataclasses.replace(
            facts,
            process=records[Process][-1],
            windows=records[Window],
            snapshots=records[MemorySnapshot],
            notes=records[Note],
            peaks=records[PeakSnapshot],
            state=next(reversed(records[RunState]), None),
            death=next(reversed(records[Death]), None),
            sources=self._sources,
            pauses=self._pauses,
            silence=None if worker else facts.silence,
            problems=() if worker else self._problems,
            blind_spots=() if worker else tuple(self._blind_spots),
        )


def _supported(version: Any) -> int:
    if version not in range(1, VERSION + 1):
        raise InputError(
            f"the journal has format version {version!r}, and this release reads up to "
            f"{VERSION}: upgrade sacred-guard"
        )
    return int(version)


def _restored_from_version_1(name: str, value: Any) -> Any:
    """Restore a value of version 1, where sites were rows that ended in their seconds."""
    if name.endswith("sites"):
        return {tuple(site): _plausible(seconds) for *site, seconds in value}
    if isinstance(value, list):
        return [_restored_from_version_1(name, each) for each in value]
    if isinstance(value, dict):
        return {label: _plausible(each) for label, each in value.items()}
    return _plausible(value)


def as_tuples(value: Any) -> Any:
    """Turn JSON's lists back into the tuples that were a table's keys."""
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


def _plausible(value: Any) -> Any:
    if type(value) in (int, float) and not abs(value) < _MAX_NUMBER:
        raise ValueError("not a measurement")
    return value
