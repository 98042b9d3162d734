"""The side collection: for each run, named streams of messages that can be sent twice safely."""

from __future__ import annotations

import datetime
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...model.errors import InputError
from .documents import Collection, Document
from .failures import failures, is_forbidden

VERSION = 1
_CHUNK_BYTES = 4 << 20
_HOLDS_DATA = {"data": {"$exists": True}}


class StreamMessage(NamedTuple):
    data: bytes
    restart: bool  # The stream begins here. Whatever came before is void.
    next_seq: int


def split(stream: str, seq: int, data: bytes, restart: bool) -> list[Document]:
    """Cut one message into chunks, numbered from `seq`."""
    return [
        {
            "stream": stream,
            "seq": seq + number,
            "restart": restart and number == 0,
            "more": start + _CHUNK_BYTES < len(data),
            "data": data[start : start + _CHUNK_BYTES],
        }
        for number, start in enumerate(range(0, len(data) or 1, _CHUNK_BYTES))
    ]


class Streams:
    """One run's streams. Their ids have its start time, as Sacred reuses a deleted run's id."""

    def __init__(self, runs: Collection, run_id: Any, started: datetime.datetime) -> None:
        self._chunks = _side_collection(runs)
        self._run_id = run_id
        self._may_delete = True
        self._prefix = f"{run_id}|{started.replace(tzinfo=None).isoformat('T', 'milliseconds')}"

    def _id(self, stream: str, seq: int) -> str:
        return f"{self._prefix}|{stream}|{seq:012d}"

    def _from(self, stream: str, seq: int = 0) -> Document:
        return {"_id": {"$gte": self._id(stream, seq), "$lte": self._id(stream, 10**12 - 1)}}

    def store(self, chunks: list[Document]) -> None:
        from pymongo import ReplaceOne

        if not chunks:
            return
        tags = {"run_id": self._run_id, "version": VERSION}
        self._chunks.bulk_write(
            [
                ReplaceOne({"_id": self._id(chunk["stream"], chunk["seq"])}, chunk | tags, True)
                for chunk in chunks
            ]
        )
        for chunk in chunks:
            if chunk["restart"] and chunk["seq"]:
                stream = chunk["stream"]
                before = {"$gte": self._id(stream, 0), "$lt": self._id(stream, chunk["seq"])}
                self._remove({"_id": before})

    def exists(self, stream: str) -> bool:
        return self._beginning(stream) is not None

    def _beginning(self, stream: str) -> int | None:
        query = self._from(stream) | {"restart": True}
        chunk = self._chunks.find_one(query, {"seq": 1}, sort=[("_id", -1)])
        return int(chunk["seq"]) if chunk else None

    def read(self, stream: str, seq: int = 0) -> Iterator[StreamMessage]:
        """Yield the messages from `seq` on, or from the stream's latest beginning."""
        if (first := seq or self._beginning(stream)) is None:
            return
        parts: list[Document] = []
        query = self._from(stream, first) | _HOLDS_DATA
        for chunk in self._chunks.find(query, sort=[("_id", 1)]):
            if chunk["version"] != VERSION:
                raise InputError("the run was stored by a later release: upgrade sacred-guard")
            parts.append(chunk)
            if not chunk["more"]:
                data = b"".join(part["data"] for part in parts)
                yield StreamMessage(data, parts[0]["restart"], chunk["seq"] + 1)
                parts = []

    def drop(self, stream: str) -> None:
        """Remove a stream, its beginning first, so that one half removed does not exist."""
        self._remove(self._from(stream) | {"restart": True})
        self._remove(self._from(stream))

    def _remove(self, query: Document) -> None:
        """Delete the chunks, or empty them if the account may not delete."""
        if self._may_delete:
            try:
                self._chunks.delete_many(query)
                return
            except failures() as error:
                if not is_forbidden(error):
                    raise
                self._may_delete = False
        emptied = {"$set": {"restart": False}, "$unset": {"data": ""}}
        self._chunks.update_many(query | _HOLDS_DATA, emptied)


def last_start(runs: Collection, run_id: Any, stream: str) -> datetime.datetime | None:
    """Return the start time of the latest attempt at a run that has this stream."""
    query = {"_id": {"$gt": f"{run_id}|", "$lt": f"{run_id}}}"}, "stream": stream, "restart": True}
    chunk = _side_collection(runs).find_one(query, {"_id": 1}, sort=[("_id", -1)])
    return datetime.datetime.fromisoformat(chunk["_id"].split("|")[-3]) if chunk else None


def _side_collection(runs: Collection) -> Collection:
    return runs.database[f"{runs.name}.guard"]
