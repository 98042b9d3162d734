"""Keeps the time between two cells of IPython or Jupyter out of the updates."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

from ..monitor import session
from ..runtime.boundary import Boundary
from ..runtime.libraries import Library
from ..runtime.patches import Patches
from ..runtime.settings import Settings

_SHELL_MODULE = "IPython.core.interactiveshell"
_EVENT = "post_run_cell"


def pause_between_cells(patches: Patches) -> None:
    """Pause the update clock after each cell, if a shell is running."""
    shell_class = getattr(sys.modules.get(_SHELL_MODULE), "InteractiveShell", None)
    if shell_class and shell_class.initialized():
        _follow(shell_class.instance(), patches)


def _follow(shell: Any, patches: Patches) -> None:
    if _pause not in shell.events.callbacks[_EVENT]:
        shell.events.register(_EVENT, _pause)
        patches.on_undo(lambda: shell.events.unregister(_EVENT, _pause))


def _pause(result: object) -> None:
    with Boundary("pausing between cells"):
        session.pause()


def _patch(module: ModuleType, patches: Patches, settings: Settings) -> None:
    def init_events(original: Any, shell: Any) -> None:
        original(shell)
        with Boundary("following a notebook's cells"):
            _follow(shell, patches)

    # Under `sacred-guard run jupyter lab`, a kernel is guarded before its shell is made.
    patches.wrap(module.InteractiveShell, "init_events", init_events)
    pause_between_cells(patches)


LIBRARIES = (Library(_SHELL_MODULE, _patch),)
