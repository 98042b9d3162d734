"""A few `guard/*` curves in the run's own TensorBoard."""

from __future__ import annotations

import os
import time

from ...diagnosis.accounting import account
from ...model import Reading, Sample
from ...monitor.recording import Recording
from ...storage import events


def publish_to(recording: Recording, logdir: str) -> None:
    """They get a subfolder, since TensorBoard follows only one live file in each."""
    if recording.listeners:
        return
    writer = events.EventWriter.create(os.path.join(logdir, "guard"), 1, "", recording.settings)

    def publish(sample: Sample, reading: Reading | None) -> None:
        parts = account(sample)
        curves = {
            "update_ms": 1000 * sample.seconds / sample.updates,
            "logging_share": parts.logging / sample.seconds,
            "cpu_wait_share": parts.cpu_wait / sample.seconds,
        } | ({"rss_mb": reading.rss_bytes / 1e6} if reading else {})
        step = int(recording.windows.updates)
        for name, value in curves.items():
            prefix = events.scalar_prefix(f"guard/{name}")
            writer.add_encoded(events.scalar_event(prefix, value, step, time.time()))
        writer.hand_over()

    recording.listeners.append(publish)
