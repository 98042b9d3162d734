"""The one global patch. Everything else is done to a single run, as it starts."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from ...errors import Boundary
from ...patching import Patches
from ...settings import Settings


def patch(module: ModuleType, patches: Patches, settings: Settings) -> None:
    def emit_started(original: Any, run: Any) -> Any:
        with Boundary("attaching to a Sacred run"):
            from .guarded_run import attach  # Not at start-up, which has to stay quick.

            attach(run, settings, patches)
        return original(run)

    patches.wrap(module.Run, "_emit_started", emit_started)
