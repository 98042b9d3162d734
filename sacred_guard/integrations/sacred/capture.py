"""Takes the captured output from Sacred a bounded piece at a time, to its very end."""

from __future__ import annotations

import codecs
import io
import os
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from ...runtime.boundary import Boundary
from ...runtime.descriptors import Descriptor
from ...runtime.patches import Patches

_PIECE_CHARS = 1 << 19
_TEXT_OVERHEAD = 24  # A short text weighs more than its characters.


class Capture:
    """Takes the writes to the StringIO of `sys` capture, or reads the file of `fd` capture."""

    def __init__(self, output: Any, when_full: Callable[[], None]) -> None:
        self._output, self._when_full = output, when_full
        self.texts: deque[str] = deque()
        self._room = _PIECE_CHARS
        self._descriptor: Descriptor | None = None
        self._offset = 0
        if not isinstance(output.buffer, io.StringIO):
            # A descriptor of its own outlives Sacred's, which is closed before the last beat.
            self._descriptor = Descriptor(output.buffer.name, os.O_RDONLY)
            self._decoder = codecs.getincrementaldecoder(output.buffer.encoding)("replace")

    def begin(self, patches: Patches) -> None:
        patches.replace(self._output, "get", str)  # Closing would otherwise read it all again.
        if self._descriptor is None:
            self.texts.append(self._output.buffer.getvalue())
            self.send_to(self._write)

    def send_to(self, write: Callable[[str], object]) -> None:
        """Divert the writes to the buffer itself, since other libraries wrap the streams."""
        if isinstance(self._output.buffer, io.StringIO):
            vars(self._output.buffer)["write"] = write

    def _write(self, text: str) -> None:
        if type(text) is not str:
            io.StringIO().write(text)  # This raises the TypeError that Sacred's buffer would.
        self.texts.append(text)
        self._room -= len(text) + _TEXT_OVERHEAD
        if self._room < 0:
            self._room = _PIECE_CHARS
            with Boundary("spilling output"):
                self._when_full()

    def take(self, *, last: bool = False) -> Iterator[str]:
        """Yield what has been written since the last call."""
        self._room = _PIECE_CHARS
        yield "".join([self.texts.popleft() for _ in range(len(self.texts))])
        if self._descriptor is not None:
            number = self._descriptor.fileno()
            size = os.fstat(number).st_size
            while self._offset < size and (data := os.pread(number, _PIECE_CHARS, self._offset)):
                self._offset += len(data)
                yield self._decoder.decode(data)
            yield self._decoder.decode(b"", last)

    def close(self) -> None:
        self.send_to(len)  # A logging handler may go on writing to the stream of an ended run.
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            descriptor.close()
