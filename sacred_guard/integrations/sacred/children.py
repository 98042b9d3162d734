"""Brings what a forked child logs back to the parent, whose run it is."""

from __future__ import annotations

import mmap
import os
import time
from collections.abc import Iterator
from typing import Any

from ...runtime.boundary import Boundary, Ignoring, is_guards_own, report_problem
from ...runtime.descriptors import Descriptor
from ...storage import codec

_READ_BYTES = 1 << 20


class ChildInbox:
    """A nameless file that children append to without a lock or a buffer, so none can hang."""

    def __init__(self) -> None:
        self._file: Descriptor | None = None
        with Ignoring(OSError):  # Without a temporary folder, a child's log is lost, as in Sacred.
            self._file = Descriptor.nameless(flags=os.O_APPEND)
        self._ended = mmap.mmap(-1, 1)  # This byte is shared with the children.
        self._offset = 0

    def send_point(self, name: Any, step: Any, value: Any) -> None:
        self._send([str.__str__(name) if isinstance(name, str) else name, step, value, time.time()])

    def send_text(self, text: str) -> None:
        if not self._ended[0]:  # A worker that outlives the run may print what it likes.
            self._send([str(text)])

    def _send(self, message: list[Any]) -> None:
        with Boundary("sending a child's log"):
            try:
                if self._file is None or self._ended[0]:
                    raise OSError("the run has ended" if self._file else "no temporary folder")
                os.write(self._file.fileno(), b"\n" + codec.encode(message, repr) + b"\n")
            except OSError as error:
                if not is_guards_own(error):
                    raise
                report_problem("a child's log", f"what a forked child logs is not saved: {error}")

    def receive(self, *, last: bool = False) -> Iterator[tuple[list[Any], list[str]]]:
        """Yield batches of points, each with name, step, value and time, and of texts."""
        self._ended[0] = last or self._ended[0]
        if self._file is None:
            return
        size, wanted = os.fstat(self._file.fileno()).st_size, _READ_BYTES
        while self._offset < size:
            data = os.pread(self._file.number, wanted, self._offset)
            lines, newline, _ = data.rpartition(b"\n")
            if not newline:
                if len(data) < wanted:
                    return  # A child is in the middle of it.
                wanted *= 2
                continue
            self._offset += len(lines) + 1
            messages = list(map(_decoded, lines.split(b"\n")))
            yield [m for m in messages if len(m) > 1], [m[0] for m in messages if len(m) == 1]

    def close(self) -> None:
        self._ended[0] = True
        if self._file:
            self._file.close()


def _decoded(line: bytes) -> list[Any]:
    try:
        return codec.decode(line, str) if line else []
    except ValueError:  # It was cut short by a full disk, which its sender has reported.
        return []
