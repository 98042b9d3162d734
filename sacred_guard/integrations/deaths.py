"""Notes each thread that an exception ends, and each `multiprocessing` worker that ends badly."""

from __future__ import annotations

import signal
from types import ModuleType
from typing import Any

from ..monitor.silence import deaths
from ..runtime.boundary import Boundary
from ..runtime.libraries import Library
from ..runtime.patches import Patches
from ..runtime.settings import Settings

#: A worker ends with one of these when its work is done, or when its pool is closed.
_USUAL_EXIT_CODES = (None, 0, -signal.SIGTERM)


def _patch_threads(module: ModuleType, patches: Patches, settings: Settings) -> None:
    def excepthook(original: Any, failure: Any) -> Any:
        with Boundary("noting the death of a thread"):
            if failure.thread and isinstance(failure.exc_value, Exception):
                deaths.note_thread(failure.thread.name, failure.exc_value, failure.exc_traceback)
        return original(failure)

    patches.wrap(module, "excepthook", excepthook)


def _patch_workers(module: ModuleType, patches: Patches, settings: Settings) -> None:
    """Watch for the exit code being stored, which every way of starting a worker ends in.

    A pool replaces a dead worker at once and forgets it. Wrapping `poll` would see the same, but
    would put the guard's frames on the stack of every `join`.
    """

    def set_attribute(original: Any, child: Any, name: str, value: Any) -> None:
        original(child, name, value)
        if name == "returncode" and value not in _USUAL_EXIT_CODES:
            with Boundary("noting the death of a worker"):
                deaths.note_worker(child.pid, value)

    patches.wrap(module.Popen, "__setattr__", set_attribute)


LIBRARIES = (
    Library("threading", _patch_threads),
    Library("multiprocessing.popen_fork", _patch_workers),
)
