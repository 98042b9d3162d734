"""The global patch: hooks that fire when, and only if, the program imports a library."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any, NoReturn, TypeVar

import wrapt

from . import exiting
from .errors import Boundary
from .integrations import loops
from .integrations.tensorboard import tensorboard_logger
from .monitor import current
from .monitor.clock import Trust
from .patching import Patches
from .settings import Settings, turned_off

T = TypeVar("T")

#: The module whose import fires a hook, and the function that patches it.
_HOOKS = {
    "sacred.run": "sacred.hook:patch",
    "torch.utils.tensorboard.writer": "tensorboard.writers:patch",
    "tensorboardX": "tensorboard.writers:patch_tensorboardx",
    "tensorboard_logger.tensorboard_logger": "tensorboard.tensorboard_logger:patch",
    "tensorflow": "tensorboard.tensorflow:patch",
    "lightning.pytorch.loggers": "lightning:patch",
    "pytorch_lightning.loggers": "lightning:patch",
    "torch.optim.optimizer": "loops:patch_optimizers",
    "torch.utils.data._utils.fetch": "loops:patch_data_loader",
    "tqdm.std": "loops:patch_tqdm",
}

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
    with Boundary("installing"):
        for module, target in _HOOKS.items():
            _when_imported(module, patches, _patcher(target, patches, chosen))
        patches.wrap(os, "_exit", _save_and_exit)
        if not chosen.watch_only:
            tensorboard_logger.make_importable(patches)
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


def _patcher(target: str, patches: Patches, settings: Settings) -> Callable[[ModuleType], object]:
    name, function = target.split(":")
    return lambda module: getattr(
        importlib.import_module(f"{__package__}.integrations.{name}"), function
    )(module, patches, settings)


def _when_imported(name: str, patches: Patches, patch: Callable[[ModuleType], object]) -> None:
    def hook(module: ModuleType) -> None:
        if patches.active:
            with Boundary(f"patching {name}"):
                patch(module)

    wrapt.register_post_import_hook(hook, name)


def _save_and_exit(original: Callable[[int], NoReturn], status: int) -> NoReturn:
    """PyMARL and every multiprocessing child end this way, which skips `atexit`."""
    try:
        exiting.save_everything()
    finally:
        original(status)
