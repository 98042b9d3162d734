"""Finds what changed in `run.info` without encoding all of it again.

The user may edit any part through any alias. Appends and small values are found at every beat.
Edits among the older items of long lists are found by checksums, as far as a time budget reaches.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ...runtime.settings import Settings
from ..history import History
from . import stock_json
from .fingerprint import fingerprint
from .pieces import Edit, Key

_PIECE_ITEMS = 256
_WIDEST_BRANCH = 1024  # A wider dict is a history in itself, and is cut into pieces as a list is.
_SHORT_LIST = 32
_DEEPEST_BRANCH = 8


@dataclass
class _Saved:
    """What the log holds for one value."""

    form: str  # "value", "list" or "dict"
    length: int = 0
    checksums: list[int] = field(default_factory=list)  # One for each piece.
    next_to_verify: int = 0
    version: object = None  # Of a History, which reports its own edits.


class _DictItems:
    """A dict as a sequence of its items, in order of insertion."""

    def __init__(self, mapping: dict[Any, Any]) -> None:
        self._mapping, self._keys = mapping, list(mapping)

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, span: slice) -> list[Any]:
        return [(key, self._mapping.get(key)) for key in self._keys[span]]


class InfoTracker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._saved: dict[Key, _Saved] = {}
        self._turn = 0
        self.has_history = False

    def changes(self, info: dict[Any, Any], verify_seconds: float) -> Iterator[Edit]:
        """Yield the edits that bring the saved pieces up to date. All must be applied."""
        leaves: dict[Key, Any] = {}
        if info:
            self._find_leaves(info, (), leaves)
        for path in self._saved.keys() - leaves.keys():
            yield from _deleting(path, self._saved.pop(path), 0)
        sequences = []
        for path, value in leaves.items():
            form, items = _shape(value)
            saved = self._saved.get(path)
            if saved is None or saved.form != form:
                yield from _deleting(path, saved, 0) if saved else ()
                saved = self._saved[path] = _Saved(form)
            if form == "value":
                yield from self._rewrite(path, saved, items, 0)
            else:
                yield from self._follow(path, saved, items)
                sequences.append((path, saved, items))
        self.has_history = any(isinstance(items, History) for _, _, items in sequences)
        yield from self._verify(sequences, verify_seconds)

    def _find_leaves(self, value: Any, path: Key, leaves: dict[Key, Any]) -> None:
        branches: list[tuple[Any, Any]] = []
        if len(path) < _DEEPEST_BRANCH:
            if isinstance(value, dict) and len(value) <= _WIDEST_BRANCH:
                if self._settings.cap_info:
                    self._cap_lists(value)
                branches = [(stock_json.key(key), item) for key, item in list(value.items())]
            elif type(value) is list and len(value) <= _SHORT_LIST and any(map(_is_long, value[:])):
                branches = list(enumerate(value[:]))
        if not branches:
            leaves[path] = value
        for part, item in branches:
            self._find_leaves(item, (*path, part), leaves)

    def _cap_lists(self, mapping: dict[Any, Any]) -> None:
        sole = {0: [0]}  # It shows the reference count of a list that only its dict holds.
        for key in list(mapping):
            # A list with an alias stays as it is: what was added through the alias would be lost.
            if (
                type(mapping.get(key)) is list
                and len(mapping[key]) > self._settings.history_items
                and sys.getrefcount(mapping[key]) == sys.getrefcount(sole[0])
            ):
                mapping[key] = History.adopt(mapping[key], self._settings)

    def _follow(self, path: Key, saved: _Saved, items: Any) -> Iterator[Edit]:
        """Save what was added to a sequence, or cut off what was taken from it."""
        length = len(items)
        if length < saved.length:
            whole = length // _PIECE_ITEMS
            yield from _deleting(path, saved, whole)
            del saved.checksums[whole:]
            saved.length = whole * _PIECE_ITEMS
        while saved.length < length:
            number, offset = divmod(saved.length, _PIECE_ITEMS)
            new = items[saved.length : min(length, (number + 1) * _PIECE_ITEMS)]
            if not new:
                return  # It shrank just now.
            if not offset:
                saved.checksums.append(0)
            saved.checksums[number] = fingerprint(new, saved.checksums[number])
            saved.length += len(new)
            data = (b"," if offset else b"") + _encode(saved.form, new)
            yield Edit("append", (*path, saved.form, number), data)

    def _verify(self, sequences: list[tuple[Key, _Saved, Any]], seconds: float) -> Iterator[Edit]:
        """Find edited pieces by their checksums, from where the last beat ran out of time."""
        deadline = time.thread_time() + seconds
        for _ in sequences:
            path, saved, items = sequences[self._turn % len(sequences)]
            version = (id(items), items.edits) if isinstance(items, History) else None
            numbers = range(len(saved.checksums))
            if version is not None and version == saved.version:
                # Only the items that a History has in memory can be changed in place.
                numbers = numbers[-2 * self._settings.history_items // _PIECE_ITEMS - 1 :]
            for number in numbers:
                if number < saved.next_to_verify and seconds != float("inf"):
                    continue
                start = number * _PIECE_ITEMS
                current = items[start : min(start + _PIECE_ITEMS, saved.length)]
                if len(current) == min(_PIECE_ITEMS, saved.length - start):
                    yield from self._rewrite(path, saved, current, number)
                if time.thread_time() > deadline:
                    saved.next_to_verify = number + 1
                    return
            saved.next_to_verify, saved.version = 0, version
            self._turn += 1

    def _rewrite(self, path: Key, saved: _Saved, items: list[Any], number: int) -> Iterator[Edit]:
        checksum = fingerprint(items)
        if saved.checksums[number : number + 1] != [checksum]:
            saved.checksums[number : number + 1] = [checksum]
            yield Edit("put", (*path, saved.form, number), _encode(saved.form, items))


def _deleting(path: Key, saved: _Saved, first: int) -> list[Edit]:
    return [Edit("delete", (*path, saved.form, n)) for n in range(first, len(saved.checksums))]


def _is_long(value: Any) -> bool:
    return isinstance(value, (list, dict, History)) and len(value) > _SHORT_LIST


def _shape(value: Any) -> tuple[str, Any]:
    if isinstance(value, (list, History)) and len(value) > _SHORT_LIST:
        return "list", value
    if isinstance(value, dict) and len(value) > _WIDEST_BRANCH:
        return "dict", _DictItems(value)
    return "value", [value[:] if isinstance(value, History) else value]


def _encode(form: str, items: list[Any]) -> bytes:
    if form != "dict":
        return stock_json.items(items)
    pairs = ([stock_json.items([stock_json.key(k)]), stock_json.items([v])] for k, v in items)
    return b",".join(map(b":".join, pairs))
