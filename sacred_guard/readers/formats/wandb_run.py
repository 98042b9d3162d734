"""The run-*.wandb file of a wandb run folder, which is written online and offline alike.

wandb's own messages decode the records. It has no public reader for the file around them, which
is a LevelDB log: blocks of 32 KiB, in which each piece of a record has a checksum.
"""

from __future__ import annotations

import json
import re
import struct
import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...model import Note, Timeline
from ...model.errors import InputError
from ...model.recorded.endings import RunState, kind_of_code
from ..parsing import column_names, configs
from ..parsing.text import File
from ..timing import timelines, tracker_memory, updates
from ..timing.tracker_memory import Gauge
from . import Detail, Format, RunLog, Scope

_FILE_HEADER = b":W&B\xe1\xbe\x00"
_BLOCK_BYTES = 1 << 15
_PIECE_HEADER = struct.Struct("<IHB")
_WHOLE, _FIRST, _MIDDLE, _LAST = 1, 2, 3, 4
#: The exit code that wandb stores for a `KeyboardInterrupt`.
_CTRL_C = 255
_MEBIBYTE = 1 << 20
#: wandb repeats a card's figures under gpu.process while the run uses it. They are the card's.
_CARD_IN_USE = re.compile(r"gpu\.process\.(\d+)\.memoryAllocated")
_DAMAGED = "is damaged or cut short; the rest was read."


def recognises(file: File) -> bool:
    return file.name.endswith(".wandb")


def identity(path: Path) -> tuple[Path, str]:
    """Return what a run's starts share: the folder above their own, and the id in the name."""
    return path.resolve().parent.parent, path.name


@dataclass
class _Run:
    counters: dict[str, list[updates.StepTrace]] = field(default_factory=lambda: defaultdict(list))
    first_points: dict[str, float] = field(default_factory=dict)
    gauges: dict[str, list[tuple[float, float]]] = field(default_factory=lambda: defaultdict(list))
    config: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    host: str = ""
    state: RunState | None = None

    def read(self, records: Iterable[Any]) -> None:
        points: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self.state = None
        for record in records:
            kind = record.WhichOneof("record_type")
            if kind == "history":
                self._add_row(_by_key(record.history.item), points)
            elif kind == "stats":
                at = record.stats.timestamp.ToMicroseconds() / 1e6
                self._add_stats(at, _by_key(record.stats.item))
            elif kind == "run":
                self.name = record.run.display_name or record.run.run_id
                self.host = record.run.host or self.host
                self._add_settings(record.run.config.update)
            elif kind == "config":
                self._add_settings(record.config.update)
            elif kind == "exit":
                code = record.exit.exit_code
                kind_of_end = "interrupted" if code == _CTRL_C else kind_of_code(code)
                self.state = RunState(kind_of_end, code=code)
        for name, flat in points.items():
            times, steps = np.array(flat).reshape(-1, 2).T
            if name == "_step" or updates.rises(steps):
                self.counters[name].append(updates.StepTrace(times, steps))

    def _add_row(self, row: dict[str, str], points: dict[str, array[float]]) -> None:
        if (at := _number(row.get("_timestamp"))) is None:
            return
        for name, value in row.items():
            self.first_points.setdefault(name, at)
            if column_names.names_a_step(name) and (step := _number(value)) is not None:
                points[name].extend((at, step))

    def _add_stats(self, at: float, stats: dict[str, str]) -> None:
        for name, written in stats.items():
            if "memory" in name and (number := _number(written)) is not None:
                self.gauges[name].append((at, number))

    def _gauge(self, name: str, unit: float = 1) -> Gauge:
        return tracker_memory.gauge(np.array(self.gauges.get(name, ())).reshape(-1, 2), unit)

    def memory(self) -> tracker_memory.Readings:
        cards = {}
        for found in filter(None, map(_CARD_IN_USE.fullmatch, self.gauges)):
            name = f"gpu.{found[1]}.memoryAllocated"  # Also logged before the run uses the card.
            if card := tracker_memory.supply(self._gauge(f"{name}Bytes"), self._gauge(name)):
                cards[found[1]] = card
        gauges, notes = tracker_memory.of_cards(cards)
        resident, free = (
            self._gauge(f"proc.memory.{name}MB", _MEBIBYTE) for name in ("rss", "available")
        )
        if not len(resident.times):
            return gauges, notes
        own, doubts = tracker_memory.of_process(resident, free if len(free.times) else None)
        return gauges | own, notes + doubts

    def _add_settings(self, items: Iterable[Any]) -> None:
        for name, value in _by_key(items).items():
            if not name.startswith("_wandb"):
                self.config[name] = json.loads(value or "null")


def _by_key(items: Iterable[Any]) -> dict[str, str]:
    return {
        item.key or ".".join(getattr(item, "nested_key", ())): item.value_json for item in items
    }


def _number(value_json: str | None) -> float | None:
    try:
        number = float(value_json or "")
    except ValueError:
        return None
    return number if abs(number) < 1e30 else None


def read(log: RunLog) -> Timeline:
    try:
        from wandb.proto.wandb_internal_pb2 import Record
    except ImportError:
        raise InputError("reading a wandb run needs wandb: pip install wandb") from None
    run = _Run()
    damaged: set[str] = set()
    for path in sorted(log.paths, key=lambda path: path.parent.name.removeprefix("offline-")):
        run.read(map(Record.FromString, _records(path, damaged)))
    found = updates.find(run.counters)
    gauges, notes = run.memory()
    return timelines.build(
        "wandb run",
        found,
        first_points=run.first_points.values(),
        notes=[Note("truncated", f"{name} {_DAMAGED}") for name in damaged] + notes,
        snapshots=timelines.snapshots(found, gauges),
        finished=run.state is not None,
        state=run.state,
        name=run.name,
        host=run.host,
        config=configs.flat(run.config),
    )


def _records(path: Path, damaged: set[str]) -> Iterator[bytes]:
    """Yield the sound records. Damage costs the rest of a block, and is entered in `damaged`."""
    with open(path, "rb") as file:
        block, at = file.read(_BLOCK_BYTES), len(_FILE_HEADER)
        if not _FILE_HEADER.startswith(block[:at]):
            raise InputError(f"{path.name} is not a wandb run file of a known version")
        pieces: list[bytes] = []
        while block:
            while at + _PIECE_HEADER.size <= len(block):
                checksum, length, kind = _PIECE_HEADER.unpack_from(block, at)
                start, at = at + _PIECE_HEADER.size, at + _PIECE_HEADER.size + length
                if zlib.crc32(block[start - 1 : at]) != checksum:  # It covers the kind too.
                    if kind:  # Zeros only fill a block.
                        damaged.add(path.name)
                    pieces = []
                    break
                if kind in (_WHOLE, _FIRST):
                    pieces = [block[start:at]]
                elif pieces:
                    pieces.append(block[start:at])
                if kind in (_WHOLE, _LAST) and pieces:
                    yield b"".join(pieces)
                    pieces = []
            block, at = file.read(_BLOCK_BYTES), 0


FORMAT = Format(recognises, read, Detail.EXPLAINING, Scope.TREE, logs_in="files", identity=identity)
