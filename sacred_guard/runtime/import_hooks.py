"""Calls a patch when, and only if, the program imports its module."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType

import wrapt

from .boundary import Boundary
from .patches import Patches


def when_imported(name: str, patches: Patches, patch: Callable[[ModuleType], object]) -> None:
    def hook(module: ModuleType) -> None:
        if patches.active:
            with Boundary(f"patching {name}"):
                patch(module)

    wrapt.register_post_import_hook(hook, name)
    patches.on_undo(lambda: _withdraw(hook, name))


def _withdraw(hook: Callable[[ModuleType], None], name: str) -> None:
    """Remove a hook, for which wrapt has no call, and wrapt's finder if no other hook is left."""
    importer = wrapt.importer
    with importer._post_import_hooks_lock:
        waiting = importer._post_import_hooks
        if others := [each for each in waiting.pop(name, ()) if each is not hook]:
            waiting[name] = others
        if not waiting:
            for finder in [f for f in sys.meta_path if isinstance(f, importer.ImportHookFinder)]:
                sys.meta_path.remove(finder)
            importer._post_import_hooks_init = False
