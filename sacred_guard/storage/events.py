"""TensorBoard's event files: framing, the scalar event, and a writer that batches."""

from __future__ import annotations

import errno
import itertools
import math
import os
import socket
import struct
import threading
import time
import weakref
from collections import deque
from pathlib import Path
from typing import Any

import google_crc32c

from ..runtime import lifetime, threads
from ..runtime.boundary import Boundary, report_problem
from ..runtime.settings import Settings
from .disk import PATIENCE_SECONDS, Content, DiskQueue
from .files import Append

#: The longest that an event waits in memory, whatever `flush_secs` allows.
_BATCH_SECONDS = 0.25
_BATCH_BYTES = 128 << 10
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EIO)
_VERSION_FIELD = b"\x1a\x0dbrain.Event:2"

_pack_float = struct.Struct("<f").pack
_pack_time = struct.Struct("<Bd").pack
_headers: dict[int, bytes] = {}


def masked_crc(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def frame(event: bytes) -> bytes:
    header = _headers.get(len(event))
    if header is None:
        length = len(event).to_bytes(8, "little")
        header = length + masked_crc(length).to_bytes(4, "little")
        if len(event) < 1024:
            _headers[len(event)] = header
    return header + event + masked_crc(event).to_bytes(4, "little")


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def scalar_prefix(tag: str) -> bytes:
    """An Event's summary field, up to the four bytes of its one `simple_value`."""
    name = tag.encode()
    value = b"\x0a" + _varint(len(name)) + name + b"\x15"
    summary = b"\x0a" + _varint(len(value) + 4) + value
    return b"\x2a" + _varint(len(summary) + 4) + summary


def scalar_event(prefix: bytes, value: float, step: int, wall_time: float) -> bytes:
    try:
        packed = _pack_float(value)
    except OverflowError:  # Protobuf saturates.
        packed = _pack_float(math.copysign(math.inf, value))
    step_field = b"\x10" + _varint(step) if step else b""
    return _pack_time(9, wall_time) + step_field + prefix + packed


class EventHub:
    """Two threads for all the event files of a process, and no descriptor left open."""

    _shared: EventHub | None = None

    def __init__(self, settings: Settings) -> None:
        self.disk = DiskQueue("the TensorBoard event files", settings)
        self.pid = os.getpid()
        self.lock = threading.RLock()  # Keeps each file's batches in order.
        self.waiting: set[EventWriter] = set()
        self._woken = threading.Event()
        threads.start("events", self._keep_time)
        lifetime.at_exit(self._finish)

    @classmethod
    def shared(cls, settings: Settings) -> EventHub:
        if cls._shared is None or cls._shared.pid != os.getpid():
            cls._shared = cls(settings)
        return cls._shared

    @classmethod
    def flush_all(cls) -> None:
        hub = cls._shared
        if hub and hub.pid == os.getpid():
            hub._hand_over()
            hub.disk.drain()

    def _finish(self) -> None:
        if self.pid == os.getpid():
            self.flush_all()
            self.disk.finish()
            EventHub._shared = None
            for writer in list(_writers):
                writer.write_through()

    def expect(self, writer: EventWriter) -> None:
        self.waiting.add(writer)
        if not self._woken.is_set():
            self._woken.set()

    def _keep_time(self) -> None:
        while self._woken.wait():
            time.sleep(min([_BATCH_SECONDS, *(w.flush_secs for w in list(self.waiting))]))
            self._woken.clear()
            with Boundary("writing events"):
                self._hand_over()

    def _hand_over(self) -> None:
        for writer in list(self.waiting):
            writer.hand_over()


class EventWriter:
    """Stands in for the `EventFileWriter` of torch and of tensorboardX."""

    _serial = itertools.count()

    def __init__(self, file_name: str, flush_secs: float, settings: Settings) -> None:
        self._file_name, self._path = file_name, Path(file_name).absolute()
        self._logdir, self.flush_secs = os.path.dirname(file_name), max(flush_secs, 0.001)
        self._hub: EventHub | None = EventHub.shared(settings)
        self._events: deque[bytes] = deque()
        self._size = 0
        self.closed = False
        _writers.add(self)

    @classmethod
    def create(cls, logdir: str, flush_secs: float, suffix: str, settings: Settings) -> EventWriter:
        """Begin a new file in the folder."""
        name = f"{int(time.time()):010d}.{socket.gethostname()}.{os.getpid()}"
        name = f"events.out.tfevents.{name}.{next(cls._serial):04d}{suffix}"
        writer = cls(os.path.join(logdir, name), flush_secs, settings)
        writer._logdir = logdir
        first = Append(writer._path, frame(_pack_time(9, time.time()) + _VERSION_FIELD))

        def begin() -> None:
            writer._path.parent.mkdir(parents=True, exist_ok=True)
            first()

        try:
            begin()
        except OSError as error:
            if error.errno not in _DISK_FAULTS:
                raise  # A wrong path is the user's to hear of, as with the stock writer.
            EventHub.shared(settings).disk.write(begin)
        return writer

    def get_logdir(self) -> str:
        return self._logdir

    def add_event(self, event: Any) -> None:
        if type(event).__name__ != "Event":
            raise TypeError(f"Expected an event_pb2.Event proto, but got {type(event)}")
        self.add_encoded(event.SerializeToString())

    def add_encoded(self, event: bytes) -> None:
        self._events.append(frame(event))
        self._size += len(event)
        if self._hub is None or self._size > _BATCH_BYTES:
            self.hand_over()
        elif self not in self._hub.waiting:
            self._hub.expect(self)

    def hand_over(self) -> None:
        if self._hub is None:
            try:
                Append(self._path, b"".join(self._take()))()
            except OSError as error:
                report_problem(self._file_name, f"events for {self._path} are lost: {error}")
            return
        with self._hub.lock:
            self._hub.waiting.discard(self)
            if events := self._take():
                data, content = b"".join(events), Content(f"events in {self._logdir}", len(events))
                self._hub.disk.write(Append(self._path, data), len(data), [content])

    def _take(self) -> list[bytes]:
        self._size = 0
        return [self._events.popleft() for _ in range(len(self._events))]

    def write_through(self) -> None:
        """Do without threads: after a fork, or as the interpreter ends."""
        self._hub = None
        self._events.clear()

    def flush(self) -> None:
        self.hand_over()
        if self._hub and not self._hub.disk.failing:
            self._hub.disk.wait(10 * PATIENCE_SECONDS)

    def close(self) -> None:
        self.flush()
        self.closed = True

    def reopen(self) -> None:
        self.closed = False


_writers: weakref.WeakSet[EventWriter] = weakref.WeakSet()


def _after_fork() -> None:
    """The parent writes what was pending. Appends from both land whole in the same file."""
    for writer in list(_writers):
        writer.write_through()


lifetime.after_fork(_after_fork)
