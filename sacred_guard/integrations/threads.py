"""Notes the line that starts each thread."""

from __future__ import annotations

import sys
from threading import Thread
from types import ModuleType
from typing import Any

from ..runtime.boundary import Boundary
from ..runtime.libraries import Library
from ..runtime.patches import Around, Patches
from ..runtime.settings import Settings
from ..stacks import thread_starts


def _start(original: Around, thread: Thread, /, *args: Any, **kwargs: Any) -> Any:
    result = original(thread, *args, **kwargs)
    with Boundary("noting where a thread starts"):
        thread_starts.note(thread, sys._getframe(1))
    return result


def _patch(module: ModuleType, patches: Patches, settings: Settings) -> None:
    patches.wrap(module.Thread, "start", _start)


LIBRARIES = (Library("threading", _patch),)
