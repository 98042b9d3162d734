"""Takes the captured output from Sacred a bounded piece at a time, to its very end."""

from __future__ import annotations

import codecs
import io
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from sacred.stdout_capturing import TeeingStreamProxy

from ...runtime.boundary import Boundary
from ...runtime.patches import Patches

_PIECE_CHARS = 1 << 19


class _Buffer:
    """Stands in for the StringIO of `sys` capture, which keeps everything for ever."""

    def __init__(self, when_full: Callable[[], None]) -> None:
        self.when_full = when_full
        self.room = self.full_room = _PIECE_CHARS
        self.texts: deque[str] = deque()
        self.closed = False

    def write(self, text: str) -> None:
        self.texts.append(text)
        self.room -= len(text) + 24  # Short texts weigh more than their characters.
        if self.room < 0:
            with Boundary("spilling output"):
                self.when_full()

    def flush(self) -> None:
        pass

    def close(self) -> None:
        self.closed = True


class Capture:
    def __init__(self, output: Any, patches: Patches, when_full: Callable[[], None]) -> None:
        self.buffer = _Buffer(when_full)
        self._descriptor: int | None = None
        self._offset = 0
        stock = output.buffer
        if isinstance(stock, io.StringIO):
            self.buffer.texts.append(stock.getvalue())
            output.buffer = self.buffer
            for stream in (sys.stdout, sys.stderr):
                while isinstance(stream, TeeingStreamProxy):
                    if stream._self_out is stock:
                        stream._self_out = self.buffer
                    stream = stream.__wrapped__
        else:
            # A descriptor of its own outlives Sacred's, which is closed before the last beat.
            self._descriptor = os.open(stock.name, os.O_RDONLY)
            self._decoder = codecs.getincrementaldecoder(stock.encoding)("replace")
        patches.replace(output, "get", str)  # Closing would otherwise read it all again.

    def take(self, *, last: bool = False) -> Iterator[str]:
        """What has been written so far, in at least one piece."""
        if self._descriptor is None:
            self.buffer.room = _PIECE_CHARS
            texts = self.buffer.texts
            yield "".join([texts.popleft() for _ in range(len(texts))])
            return
        size = os.fstat(self._descriptor).st_size
        while self._offset < size and (data := os.read(self._descriptor, _PIECE_CHARS)):
            self._offset += len(data)
            yield self._decoder.decode(data)
        yield self._decoder.decode(b"", last)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)
        self.buffer.when_full = self._discard

    def _discard(self) -> None:
        """A logging handler can keep writing to the stream of a run that has ended."""
        self.buffer.texts.clear()
        self.buffer.room = _PIECE_CHARS
