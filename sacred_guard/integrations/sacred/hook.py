"""The global patch, which attaches the guard to each run as it starts."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from ...runtime.boundary import Boundary
from ...runtime.imports import OwnImports
from ...runtime.patches import Patches
from ...runtime.settings import Settings


def patch(module: ModuleType, patches: Patches, settings: Settings) -> None:
    def emit_started(original: Any, run: Any) -> Any:
        with Boundary("attaching to a Sacred run"):
            with OwnImports():  # This waits until now, because start-up has to stay quick.
                from .guarded_run import attach
            attach(run, settings, patches)
        return original(run)

    patches.wrap(module.Run, "_emit_started", emit_started)
