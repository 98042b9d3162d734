"""Reads the files that Linux makes up about itself."""

from __future__ import annotations

import os
from pathlib import Path

from ..runtime import lifetime
from ..runtime.boundary import Ignoring
from ..runtime.descriptors import Descriptor, read_start

PROC = "/proc"
_MAX_BYTES = 8192
#: Each thread that trains adds a file, so without a limit the kept files would be a leak.
_MAX_KEPT = 8

_kept: dict[str | Path, Descriptor] = {}
_keepers: set[object] = set()


def _close_kept() -> None:
    with Ignoring(KeyError):  # The last has been taken, here or by another thread.
        while True:
            _kept.popitem()[1].close()


lifetime.after_fork(_close_kept)
lifetime.after_fork(_keepers.clear)


def keep_open_for(keeper: object) -> None:
    """Keep the files that are read `often` open, until `release` is called for the keeper.

    Reading one again then takes one system call in place of four, each of which gives up the GIL.
    """
    _keepers.add(keeper)


def release(keeper: object) -> None:
    _keepers.discard(keeper)
    _close_kept()


def kept_numbers() -> set[int]:
    return {file.number for file in _kept.copy().values()}


def read_text(path: str | Path, *, often: bool = False) -> str:
    """The start of a small system file, or nothing if this system has no such file."""
    with Ignoring(OSError):
        content = _read_kept(path) if often and _keepers else read_start(path, _MAX_BYTES)
        return os.fsdecode(content)
    return ""


def _read_kept(path: str | Path) -> bytes:
    if file := _kept.get(path):
        with Ignoring(OSError):  # Native code may have closed it.
            return os.pread(file.number, _MAX_BYTES, 0)
        file.close()
    elif len(_kept) >= _MAX_KEPT:
        _close_kept()
    file = _kept[path] = Descriptor(path, os.O_RDONLY)
    return os.pread(file.number, _MAX_BYTES, 0)


def stat_fields(pid: int | str) -> list[str]:
    """The fields of `stat` from the third on. The second is a name, which may hold anything."""
    return read_text(f"{PROC}/{pid}/stat", often=pid == os.getpid()).rpartition(")")[2].split()


def counters(text: str) -> dict[str, int]:
    return {line.split()[0]: int(line.split()[1]) for line in text.splitlines()}
