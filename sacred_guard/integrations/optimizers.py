"""Counts the steps of torch's optimizers as updates."""

from __future__ import annotations

from types import ModuleType

from ..monitor import session
from ..monitor.updates.clock import Trust
from ..runtime.libraries import Library
from ..runtime.patches import Patches
from ..runtime.settings import Settings
from ._marks import mark, marking
from ._traceable import unless_compiling


def _patch(module: ModuleType, patches: Patches, settings: Settings) -> None:
    def after_step(optimizer: object, *_: object) -> None:
        with marking:
            session.recording(settings).optimizer_stepped(optimizer)
        mark(settings, Trust.OPTIMIZER, "step")

    if register := getattr(module, "register_optimizer_step_post_hook", None):  # From torch 2.0 on.
        patches.on_undo(register(unless_compiling(after_step)).remove)


LIBRARIES = (Library("torch.optim.optimizer", _patch),)
