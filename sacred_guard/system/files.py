"""Reads the files that Linux makes up about itself."""

from __future__ import annotations

import os
from pathlib import Path

from ..runtime.boundary import Ignoring
from ..runtime.descriptors import read_start

PROC = "/proc"


def read_text(path: str | Path) -> str:
    """The start of a small system file, or nothing if this system has no such file."""
    with Ignoring(OSError):
        return os.fsdecode(read_start(path, 8192))
    return ""


def stat_fields(pid: int | str) -> list[str]:
    """The fields of `stat` from the third on. The second is a name, which may hold anything."""
    return read_text(f"{PROC}/{pid}/stat").rpartition(")")[2].split()


def counters(text: str) -> dict[str, int]:
    return {line.split()[0]: int(line.split()[1]) for line in text.splitlines()}
