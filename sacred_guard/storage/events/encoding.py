"""The format of TensorBoard's event files: the framing of records, and the scalar event."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable

from google_crc32c import value as _crc

ScalarEncoder = Callable[[float, int, float], bytes]

_pack_time = struct.Struct("<Bd").pack
_pack_checksum = struct.Struct("<I").pack
#: The key of an Event's first field, `wall_time`.
_TIME_KEY = 9
_MAX_STEP_FIELD_BYTES = 11


def masked_crc(data: bytes) -> int:
    crc: int = _crc(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def frame(event: bytes) -> bytes:
    """Return the record that holds a serialised event."""
    return _header(len(event)) + event + _pack_checksum(masked_crc(event))


def version_record(wall_time: float) -> bytes:
    """Return the record that begins a file."""
    return frame(_pack_time(_TIME_KEY, wall_time) + _field(3, b"brain.Event:2"))


def scalar_encoder(tag: str) -> ScalarEncoder:
    """Return a function that makes the record of one point from its value, step and wall time.

    The value has to fit in 32 bits, and the step must not be negative. Every point comes this
    way, so all that depends only on the tag is worked out here, and `masked_crc` is written out.
    """
    # An Event's summary field, up to the four bytes of its one `simple_value`.
    summary = _field(5, _field(1, _field(1, tag.encode()) + b"\x15" + bytes(4)))[:-4]
    layouts = _scalar_layouts(len(summary))

    def scalar_record(value: float, step: int, wall_time: float) -> bytes:
        step_field = _step_field(step)
        header, pack = layouts[len(step_field)]
        event = pack(_TIME_KEY, wall_time, step_field, summary, value)
        rotated = _crc(event) * 0x1_0000_0001 >> 15
        return header + event + _pack_checksum((rotated + 0xA282EAD8) & 0xFFFFFFFF)

    return scalar_record


@functools.lru_cache(256)
def _scalar_layouts(summary_bytes: int) -> list[tuple[bytes, Callable[..., bytes]]]:
    """For each length of the step's field, the record's header and what packs its event."""
    events = (struct.Struct(f"<Bd{n}s{summary_bytes}sf") for n in range(_MAX_STEP_FIELD_BYTES + 1))
    return [(_header(event.size), event.pack) for event in events]


@functools.lru_cache(256)
def _header(length: int) -> bytes:
    packed = length.to_bytes(8, "little")
    return packed + _pack_checksum(masked_crc(packed))


@functools.lru_cache(8)  # Many tags are logged at each step.
def _step_field(step: int) -> bytes:
    return b"\x10" + _varint(step) if step else b""


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)
