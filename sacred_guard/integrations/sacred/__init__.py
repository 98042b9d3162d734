"""Sacred. It has one global patch; everything else is done to a single run, as it starts."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from ...runtime.boundary import Boundary
from ...runtime.imports import OwnImports
from ...runtime.libraries import Library
from ...runtime.patches import Patches
from ...runtime.settings import Settings


def _patch(module: ModuleType, patches: Patches, settings: Settings) -> None:
    def emit_started(original: Any, run: Any) -> Any:
        with Boundary("attaching to a Sacred run"):
            with OwnImports():  # Not at start-up, which has to stay quick.
                from .guarded_run import attach

            attach(run, settings, patches)
        return original(run)

    patches.wrap(module.Run, "_emit_started", emit_started)


SACRED = Library("sacred.run", _patch, ">=0.8.2,<0.8.8", logger_frames=("sacred", "pymongo"))
LIBRARIES = (SACRED,)
