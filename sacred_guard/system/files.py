"""Reads the files that Linux makes up about itself."""

from __future__ import annotations

import os
from pathlib import Path

from ..runtime.boundary import Ignoring

PROC = "/proc"


def read_text(path: str | Path) -> str:
    """The start of a small system file, or nothing if this system has no such file.

    Each system call hands the GIL over, and `open` would make twice as many.
    """
    with Ignoring(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.fsdecode(os.read(descriptor, 8192))
        finally:
            os.close(descriptor)
    return ""


def stat_fields(pid: int | str) -> list[str]:
    """The fields of `stat` from the third on. The second is a name, which may hold anything."""
    return read_text(f"{PROC}/{pid}/stat").rpartition(")")[2].split()


def counters(text: str) -> dict[str, int]:
    return {line.split()[0]: int(line.split()[1]) for line in text.splitlines()}
