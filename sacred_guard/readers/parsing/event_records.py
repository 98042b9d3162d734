"""Reads the points in a TensorBoard event file, with neither TensorFlow nor protobuf.

A record is a length, its checksum, an `Event` message and that message's checksum. A block of
records is checked and decoded at once, with one numpy operation for each field.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import google_crc32c
import numpy as np

from ...model.errors import InputError
from ...storage.events.encoding import masked_crc
from . import Array

_BLOCK_BYTES = 1 << 20
_MAX_EVENT_BYTES = 1 << 30
_HEADER, _FOOTER = 12, 4
#: Room to read a whole field where a record claims one that it does not have.
_PADDING = 64
_MASK_OFFSET = 0xA282EAD8
#: The first byte of each field that is read, which holds its number and its wire type.
_WALL_TIME, _STEP, _SUMMARY, _VALUE, _TAG, _SIMPLE_VALUE = 0x09, 0x10, 0x2A, 0x0A, 0x0A, 0x15
_length_at = struct.Struct("<Q").unpack_from


class Points(NamedTuple):
    """The points of one tag in one block."""

    tag: str
    times: Array
    steps: Array
    values: Array  # NaN for all but simple scalars.
    first: bytes  # The first point's `Summary.Value` message.


@dataclass
class EventFile:
    """Yields a file's points, once. After that, its other fields tell what was damaged."""

    path: Path
    damaged: int = 0
    torn: bool = False
    _began: bool = field(default=False, init=False)

    def __iter__(self) -> Iterator[Points]:
        with open(self.path, "rb") as file:
            block, wanted = b"", _BLOCK_BYTES
            while not self.torn and (more := file.read(wanted)):
                block += more
                starts, end = _record_starts(block)
                if len(starts):
                    yield from _points(block, self._sound(block, starts, end))
                block, wanted = block[end:], _BLOCK_BYTES
                if len(block) >= _HEADER and not self.torn and self._accepts(block[:_HEADER]):
                    wanted += _length_at(block)[0]
            self.torn = self.torn or bool(block)

    def _sound(self, block: bytes, starts: Array, end: int) -> Array:
        """Keep the records whose checksums hold, up to the first with an untrustworthy length."""
        ends = np.append(starts[1:], end)
        if _all_checksums_hold(block[:end], starts, ends):
            self._began = True
            return starts
        sound = []
        for start, stop in zip(starts.tolist(), ends.tolist()):
            if not self._accepts(block[start : start + _HEADER]):
                break
            if _holds(block[start + _HEADER : stop]):
                sound.append(start)
            else:
                self.damaged += 1
        return np.array(sound, dtype=np.int64)

    def _accepts(self, header: bytes) -> bool:
        if not _holds(header):
            if not self._began:
                raise InputError(f"{self.path.name} is not a TensorBoard event file")
            self.torn = True
            return False
        if _length_at(header)[0] > _MAX_EVENT_BYTES:
            raise InputError(f"{self.path.name} has an event past the limit of 1 GiB")
        self._began = True
        return True


def _holds(checked: bytes) -> bool:
    return masked_crc(checked[:-_FOOTER]) == int.from_bytes(checked[-_FOOTER:], "little")


def _record_starts(block: bytes) -> tuple[Array, int]:
    """Find where each whole record starts, and where the last one ends.

    Each small length before a wall time is guessed to be a start. The guesses stand for as long as
    each record ends where the next one starts. From there on the lengths are followed one by one.
    """
    if len(block) <= _HEADER:
        return np.empty(0, np.int64), 0
    data, framing = np.frombuffer(block, np.uint8), _HEADER + _FOOTER
    lengths = _at_every_byte(data, "<u8")
    guesses = np.flatnonzero(data[_HEADER:] == _WALL_TIME)
    guesses = np.append(0, guesses[(guesses > 0) & (lengths[guesses] < len(block))])
    in_step = guesses[:-1] + lengths[guesses[:-1]].astype(np.int64) + framing == guesses[1:]
    sure = int(np.argmin(np.append(in_step, False)))
    rest, at = [], int(guesses[sure])
    while at + _HEADER <= len(block):
        end = at + _length_at(block, at)[0] + framing
        if end > len(block):
            break
        rest.append(at)
        at = end
    return np.append(guesses[:sure], np.array(rest, np.int64)), at


def _at_every_byte(data: Array, kind: str) -> Array:
    """Return a view whose item `i` is the number that begins at byte `i`."""
    return np.ndarray((len(data) - np.dtype(kind).itemsize + 1,), kind, data.data, strides=(1,))


def _all_checksums_hold(records: bytes, starts: Array, ends: Array) -> bool:
    """Check all the records of a block with one checksum.

    A message that is followed by its CRC is a multiple of the CRC's polynomial, once the inversions
    at its start and end are undone. So is any row of such multiples, which therefore has the same
    CRC as a row of zeros.
    """
    data = np.frombuffer(records, np.uint8).copy()
    words = _at_every_byte(data, "<u4")
    checksums = np.concatenate([starts + 8, ends - _FOOTER])
    rotated = words[checksums] - np.uint32(_MASK_OFFSET)
    words[checksums] = ~(rotated >> 17 | rotated << 15)
    messages = np.concatenate([starts, starts + _HEADER])
    words[messages] = ~words[messages]
    return bool(google_crc32c.value(data.tobytes()) == google_crc32c.value(bytes(len(data))))


def _points(block: bytes, starts: Array) -> Iterator[Points]:
    """Decode the records' points. Every writer puts fields in the order of their numbers."""
    data = np.frombuffer(block + bytes(_PADDING), np.uint8)
    starts = starts[data[starts + _HEADER] == _WALL_TIME]
    ends = starts + _HEADER + _at_every_byte(data, "<i8")[starts]
    times = _at_every_byte(data, "<f8")[starts + _HEADER + 1]
    at = starts + _HEADER + 9
    has_step = data[at] == _STEP  # A step of zero is left out.
    steps, after_step = _varints(data, at + 1)
    steps, at = steps * has_step, np.where(has_step, after_step, at)
    records = np.flatnonzero((data[at] == _SUMMARY) & (at < ends) & np.isfinite(times))
    at = _varints(data, at[records] + 1)[1]
    found = []
    while (has_value := (at < ends[records]) & (data[at] == _VALUE)).any():
        records, at = records[has_value], at[has_value]
        length, start = _varints(data, at + 1)
        at = (start + length).clip(start, np.maximum(start, ends[records]))
        found.append(np.stack([records, start, at]))
    if not found:
        return
    values = np.concatenate(found, axis=1)
    values = values[:, np.argsort(values[1], kind="stable")] if len(found) > 1 else values
    records, value_starts, value_ends = values
    length, tag_starts = _varints(data, value_starts + 1)
    length *= data[value_starts] == _TAG
    tag_ends = (tag_starts + length).clip(tag_starts, np.maximum(tag_starts, value_ends))
    numbers = _at_every_byte(data, "<f4")[tag_ends + 1]
    numbers[data[tag_ends] != _SIMPLE_VALUE] = np.nan
    for alike in _alike(data, tag_starts, tag_ends):
        first, rows = alike[0], records[alike]
        tag = block[tag_starts[first] : tag_ends[first]].decode(errors="replace")
        message = block[value_starts[first] : value_ends[first]]
        yield Points(tag, times[rows], steps[rows].astype(float), numbers[alike], message)


def _varints(data: Array, at: Array) -> tuple[Array, Array]:
    """Decode the numbers that begin at these places, and return the places after them too."""
    byte = data[at]
    numbers, going, at = (byte & 0x7F).astype(np.int64), byte > 0x7F, at + 1
    for shift in range(7, 64, 7):
        if not going.any():
            break
        byte = data[at] * going
        numbers |= (byte & 0x7F).astype(np.int64) << shift
        going, at = byte > 0x7F, at + going
    return numbers, at


def _alike(data: Array, starts: Array, ends: Array) -> list[Array]:
    """Group the indices of the spans that hold the same bytes, by a 64-bit hash."""
    words, lengths = _at_every_byte(data, "<u8"), ends - starts
    masks = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
    hashes = lengths.astype(np.uint64)
    for offset in range(0, min(int(lengths.max()), 1024), 8):
        hashes ^= words[np.minimum(starts + offset, ends)] & masks[(lengths - offset).clip(0, 8)]
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    order = np.argsort(hashes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(hashes[order])) + 1)
