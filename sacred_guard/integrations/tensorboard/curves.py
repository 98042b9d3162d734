"""Writes a few `guard/*` curves to the run's own TensorBoard, against the user's own steps."""

from __future__ import annotations

import os
import time
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING

from ...model import MemorySnapshot, Window
from ...runtime.boundary import Ignoring
from ...storage.events import encoding
from ...storage.events.appender import EventAppender

if TYPE_CHECKING:
    from ...monitor.recording import Recording

_MAX_WAITING_WINDOWS = 512


def publish_to(recording: Recording, logdir: str) -> None:
    """Write the curves below this folder, since TensorBoard follows one live file in each."""
    curves = next((each for each in recording.listeners if isinstance(each, _Curves)), None)
    if curves is None:
        recording.listeners.append(curves := _Curves(recording))
    curves.folders.append(Path(os.path.abspath(logdir), "guard"))


class _Curves:
    """Writes each window's points, on the monitor's thread, to the folder of its own trial."""

    def __init__(self, recording: Recording) -> None:
        self.folders: list[Path] = []
        self._recording = recording
        self._file: EventAppender | None = None
        #: When each window ended, and the user's step then. Its points are written a round later.
        self._steps: deque[tuple[float, float | None]] = deque(maxlen=_MAX_WAITING_WINDOWS)
        recording.cutter.between_updates.append(self._note_step)

    def __call__(self, window: Window, snapshot: MemorySnapshot | None, homes: list[Path]) -> None:
        if not (window.updates and window.seconds and self.folders):
            return
        with Ignoring(FileNotFoundError):  # The program has removed its log folder.
            file = self._file_beside(homes)
            step = self._step_at(window.end)
            for name, value in _values(window, snapshot).items():
                file.write(encoding.scalar_encoder(f"guard/{name}")(value, step, time.time()))

    def _note_step(self) -> None:
        cutter = self._recording.cutter
        self._steps.append((cutter.clock.last_counted, cutter.step_axis.users_step()))

    def _step_at(self, moment: float) -> int:
        while self._steps and self._steps[0][0] < moment:
            self._steps.popleft()
        step = self._steps[0][1] if self._steps else self._recording.cutter.step_axis.users_step()
        return int(step or 0)

    def _file_beside(self, homes: list[Path]) -> EventAppender:
        """Return the file for a trial whose journal is in these folders, if one is a writer's."""
        writers = next((each for each in homes if each in self.folders), None)
        if self._file is None or (writers and writers != Path(self._file.folder)):
            folder = writers or self.folders[0]
            folder.mkdir(exist_ok=True)
            path = folder / f"events.out.tfevents.{int(time.time())}.guard.{os.getpid()}"
            self._file = EventAppender(str(path), self._recording.settings, by_path=False)
            self._file.write(encoding.version_record(time.time()))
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
