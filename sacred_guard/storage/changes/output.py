"""Filters captured output once, as it arrives, and keeps only its tail."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from ...runtime.boundary import Boundary
from ..files.disk import Content

_CURSOR_MOVES = re.compile("([\r\b])")


class OutputEdit(NamedTuple):
    """How the filtered output has changed."""

    settled: str  # Follows what was settled before.
    open_line: str  # Replaces the previous open line, and may be redrawn again.
    restart: bool = False  # All earlier text is void.

    def changes(self, open_line: str) -> bool:
        """Whether this changes an output that ends in the given open line."""
        return bool(self.settled) or self.restart or self.open_line != open_line

    def content(self) -> Content:
        return Content("characters of output", len(self.settled))


class _TerminalLine:
    """Sacred's backspace filter, remembering its cursor from one beat to the next."""

    def __init__(self) -> None:
        self.text = ""
        self._cursor = 0
        self._ends_with_return = False

    def write(self, new: str) -> None:
        for part in _CURSOR_MOVES.split(new):
            if part == "\r":
                self._cursor = 0
            elif part == "\b":
                self._cursor = max(0, self._cursor - 1)
            elif part:
                end = self._cursor + len(part)
                self.text = self.text[: self._cursor] + part + self.text[end:]
                self._cursor = end
        if new:
            self._ends_with_return = new.endswith("\r")

    def shown(self) -> str:
        return self.text + "\r" * self._ends_with_return  # Sacred keeps a final return.


class FilteredOutput:
    """Applies a run's `captured_out_filter` to new output, and keeps the tail of the result.

    The user's own filter is given whole new lines. While all output is in memory, the result is
    compared with that for the whole text, each time the length doubles. A filter for which they
    differ, such as one that truncates, gets the whole text from then on.
    """

    def __init__(self, tail_chars: float, terminal_filter: Callable[[str], str]) -> None:
        # The latter is Sacred's backspace filter, whose work is done here more cheaply.
        self.tail_chars, self._terminal_filter = tail_chars, terminal_filter
        self._tail: deque[str] = deque()
        self._tail_length = 0
        self._complete = True
        self._terminal = _TerminalLine()
        self._open_line = ""
        self._needs_whole_text = False
        self._next_check = 0

    def tail(self) -> str:
        """Return the end of the text. It is cut before it is joined, so it is copied only once."""
        parts = [*self._tail, self._open_line]
        excess = self._tail_length + len(self._open_line) - self.tail_chars
        for place, part in enumerate(parts):
            if excess <= 0:
                break
            parts[place], excess = part[int(excess) :], excess - len(part)
        return "".join(parts)

    def feed(
        self, new: str, text_filter: Callable[[str], str] | None, *, last: bool = False
    ) -> OutputEdit:
        if text_filter is None:
            edit = OutputEdit(self._open_line + new, "")
        elif text_filter is self._terminal_filter:
            edit = self._like_a_terminal(new)
        else:
            edit = self._through(text_filter, new, last)
        self._remember(edit)
        return edit

    def _like_a_terminal(self, new: str) -> OutputEdit:
        first, newline, rest = new.partition("\n")
        self._terminal.write(first)
        if not newline:
            return OutputEdit("", self._terminal.shown())
        middle, newline, last = rest.rpartition("\n")
        if "\r" in middle or "\b" in middle:
            middle = "\n".join(map(_redrawn, middle.split("\n")))
        settled = f"{self._terminal.text}\n{middle}{newline}"
        self._terminal = _TerminalLine()
        self._terminal.write(last)
        return OutputEdit(settled, self._terminal.shown())

    def _through(self, text_filter: Callable[[str], str], new: str, last: bool) -> OutputEdit:
        if self._needs_whole_text:
            return OutputEdit("", _apply(text_filter, self._open_line + new))
        lines, newline, rest = (self._open_line + new).rpartition("\n")
        edit = OutputEdit(
            _apply(text_filter, lines + newline) if newline else "",
            _apply(text_filter, rest) if rest else "",
        )
        length = self._tail_length + len(edit.settled)
        if self._complete and (last or length >= min(self._next_check, self.tail_chars)):
            self._next_check = 2 * length + 1
            before = "".join(self._tail)
            whole = _apply(text_filter, before + self._open_line + new)
            if whole != before + edit.settled + edit.open_line:
                self._needs_whole_text = True
                return OutputEdit("", whole, restart=True)
        return edit

    def _remember(self, edit: OutputEdit) -> None:
        if edit.restart:
            self._tail.clear()
            self._tail_length = 0
        self._open_line = edit.open_line
        if edit.settled:
            # Many small beats must not make the tail slow to join.
            small = self._tail and len(self._tail[-1]) < 4096
            self._tail.append(self._tail.pop() + edit.settled if small else edit.settled)
            self._tail_length += len(edit.settled)
        while self._tail and self._tail_length - len(self._tail[0]) >= self.tail_chars:
            self._tail_length -= len(self._tail.popleft())
            self._complete = False


def _redrawn(line: str) -> str:
    if "\r" not in line and "\b" not in line:
        return line
    terminal = _TerminalLine()
    terminal.write(line)
    return terminal.text


def _apply(text_filter: Callable[[str], str], text: str) -> str:
    with Boundary("applying captured_out_filter"):
        return "" + text_filter(text)  # Raises here, inside the boundary, unless it is text.
    return text
