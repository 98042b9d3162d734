"""The global patch: hooks that fire when, and only if, the program imports a library."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any, TypeVar

import wrapt

from .integrations import loops
from .monitor import current
from .monitor.clock import Trust
from .runtime import libraries, lifetime
from .runtime.boundary import Boundary
from .runtime.imports import OwnImports
from .runtime.patches import Patches
from .runtime.settings import Settings, turned_off

T = TypeVar("T")

_installed: tuple[Patches, Settings] | None = None
_chosen: dict[str, Any] = {}
_settings_for_marks: Settings | None = None


def install(**settings: Any) -> None:
    """Guard every logger of this process, whether it is imported already or later.

    Calling it again changes nothing, unless it names other settings.
    """
    global _installed
    chosen = Settings.load(**(_chosen | settings))
    if turned_off() or (_installed and _installed[1] == chosen):
        return
    kept = _chosen | settings
    uninstall()
    _chosen.update(kept)
    patches = Patches()
    _installed = patches, chosen
    with Boundary("installing"), OwnImports():
        lifetime.intercept_exits(patches)
        for library in libraries.declared:
            _attend_to(library, patches, chosen)
        if chosen.update:
            function = loops.UpdateFunction(patches, chosen)
            if function.is_in_main:
                function.patch_main_once_defined()
            else:
                _when_imported(function.module, patches, function.patch)


def uninstall() -> None:
    """Save what the guard holds, and restore everything that it patched."""
    global _installed, _settings_for_marks
    if _installed:
        _installed[0].undo()
    _installed = _settings_for_marks = None
    _chosen.clear()
    with Boundary("finishing the journal"):
        current.end_unowned()


def update() -> None:
    """Mark one update, where no logger shows them."""
    global _settings_for_marks
    if _settings_for_marks is None and not turned_off():
        _settings_for_marks = _installed[1] if _installed else Settings.load()
    if _settings_for_marks is not None:
        loops.mark(_settings_for_marks, Trust.MARKED, "update")


def track(items: Iterable[T]) -> Iterator[T]:
    """Yield the items unchanged, and mark one update for each."""
    return loops.marking(items, update)


def _attend_to(library: libraries.Library, patches: Patches, settings: Settings) -> None:
    if library.prepare:
        library.prepare(patches, settings)
    if patch := library.patch:
        _when_imported(library.module, patches, lambda module: patch(module, patches, settings))


def _when_imported(name: str, patches: Patches, patch: Callable[[ModuleType], object]) -> None:
    def hook(module: ModuleType) -> None:
        if patches.active:
            with Boundary(f"patching {name}"), OwnImports():
                patch(module)

    wrapt.register_post_import_hook(hook, name)
