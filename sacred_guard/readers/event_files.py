"""TensorBoard event files, with neither TensorFlow nor protobuf: only tags, steps and times."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..model import Note, Timeline
from ..storage.events import masked_crc
from . import updates
from .limits import MOST_EVENT_BYTES

_PRINTED_RATE = "time/fps"
_SCALAR_BYTES = 256
_unpack_time = struct.Struct("<d").unpack_from


def is_event_file(path: Path) -> bool:
    return "tfevents" in path.name and not path.name.endswith(".profile-empty")


@dataclass
class Points:
    """What one file holds."""

    #: For each tag, the time and the step of each point, in turn.
    by_tag: dict[str, array[float]] = field(default_factory=dict)
    printed_rates: list[tuple[float, float]] = field(default_factory=list)
    damaged: int = 0
    torn: bool = False


def read_points(path: Path) -> Points:
    points = Points()
    # Scalars of one tag differ only in their last four bytes, so each shape is parsed once.
    shapes: dict[bytes, list[array[float]]] = {}
    rates = points.by_tag[_PRINTED_RATE] = array("d")
    for event in _records(path, points):
        try:
            if event[0] != 9:  # Every writer puts the wall time first.
                continue
            step, at = _varint(event, 10) if event[9:10] == b"\x10" else (0, 9)
            series = shapes.get(event[at:-4]) if len(event) < _SCALAR_BYTES else None
            if series is None:
                tags = [t for value in _fields(event[at:], 5, 1) for t in _fields(value, 1)]
                series = [
                    points.by_tag.setdefault(t.decode(errors="replace"), array("d")) for t in tags
                ]
                if len(event) < _SCALAR_BYTES and len(shapes) < 100_000:
                    shapes[event[at:-4]] = series
            moment = _unpack_time(event, 1)[0]
        except (IndexError, struct.error):
            points.damaged += 1
            continue
        for each in series:
            each.append(moment)
            each.append(step - (step >> 63 << 64))
            if each is rates and event[-5] == 0x15:
                points.printed_rates.append((moment, struct.unpack("<f", event[-4:])[0]))
    return points


def _records(path: Path, points: Points) -> Iterator[bytes]:
    lengths: dict[bytes, int] = {}
    with open(path, "rb", buffering=1 << 20) as file:
        while header := file.read(12):
            length = lengths.get(header)
            if length is None:
                length = int.from_bytes(header[:8], "little")
                if masked_crc(header[:8]).to_bytes(4, "little") != header[8:]:
                    if not lengths and len(header) == 12:
                        raise InputError(f"{path.name} is not a TensorBoard event file")
                    points.torn = True
                    return
                if length > MOST_EVENT_BYTES:
                    raise InputError(f"{path.name} has an event past the limit of 1 GiB")
                lengths[header] = length
            event, checksum = file.read(length), file.read(4)
            if len(checksum) < 4:
                points.torn = True
            elif masked_crc(event) == int.from_bytes(checksum, "little"):
                yield event
            else:
                points.damaged += 1


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while data[at] > 0x7F and shift < 63:
        number |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return number | data[at] << shift, at + 1


def _fields(message: bytes, number: int, *deeper: int) -> Iterator[bytes]:
    """The contents of the length-delimited fields on a path of field numbers."""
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


def read_run(paths: Sequence[Path]) -> Timeline:
    """Files of one folder are a run and its restarts. Those of other folders are other tags."""
    stretches: dict[tuple[Path, str], list[updates.Stretch]] = {}
    notes, rates = [], []
    for path in paths:
        points = read_points(path)
        rates += points.printed_rates
        for tag, flat in points.by_tag.items():
            if flat and not tag.startswith("guard/"):
                columns = np.frombuffer(flat)
                stretches.setdefault((path.parent, tag), []).append((columns[0::2], columns[1::2]))
        if points.torn or points.damaged:
            harm = (
                f"has {points.damaged} damaged records"
                if points.damaged
                else "ends in a torn record"
            )
            notes.append(Note("truncated", f"{path.name} {harm}; the rest was read."))
    for each in stretches.values():
        each.sort(key=lambda stretch: stretch[0][0])
    steps = {key: np.concatenate([s for _, s in each]).data for key, each in stretches.items()}
    lead, finer = updates.choose_axes(steps)
    leading = [(t, updates.as_numbers(s.data)) for t, s in stretches[lead]] if lead else []
    found = updates.updates_of(leading)
    origin = leading[0][0][0] if leading else 0
    fine = updates.interpolated(stretches[finer][0], origin) if finer and not found.notes else None
    return Timeline(
        source="TensorBoard events",
        samples=updates.samples_of(found, fine),
        printed_rates=[(at - origin, rate) for at, rate in sorted(rates) if 0 <= rate < 1e30],
        notes=(*notes, *found.notes),
    )
