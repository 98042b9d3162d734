"""Puts the windows and snapshots of one run or trial into its journal."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Sequence
from typing import Any

from .. import journal
from ..journal.writer import JournalWriter
from ..model import MemorySnapshot, Window, merge
from . import schedule
from .sampling.trimming import trimmed

_SHORTEST_PAUSE_SECONDS = 0.5
_SNAPSHOTS_FOR_LATER_TRIALS = 4


class TrialJournal:
    """Takes times on the monitor's clock, and stores them as seconds since `origin`."""

    def __init__(self, writer: JournalWriter, origin: float, now: float) -> None:
        self.writer, self.origin = writer, origin
        self._facts: dict[str, Any] = {}
        self._roles: dict[int, str] = {}
        #: By worker: windows too short to be written yet, and the ends of what was written.
        self._short: dict[int, Window] = {}
        self._written_until: dict[int, float] = {}
        self._read_until: dict[int, float] = {}
        self._last_end: float | None = None
        self._snapshots: list[MemorySnapshot] = []
        self.state(started=time.time() - (now - origin))

    @property
    def has_windows(self) -> bool:
        """Whether the process itself has trained. A snapshot can begin a trial before that."""
        return self._last_end is not None

    def state(self, **facts: Any) -> None:
        """Set fields of the `Timeline`."""
        if news := {name: fact for name, fact in facts.items() if fact != self._facts.get(name)}:
            self._facts |= news
            self.writer.add_line(journal.line_of("facts", **news))

    def add_window(self, window: Window, worker: int = 0) -> None:
        """Add a window. Those cut short, and those of workers, are joined to the usual length."""
        window = dataclasses.replace(window, end=window.end - self.origin)
        follows_on = bool(worker) or self._follows_on(window)
        if short := self._short.pop(worker, None):
            if follows_on and short.axis == window.axis:
                window = trimmed(merge([short, window]))
            else:
                self._write(short, worker)
        if self._is_time(window.end, self._written_until.get(worker, 0)):
            self._write(window, worker)
        else:
            self._short[worker] = window

    def add_snapshot(self, snapshot: MemorySnapshot, worker: int = 0) -> None:
        at = snapshot.at - self.origin
        if not worker or self._is_time(at, self._read_until.get(worker, -math.inf)):
            self._read_until[worker] = at
            self.writer.add(dataclasses.replace(snapshot, at=at), worker)
        if not worker and at >= 0:
            if len(self._snapshots) >= 2 * _SNAPSHOTS_FOR_LATER_TRIALS:
                del self._snapshots[1::2]
            self._snapshots.append(snapshot)

    def add_worker(self, worker: int, pid: int, role: str) -> None:
        if self._roles.get(worker) != role:
            self._roles[worker] = role
            process = dataclasses.replace(self.writer.process, pid=pid, worker=role, role=role)
            self.writer.add(process, worker)

    def close(self) -> Sequence[MemorySnapshot]:
        """Write the short windows, and give a few snapshots for the journals of later trials."""
        for worker, short in self._short.items():
            self._write(short, worker)
        every_other_from_the_last = self._snapshots[::-2]
        return every_other_from_the_last[::-1]

    def _follows_on(self, window: Window) -> bool:
        """Whether the window begins where the last one ended. If not, record the pause."""
        last_end, self._last_end = self._last_end, window.end
        hole = 0 if last_end is None else window.end - window.seconds - last_end
        if last_end is None or hole < _SHORTEST_PAUSE_SECONDS:
            return True
        self.writer.add_line(journal.line_of("pause", after=last_end, seconds=hole))
        return False

    def _is_time(self, at: float, last: float) -> bool:
        return at - last >= 0.8 * schedule.window_seconds(at)

    def _write(self, window: Window, worker: int) -> None:
        self._written_until[worker] = window.end
        self.writer.add(window, worker)
