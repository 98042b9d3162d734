"""Writes the reporter's own lines, and never waits for a stream that nobody reads."""

from __future__ import annotations

import contextlib
import os
import threading

from ..runtime.secrets import redact

_PATIENCE_SECONDS = 10.0


def say(text: str, pid: int | None = None, *, interrupts: bool = False) -> None:
    """Write to the reporter's standard error, or to that of the process with this pid.

    A text that `interrupts` the program begins a new line, as a progress bar never ends its own.
    """
    opening = "\n" if interrupts else ""
    line = f"{opening}sacred-guard: {redact(text)}\n".encode(errors="replace")
    writer = threading.Thread(target=_write, args=(line, pid), daemon=True)
    writer.start()
    writer.join(_PATIENCE_SECONDS)


def _write(line: bytes, pid: int | None) -> None:
    with contextlib.suppress(OSError):
        flags = os.O_WRONLY | os.O_APPEND | os.O_NOCTTY
        descriptor = os.dup(2) if pid is None else os.open(f"/proc/{pid}/fd/2", flags)
        with open(descriptor, "wb") as stream:
            stream.write(line)
