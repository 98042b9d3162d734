"""Counts the steps of torch's optimizers as updates."""

from __future__ import annotations

from types import ModuleType

from ..monitor import session
from ..monitor.updates.clock import Trust
from ..runtime.libraries import Library
from ..runtime.patches import Patches
from ..runtime.settings import Settings
from ._marks import marking
from ._traceable import unless_compiling

_MAX_OPTIMIZERS = 4096


def _patch(module: ModuleType, patches: Patches, settings: Settings) -> None:
    # By each optimizer's id, the number of the update in which it last stepped.
    last_stepped: dict[int, int] = {}
    update, trust = 0, Trust.OPTIMIZER

    def after_step(optimizer: object, *_: object) -> None:
        nonlocal update
        with marking:
            recording, key = session.recording(settings), id(optimizer)
            recording.optimizer_stepped(optimizer)
            # Optimizers that take turns, as SAC's three do, make one update until one steps again.
            if last_stepped.get(key, update) == update:
                update += 1
                recording.clock.source("optimizer", trust).mark("step")
                if len(last_stepped) > _MAX_OPTIMIZERS:
                    last_stepped.clear()
            last_stepped[key] = update

    if register := getattr(module, "register_optimizer_step_post_hook", None):  # From torch 2.0 on.
        patches.on_undo(register(unless_compiling(after_step)).remove)


LIBRARIES = (Library("torch.optim.optimizer", _patch),)
