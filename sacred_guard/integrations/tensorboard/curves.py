"""Writes a few `guard/*` curves to the run's own TensorBoard."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING

from ...model import MemorySnapshot, Window
from ...runtime.boundary import Ignoring
from ...storage.events import encoding
from ...storage.events.appender import EventAppender

if TYPE_CHECKING:
    from ...monitor.recording import Recording


def publish_to(recording: Recording, logdir: str) -> None:
    """Write the curves below this folder, since TensorBoard follows one live file in each."""
    curves = next((each for each in recording.listeners if isinstance(each, _Curves)), None)
    if curves is None:
        recording.listeners.append(curves := _Curves(recording))
    curves.folders.append(Path(os.path.abspath(logdir), "guard"))


class _Curves:
    """Writes each window's points, on the monitor's thread, to the present trial's folder."""

    def __init__(self, recording: Recording) -> None:
        self.folders: list[Path] = []
        self._recording = recording
        self._file: EventAppender | None = None
        self._updates = 0.0

    def __call__(self, window: Window, snapshot: MemorySnapshot | None) -> None:
        if not (window.updates and window.seconds and self.folders):
            return
        with Ignoring(FileNotFoundError):  # The program has removed its log folder.
            file = self._current_file()
            self._updates += window.updates
            for name, value in _values(window, snapshot).items():
                prefix = encoding.scalar_prefix(f"guard/{name}")
                file.write(encoding.scalar_record(prefix, value, int(self._updates), time.time()))

    def _current_file(self) -> EventAppender:
        journals = self._recording.folder
        is_a_writers = journals in self.folders
        if self._file is None or (is_a_writers and journals != Path(self._file.folder)):
            folder = journals if journals and is_a_writers else self.folders[0]
            folder.mkdir(exist_ok=True)
            path = folder / f"events.out.tfevents.{int(time.time())}.guard.{os.getpid()}"
            self._file = EventAppender(str(path), self._recording.settings, by_path=False)
            self._file.write(encoding.version_record(time.time()))
            self._updates = 0
        return self._file


def _values(window: Window, snapshot: MemorySnapshot | None) -> dict[str, float]:
    # A heartbeat runs on another thread, and costs the time in which training did not run.
    lost_to_beats = max(0.0, window.beat_seconds - window.cpu_during_beats)
    logging = sum(window.calls.values()) + min(lost_to_beats, sum(window.beat_parts.values()))
    return {
        "update_ms": 1000 * window.seconds / window.updates,
        "logging_share": min(1.0, logging / window.seconds),
        "cpu_wait_share": (window.cpu_wait or 0) / window.seconds,
    } | ({"rss_mb": snapshot.rss_bytes / 1e6} if snapshot else {})
