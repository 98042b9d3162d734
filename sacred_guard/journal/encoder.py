"""Encodes records as the lines of a journal."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from ..model import Process, Site
from ..model.recorded.places import Frame
from ..runtime.secrets import MASK, is_secret, redact
from .format import RECORD_NAMES, VERSION, Record

#: Gives the text of a line of the user's code, and perhaps of its neighbours, by line number.
SourceFinder = Callable[[str, int], Mapping[int, str]]

_MAX_KEYS = 10_000
#: Older readers refuse a site with more fields than this, so the others are stored beside them.
_SITE_FIELDS = 10


def line_of(record: str, **content: Any) -> bytes:
    """Encode one of the small records, such as `facts`, `pause` or `problem`."""
    return _line({"record": record, **{name: _plain(value) for name, value in content.items()}})


def encode(record: Record) -> bytes:
    """Encode a record that needs no earlier line."""
    return Encoder().encode(record)


class Encoder:
    """Encodes the records of one journal, each after the keys and source lines that it needs."""

    def __init__(self, find_source: SourceFinder = lambda file, line: {}) -> None:
        self._find_source = find_source
        self._keys: dict[Any, int] = {}
        self._next_key = 0
        #: The lines of code that have been recorded, as in `Timeline.sources`.
        self.sources: dict[tuple[str, int], str] = {}
        self._lines: list[bytes] = []

    def encode(self, record: Record, worker: int = 0) -> bytes:
        """Encode a record of this process, or of its worker with this number."""
        if len(self._keys) > _MAX_KEYS:
            self.forget_keys()
        content: dict[str, Any] = {"record": RECORD_NAMES[type(record)]}
        if worker:
            content["of"] = worker
        if isinstance(record, Process):  # It comes first, so it cannot use a key.
            content |= {"version": VERSION} | _plain(record)
        else:
            content |= {name: self._shortened(value) for name, value in _given(record).items()}
        lines, self._lines = self._lines, []
        return b"".join([*lines, _line(content)])

    def forget_keys(self) -> None:
        """Define each key again when it is next used, for a reader that missed earlier lines."""
        self._keys, self.sources = {}, {}

    def _shortened(self, value: Any) -> Any:
        if type(value) is float:  # Most fields are, so they are spared the tests below.
            return _rounded(value)
        if isinstance(value, dict):
            return {self._key(label): _plain(amount) for label, amount in value.items()}
        if type(value) is tuple:
            return list(map(self._shortened, value))
        if dataclasses.is_dataclass(value):
            given = _given(value)
            numbers = {name: _plain(each) for name, each in given.items() if _is_number(each)}
            rest = tuple(entry for entry in given.items() if entry[0] not in numbers)
            return {"key": self._key(rest, dict(rest)), **numbers}
        if isinstance(value, Frame):
            self._add_source_lines(value)
        return _plain(value)

    def _key(self, identity: Any, value: Any = None) -> int:
        if identity not in self._keys:
            self._keys[identity] = self._next_key = self._next_key + 1
            content = {"value": value or identity}
            if isinstance(identity, Site):
                content = {"value": identity[:_SITE_FIELDS], "more": identity[_SITE_FIELDS:]}
            self._lines.append(line_of("key", id=self._next_key, **content))
            self._add_source_lines(identity)
        return self._keys[identity]

    def _add_source_lines(self, value: Any) -> None:
        """Record the text of each line of code that the value names."""
        if isinstance(value, (Site, Frame)):
            for line, text in self._find_source(value.file, value.line).items():
                if (value.file, line) not in self.sources:
                    masked = self.sources[value.file, line] = _storable(text, is_code=True)
                    place = {"file": _storable(value.file), "line": line}
                    self._lines.append(_line({"record": "source", **place, "text": masked}))
        if isinstance(value, tuple):
            for part in value:
                self._add_source_lines(part)


def _line(content: dict[str, Any]) -> bytes:
    return msgspec.json.encode(content) + b"\n"


def _given(record: Any) -> dict[str, Any]:
    """Return the fields that differ from their defaults."""
    absent = _absent_values(record.__class__).items()
    return {name: value for name, empty in absent if (value := getattr(record, name)) not in empty}


@functools.cache
def _absent_values(kind: Any) -> dict[str, tuple[Any, ...]]:
    return {field.name: (field.default, {}) for field in dataclasses.fields(kind)}


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _plain(value: Any) -> Any:
    """Return a value as plain data, with short numbers and no secrets."""
    if isinstance(value, float):
        return _rounded(value)
    if isinstance(value, str):
        return _storable(value)
    if isinstance(value, (tuple, list)):
        return list(map(_plain, value))
    if dataclasses.is_dataclass(value):
        value = _given(value)
    if isinstance(value, dict):
        return {
            _plain(name): MASK if is_secret(name, each) else _plain(each)
            for name, each in value.items()
        }
    return value


def _rounded(value: float) -> float:
    return round(value, 4) if abs(value) >= 1 else float(f"{value:.5g}")


@functools.lru_cache(maxsize=64)  # Every window names its axis.
def _storable(text: str, *, is_code: bool = False) -> str:
    """Mask a text's secrets, and replace the characters that UTF-8 cannot encode."""
    return redact(text.encode(errors="replace").decode(), is_code=is_code)
