"""A few `guard/*` curves in the run's own TensorBoard."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING

from ...model import Reading, Sample
from ...runtime.settings import Settings
from ...storage import events
from ...storage.event_file import EventFile

if TYPE_CHECKING:
    from ...monitor.recording import Recording


def publish_to(recording: Recording, logdir: str) -> None:
    """The curves follow the run's journal, so each trial's go to that trial's folder."""
    folder = os.path.join(os.path.abspath(logdir), "guard")
    for listener in recording.listeners:
        if isinstance(listener, _Curves):
            if recording.folder and os.path.abspath(recording.folder) == folder:
                listener.move_to(folder)
            return
    recording.listeners.append(_Curves(folder, recording.settings))


class _Curves:
    """They get a subfolder, since TensorBoard follows only one live file in each."""

    def __init__(self, folder: str, settings: Settings) -> None:
        self._folder, self._settings = "", settings
        self.move_to(folder)

    def move_to(self, folder: str) -> None:
        if folder != self._folder:
            os.makedirs(folder, exist_ok=True)
            name = f"events.out.tfevents.{int(time.time())}.guard.{os.getpid()}"
            file = EventFile(os.path.join(folder, name), self._settings, by_path=False)
            file.write(events.version_record(time.time()))
            self._folder, self._file, self._updates = folder, file, 0.0

    def __call__(self, sample: Sample, reading: Reading | None) -> None:
        if not (sample.updates and sample.seconds):
            return
        # A heartbeat runs on another thread, and costs the time in which training did not run.
        lost_to_beats = max(0.0, sample.beat_seconds - sample.cpu_during_beats)
        logging = sum(sample.calls.values()) + min(lost_to_beats, sum(sample.beat_parts.values()))
        curves = {
            "update_ms": 1000 * sample.seconds / sample.updates,
            "logging_share": min(1.0, logging / sample.seconds),
            "cpu_wait_share": (sample.cpu_wait or 0) / sample.seconds,
        } | ({"rss_mb": reading.rss_bytes / 1e6} if reading else {})
        self._updates += sample.updates
        for name, value in curves.items():
            prefix = events.scalar_prefix(f"guard/{name}")
            self._file.write(events.scalar_record(prefix, value, int(self._updates), time.time()))
