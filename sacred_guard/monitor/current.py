"""The recording that this process's loggers feed, and how it begins and ends."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import TYPE_CHECKING

from ..runtime import lifetime
from ..runtime.boundary import Boundary
from ..runtime.imports import OwnImports
from ..runtime.settings import Settings

if TYPE_CHECKING:
    from .recording import Recording

_recording: Recording | None = None
_owned = False
_others: list[Recording] = []  # Of Sacred runs that overlap the one that owns `_recording`.
_lock = threading.RLock()


def recording(settings: Settings) -> Recording:
    """One process with several loggers is one run."""
    global _recording
    if _recording is None:
        with _lock:
            _recording = _recording or _new(settings)
    return _recording


def writer_opened(settings: Settings, writer: object, folder: str) -> Recording:
    opened = recording(settings)
    if writer is not None:
        opened.windows.census.include(writer)
    if "://" not in folder:
        opened.place(Path(folder, "guard"))
    return opened


def writer_closed(folder: str) -> None:
    pass


def stand_by(settings: Settings, patches: object) -> None:
    pass


def claim(settings: Settings) -> Recording:
    """A recording for one Sacred run. It takes over what the process had begun without one."""
    global _recording, _owned
    with _lock:
        if _owned:
            _others.append(_new(settings, own_run=True))
            return _others[-1]
        _recording, _owned = _recording or _new(settings, own_run=True), True
        return _recording


def release(finished: Recording) -> None:
    global _recording, _owned
    with _lock:
        if finished is _recording:
            _recording, _owned = None, False
        elif finished in _others:
            _others.remove(finished)
    finished.finish()


def end_unowned() -> None:
    if _recording and not _owned:
        release(_recording)


def _end_all() -> None:
    for each in filter(None, [_recording, *_others]):
        with Boundary("finishing the journal"):
            release(each)


def _new(settings: Settings, *, own_run: bool = False) -> Recording:
    with OwnImports():  # Not at start-up: a program may never log.
        from .recording import Recording

    return Recording(settings, own_run=own_run)


def _after_fork() -> None:
    global _recording, _owned, _lock
    for each in filter(None, [_recording, *_others]):
        each.abandon()
    _recording, _owned, _lock = None, False, threading.RLock()
    _others.clear()


lifetime.at_exit(_end_all)
lifetime.after_fork(_after_fork)
