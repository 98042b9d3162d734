"""Reads a JSON document of any size a part at a time, up to where it ends or was cut short.

Python's own decoder reads every value, so NaN and Infinity stay readable, which the streaming
libraries refuse. This module only steps through the objects and arrays around the values.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from ...model.errors import InputError
from . import text

_decode = json.JSONDecoder().raw_decode
_NOT_BLANK = re.compile(r"[^ \t\n\0]")  # A power cut can leave zeros where the end should be.
#: What a cut leaves of a number, a word or an escape is shorter than this.
_LONGEST_TORN_TOKEN = 32
_MAX_NESTING = 200


class JsonPart(NamedTuple):
    """A value under these keys. An array comes as several lists, and an object as an empty one."""

    keys: tuple[str, ...]
    value: Any


class _CutShort(Exception):
    pass


class Document:
    """Yields a document's parts, once. After that, `was_cut` says whether some were missing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.was_cut = False
        self._file: TextIO
        self._buffer = ""
        self._at = 0
        self._lines_before = 0

    def __iter__(self) -> Iterator[JsonPart]:
        with text.opened(self.path) as self._file:
            try:
                if self._next() not in "{[":
                    raise self._invalid("it does not begin as an object or an array does")
                yield from self._parts(())
                self._require_end()
            except _CutShort:
                self.was_cut = True
            except RecursionError:
                problem = f"is nested more than {_MAX_NESTING} levels deep"
                raise InputError(f"{self.path.name} {problem}") from None

    def _parts(self, keys: tuple[str, ...]) -> Iterator[JsonPart]:
        if len(keys) > _MAX_NESTING:
            raise RecursionError
        if self._take("["):
            yield JsonPart(keys, [])
            yield from (JsonPart(keys, items) for items in self._batches())
        elif self._take("{"):
            yield JsonPart(keys, {})
            while not self._take("}"):
                key = self._value()
                if not isinstance(key, str) or not self._take(":"):
                    raise self._invalid("expected a name and a colon")
                yield from self._parts((*keys, key))
                self._take_separator("}")
        else:
            yield JsonPart(keys, self._value())

    def _batches(self) -> Iterator[list[Any]]:
        while not self._take("]"):
            if len(self._buffer) - self._at < text.BLOCK_CHARS // 16:
                self._read_more()
            # All up to a comma decodes as an array only if that comma is the array's own, or if
            # the array ends before it. Otherwise the items up to there are taken one by one.
            close = self._buffer.find("]", self._at)
            stop = close if close >= 0 else max(self._buffer.rfind(","), self._at)
            try:
                items, length = _decode(f"[{self._buffer[self._at : stop]}]")
            except ValueError:
                items = []
            if items:
                self._at += length - 2
                yield items
                self._take_separator("]")
            else:
                yield from self._singly(max(1, self._buffer.count(",", self._at)))

    def _singly(self, most: int) -> Iterator[list[Any]]:
        for _ in range(most):
            yield [self._value()]
            self._take_separator("]")
            if self._next() == "]":
                return

    def _value(self) -> Any:
        self._next()
        while True:
            try:
                value, end = _decode(self._buffer, self._at)
            except ValueError as error:
                problem, end = getattr(error, "msg", str(error)), getattr(error, "pos", self._at)
                if not problem.startswith("Unterminated") and not self._may_be_torn(end):
                    self._at = end
                    raise self._invalid(problem) from None
            else:
                # A number at the very end may have had more digits.
                if not isinstance(value, (int, float)) or not self._may_be_torn(end):
                    self._at = end
                    return value
            if not self._read_more():
                raise _CutShort

    def _may_be_torn(self, at: int) -> bool:
        rest = self._buffer[at : at + _LONGEST_TORN_TOKEN].rstrip("\0")
        return len(rest) < _LONGEST_TORN_TOKEN and not re.search(r"[,\]}]", rest)

    def _next(self) -> str:
        while not (found := _NOT_BLANK.search(self._buffer, self._at)):
            self._at = len(self._buffer)
            if not self._read_more():
                raise _CutShort
        self._at = found.start()
        return found[0]

    def _take(self, mark: str) -> bool:
        found = self._next() == mark
        self._at += found
        return found

    def _take_separator(self, closer: str) -> None:
        if not self._take(",") and self._next() != closer:
            raise self._invalid(f"expected , or {closer}")

    def _require_end(self) -> None:
        try:
            self._next()
        except _CutShort:
            return
        raise self._invalid("there is more after its end")

    def _read_more(self) -> bool:
        """Read at least as much as is held, so that one long value is decoded a few times only."""
        more = self._file.read(max(text.BLOCK_CHARS, len(self._buffer) - self._at)).rstrip("\0")
        if more:
            self._lines_before += self._buffer.count("\n", 0, self._at)
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _invalid(self, problem: str) -> InputError:
        line = self._lines_before + self._buffer.count("\n", 0, self._at) + 1
        return InputError(f"{self.path.name} is not valid JSON: {problem}, in line {line}")


def read_json(path: Path) -> tuple[Any, bool]:
    """Return as much of the content as there is, and whether the file was cut short."""
    document = Document(path)
    top: dict[str, Any] = {"": {}}
    for keys, value in document:
        *parents, key = "", *keys
        parent = top
        for name in parents:
            parent = parent[name]
        if value and isinstance(value, list):
            parent[key] += value
        else:
            parent[key] = value
    return top[""], document.was_cut
