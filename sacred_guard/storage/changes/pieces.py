"""A JSON document kept as encoded pieces in an append-only log.

Saving a change costs what the change weighs. Joining the pieces into the document is a file copy,
which parses nothing and does not hold the GIL. docs/formats.md has the layout.
"""

from __future__ import annotations

import json
import os
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO, Literal, NamedTuple, Union

from ...model.errors import InputError

HEADER = b'{"format":"sacred-guard pieces","version":1}\n'
_BLOCK_BYTES = 1 << 20
_RECENT_BYTES = 2 << 20
_dumps = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

#: Dict keys and list indices, then "value", "list" or "dict", then the number of the piece.
Key = tuple[Union[str, int], ...]
#: For each key, the offset and the length of each of its spans, in turn.
Index = dict[Key, "array[int]"]


class Edit(NamedTuple):
    action: Literal["put", "append", "delete"]
    key: Key
    data: bytes = b""


def encode(edits: Sequence[Edit]) -> bytes:
    """Encode the edits as one record, which a reader applies whole or not at all."""
    head = head_of((edit.action, edit.key, len(edit.data)) for edit in edits)
    return b"".join([head, *(edit.data for edit in edits)])


def head_of(entries: Iterable[tuple[str, Key, int]]) -> bytes:
    return _dumps(list(entries)).encode() + b"\n"


def add_to_index(index: Index, entries: Iterable[Any], offset: int) -> None:
    for action, key, length in entries:
        key = tuple(key)
        if action == "delete":
            index.pop(key, None)
        elif action == "put" or key not in index:
            index[key] = array("q", (offset, length))
        else:
            index[key].extend((offset, length))
        offset += length


def data_bytes(edits: Sequence[Edit]) -> int:
    return sum(len(edit.data) for edit in edits)


def continuing(edits: Sequence[Edit], begun: set[Key]) -> Iterator[Edit]:
    """Put a comma before each append to a list that has `begun`, and add to that set."""
    for edit in edits:
        yield edit._replace(data=b"," + edit.data) if edit.key in begun else edit
        begun.add(edit.key)


def size_of(spans: Sequence[int]) -> int:
    return sum(spans[1::2])


def scan(file: BinaryIO) -> Index:
    """Index the whole records of a log."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    header = file.readline(len(HEADER))
    if not HEADER.startswith(header):
        raise InputError("the guard's log is damaged, or from a later release of sacred-guard")
    index: Index = {}
    while (line := file.readline()).endswith(b"\n"):
        try:
            entries = json.loads(line)
            end = file.tell() + sum(max(0, length) for _, _, length in entries)
        except (ValueError, TypeError):
            break  # A power cut can leave zeros where the last record should be.
        if end > size:
            break
        add_to_index(index, entries, file.tell())
        file.seek(end)
    return index


class SpanReader:
    """Reads spans of a log, and its scattered end in one go, since each read gives up the GIL."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._recent_start = file.seek(max(0, file.seek(0, os.SEEK_END) - _RECENT_BYTES))
        self._recent = file.read(_RECENT_BYTES)

    def read(self, spans: Sequence[int]) -> Iterator[bytes]:
        for offset, length in zip(spans[::2], spans[1::2]):
            start = offset - self._recent_start
            if start >= 0 and start + length <= len(self._recent):
                yield self._recent[start : start + length]
                continue
            self._file.seek(offset)
            for done in range(0, length, _BLOCK_BYTES):
                yield self._file.read(min(_BLOCK_BYTES, length - done))


def render(file: BinaryIO, index: Index) -> Iterator[bytes]:
    """Yield the document as JSON, a block at a time."""
    tree: dict[Any, Any] = {}
    for key, spans in index.items():
        node = tree
        for part in key[:-2]:
            node = node.setdefault(part, {})
        node.setdefault(None, []).append((key[-1], key[-2], spans))
    yield from _render(tree, SpanReader(file), b"\n")


def _render(node: dict[Any, Any], reader: SpanReader, newline: bytes) -> Iterator[bytes]:
    if None in node:
        pieces = sorted(node[None])
        brackets = {"value": b"", "list": b"[]", "dict": b"{}"}[pieces[0][1]]
        yield brackets[:1]
        for position, (_, _, spans) in enumerate(pieces):
            yield b"," if position else b""
            yield from reader.read(spans)
        yield brackets[1:]
        return
    is_list = any(isinstance(part, int) for part in node)
    yield b"[" if is_list else b"{"
    for position, part in enumerate(sorted(node)):
        label = b"" if is_list else json.dumps(part).encode() + b": "
        yield (b"," if position else b"") + newline + b"  " + label
        yield from _render(node[part], reader, newline + b"  ")
    yield newline + (b"]" if is_list else b"}")
