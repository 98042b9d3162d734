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

_MAX_OPTIMIZERS = 4096


def _patch(module: ModuleType, patches: Patches, settings: Settings) -> None:
    # By each optimizer's id, the number of the update in which it last stepped.
    last_stepped: dict[int, int] = {}
    update = 0

    def after_step(optimizer: object, *_: object) -> None:
        nonlocal update
        with marking:
            session.recording(settings).optimizer_stepped(optimizer)
        # Optimizers that take turns, as SAC's three do, make one update until one steps again.
        if last_stepped.get(id(optimizer), update) == update:
            update += 1
            mark(settings, Trust.OPTIMIZER, "step")
            if len(last_stepped) > _MAX_OPTIMIZERS:
                last_stepped.clear()
        last_stepped[id(optimizer)] = update

    if register := getattr(module, "register_optimizer_step_post_hook", None):  # From torch 2.0 on.
        patches.on_undo(register(unless_compiling(after_step)).remove)


LIBRARIES = (Library("torch.optim.optimizer", _patch),)
