"""The format of TensorBoard's event files: the framing of records, and the scalar event."""

from __future__ import annotations

import functools
import struct

from google_crc32c import value as _crc

_pack_time = struct.Struct("<Bd").pack
_pack_value = struct.Struct("<f").pack
_pack_checksum = struct.Struct("<I").pack
#: The key of an Event's first field, `wall_time`.
_TIME_KEY = 9


def masked_crc(data: bytes) -> int:
    crc: int = _crc(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def frame(event: bytes) -> bytes:
    """Return the record that holds a serialised event."""
    return _header(len(event)) + event + _pack_checksum(masked_crc(event))


def version_record(wall_time: float) -> bytes:
    """Return the record that begins a file."""
    return frame(_pack_time(_TIME_KEY, wall_time) + _field(3, b"brain.Event:2"))


def scalar_record(prefix: bytes, value: float, step: int, wall_time: float) -> bytes:
    """Encode one point. Its value has to fit in 32 bits, and its step must not be negative.

    Every point comes this way, so `frame` and `masked_crc` are written out.
    """
    event = _pack_time(_TIME_KEY, wall_time) + _step_field(step) + prefix + _pack_value(value)
    crc = _crc(event)
    checksum = _pack_checksum(((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
    return _header(len(event)) + event + checksum


def scalar_prefix(tag: str) -> bytes:
    """Encode an Event's summary field, up to the four bytes of its one `simple_value`."""
    value = _field(1, tag.encode()) + b"\x15" + bytes(4)
    return _field(5, _field(1, value))[:-4]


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
