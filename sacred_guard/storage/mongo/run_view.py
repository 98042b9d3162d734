"""`captured_out` and `info` in the run's document, derived from their streams."""

from __future__ import annotations

import json
import tempfile
import time
from collections import Counter
from typing import Any, BinaryIO

import bson
from bson.errors import InvalidDocument
from pymongo.collection import Collection

from .. import pieces
from .streams import Document, Streams

CUT_OUTPUT = "[sacred-guard: this is the tail of the output; `sacred-guard export` has it all]\n"
CUT_VALUE = "[sacred-guard: too large to show here; `sacred-guard export` has it all]"
#: The server rewrites a whole document for any change, so a live one is kept small.
_LIVE_BYTES = 2 << 20
_SMALL_INFO_BYTES = 16 << 10
_STALE_INFO_SECONDS = 300


class _OutputTail:
    def __init__(self) -> None:
        self.settled = bytearray()
        self.open_line = b""
        self.cut = False
        self.seq = 0

    def follow(self, streams: Streams, limit: int) -> bool:
        """Read what is new. Returns whether the settled text has only grown."""
        only_grew = True
        for message in streams.read("output", self.seq):
            edit = bson.decode(message.data)
            if message.restart:
                self.settled, self.cut, only_grew = bytearray(), False, False
            self.settled += edit["settled"]
            self.open_line, self.seq = edit["open_line"], message.next_seq
            if len(self.settled) + len(self.open_line) > limit:
                kept = min(limit, _LIVE_BYTES) // 2
                self.settled, self.open_line = _end(self.settled, kept), _end(self.open_line, kept)
                self.cut, only_grew = True, False
        return only_grew

    def text(self) -> str:
        return CUT_OUTPUT * self.cut + (self.settled + self.open_line).decode()


def _end(text: Any, size: int) -> Any:
    return type(text)(text[-size:].decode(errors="ignore").encode())


class OutputView:
    def __init__(self, runs: Collection[Document], streams: Streams, run_id: Any) -> None:
        self._runs, self._streams, self._run_id = runs, streams, run_id
        self._tail = _OutputTail()
        self._in_step = False

    def refresh(self) -> None:
        tail, was_in_step = self._tail, self._in_step
        seq, settled = tail.seq, len(tail.settled)
        self._in_step = False  # Stays so after an error, when the server's text is unknown.
        if tail.follow(self._streams, _LIVE_BYTES) and was_in_step:
            kept = {"$substrBytes": ["$captured_out", 0, len(CUT_OUTPUT) * tail.cut + settled]}
            new = {"$literal": (tail.settled[settled:] + tail.open_line).decode()}
            text: Document = {"$concat": [kept, new]}
        else:
            text = {"$literal": tail.text()}
        if tail.seq != seq or not was_in_step:
            self._runs.update_one({"_id": self._run_id}, [{"$set": {"captured_out": text}}])
        self._in_step = True

    def final(self, limit: int) -> tuple[str, bool]:
        """The text to show, and whether it is whole."""
        tail = _OutputTail()
        tail.follow(self._streams, limit - len(CUT_OUTPUT))
        return tail.text(), not tail.cut


def download_info(streams: Streams, log: BinaryIO, seq: int = 0) -> int:
    """Add the stream from `seq` on to a local piece log, and return where to go on from."""
    for message in streams.read("info", seq):
        if message.restart:
            log.seek(0)
            log.truncate()
            log.write(pieces.HEADER)
        log.write(message.data)
        seq = message.next_seq
    return seq


class InfoView:
    def __init__(self, runs: Collection[Document], streams: Streams, run_id: Any) -> None:
        self._runs, self._streams, self._run_id = runs, streams, run_id
        self._shown_bytes = 0
        self._shown_at = 0.0
        self.new_bytes = 0

    def refresh(self) -> None:
        """A large one is sent again once a quarter of it is new, so traffic follows what is new."""
        worthwhile = self._shown_bytes < max(_SMALL_INFO_BYTES, 4 * self.new_bytes)
        stale = time.monotonic() - self._shown_at > _STALE_INFO_SECONDS
        if self.new_bytes and (worthwhile or stale):
            info, _ = self.final(_LIVE_BYTES)
            self._runs.update_one({"_id": self._run_id}, {"$set": {"info": info}})
            self._shown_at, self.new_bytes = time.monotonic(), 0

    def final(self, limit: int) -> tuple[Document, bool]:
        """As many keys as fit, the smallest first, and whether that is all of them."""
        info: Document = {}
        whole = True
        with tempfile.TemporaryFile() as log:
            download_info(self._streams, log)
            by_name: dict[str, pieces.Index] = {}
            sizes: Counter[str] = Counter()
            for key, spans in pieces.scan(log).items():
                name = str(key[0]) if len(key) > 2 else ""  # No name: the dict is one sequence.
                by_name.setdefault(name, {})[key] = spans
                sizes[name] += sum(spans[1::2])
            for name in sorted(sizes, key=lambda name: (name != "metrics", sizes[name])):
                # No JSON takes more than three times the room of its BSON.
                small = sizes[name] < 3 * limit
                part = json.loads(b"".join(pieces.render(log, by_name[name]))) if small else None
                size = _bson_size(part)
                if part is None or size is None or size > limit:
                    part, size, whole = {name or "guard": CUT_VALUE}, len(CUT_VALUE) * 2, False
                info |= part
                limit -= size
        self._shown_bytes = sum(sizes.values())
        return info, whole


def _bson_size(document: Document | None) -> int | None:
    try:
        return len(bson.encode(document or {}))
    except (InvalidDocument, OverflowError, UnicodeError):
        return None
