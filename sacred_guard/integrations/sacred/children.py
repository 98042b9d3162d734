"""Brings what a forked child logs back to the parent, whose run it is."""

from __future__ import annotations

import mmap
import os
import tempfile
import time
from collections.abc import Iterator
from typing import Any

from ...runtime.boundary import report_problem
from ...storage import codec

_READ_BYTES = 1 << 20


class ChildInbox:
    """A nameless file that children append to without a lock or a buffer, so none can hang."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self._ended = mmap.mmap(-1, 1)  # Shared with the children.
        self._offset = 0

    def send(self, *message: Any) -> None:
        try:
            if self._ended[0]:
                raise OSError("the run has ended")
            self._file.write(b"\n" + codec.encode([*message, time.time()], repr) + b"\n")
        except OSError as error:
            report_problem(
                "a child's log", f"what process {os.getpid()} logs is not saved: {error}"
            )

    def receive(self, *, last: bool = False) -> Iterator[list[Any]]:
        """Batches of messages."""
        self._ended[0] = last or self._ended[0]
        size, wanted = os.fstat(self._file.fileno()).st_size, _READ_BYTES
        while self._offset < size:
            data = os.pread(self._file.fileno(), wanted, self._offset)
            lines, newline, _ = data.rpartition(b"\n")
            if not newline:
                if len(data) < wanted:
                    return  # A child is in the middle of it.
                wanted *= 2
                continue
            self._offset += len(lines) + 1
            yield [message for line in lines.split(b"\n") if (message := _decoded(line))]

    def close(self) -> None:
        self._ended[0] = True
        self._file.close()


def _decoded(line: bytes) -> list[Any]:
    try:
        return codec.decode(line, str) if line else []
    except ValueError:  # Cut short by a full disk, which its sender has reported.
        return []
