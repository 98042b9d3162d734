"""The global patch: hooks that fire when, and only if, the program imports a library."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from ..integrations import _marks, notebook, torch_compile
from ..integrations.update_function import UpdateFunction
from ..monitor import session
from ..monitor.ending import exits
from ..monitor.updates.clock import Trust
from ..monitor.workers import worker_monitor
from ..runtime import libraries
from ..runtime.boundary import Boundary
from ..runtime.import_hooks import when_imported
from ..runtime.patches import Patches
from ..runtime.settings import Settings

T = TypeVar("T")

_installed: tuple[Patches, Settings] | None = None
#: The keywords of the calls of `install`. None if there was none, so only a block has patched.
_chosen: dict[str, Any] | None = None
_settings_for_marks: Settings | None = None


def install(**settings: Any) -> None:
    """Guard every logger of this process, whether it is imported already or later.

    Calling it again changes nothing, unless it names other settings.
    """
    global _chosen
    keywords = (_chosen or {}) | settings
    chosen = Settings.load(**keywords)
    if not session.can_guard():
        return
    if not (_installed and _installed[1] == chosen):
        uninstall()
        _patch(chosen)
    _chosen = keywords


def uninstall() -> None:
    """Save what the guard holds, and restore everything that it patched."""
    _unpatch()
    with Boundary("finishing the journal"):
        session.end_unclaimed()


@contextlib.contextmanager
def installed_for_a_block(**settings: Any) -> Iterator[Settings]:
    """Patch for a while, unless the process is guarded already, or comes to be meanwhile."""
    chosen, was_installed = Settings.load(**((_chosen or {}) | settings)), bool(_installed)
    try:
        if not was_installed:
            _patch(chosen)
        yield chosen
    finally:
        if not was_installed and _chosen is None:
            _unpatch()


def update() -> None:
    """Mark one update, where no logger shows them."""
    global _settings_for_marks
    if _settings_for_marks is None and session.can_guard():
        _settings_for_marks = _installed[1] if _installed else Settings.load()
        if not _installed:
            notebook.pause_between_cells(Patches())
            torch_compile.keep_out_unpatched(Patches())
    if _settings_for_marks is not None:
        _marks.mark(_settings_for_marks, Trust.MARKED, "update")


def track(items: Iterable[T]) -> Iterator[T]:
    """Yield the items unchanged, and mark one update for each."""
    return _marks.mark_each(items, update)


def _patch(settings: Settings) -> None:
    global _installed, _settings_for_marks
    patches = Patches()
    _installed, _settings_for_marks = (patches, settings), None
    with Boundary("installing"):
        exits.intercept(patches)
        worker_monitor.install(patches)
        for library in libraries.declared:
            _attend_to(library, patches, settings)
        if settings.update:
            function = UpdateFunction(patches, settings)
            if function.is_in_main:
                function.patch_main_once_defined()
            else:
                when_imported(function.module, patches, function.patch)


def _unpatch() -> None:
    global _installed, _chosen, _settings_for_marks
    if _installed:
        _installed[0].undo()
    _installed = _chosen = _settings_for_marks = None


def _attend_to(library: libraries.Library, patches: Patches, settings: Settings) -> None:
    if library.prepare:
        library.prepare(patches, settings)
    if patch := library.patch:
        when_imported(library.module, patches, lambda module: patch(module, patches, settings))
