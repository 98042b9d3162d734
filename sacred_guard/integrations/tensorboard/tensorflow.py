"""Times `tf.summary`, and changes nothing. Writes inside a `tf.function` are not seen."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from ...runtime.boundary import Boundary
from ...runtime.patches import Patches
from ...runtime.settings import Settings
from .._calls import time_calls
from .watching import note_opened

_WRITES = ("scalar", "histogram", "image", "text", "audio")


def patch(module: ModuleType, patches: Patches, settings: Settings) -> None:
    summary = getattr(module, "summary", None)
    if not hasattr(summary, "create_file_writer"):
        return  # TensorFlow 1.

    def create(original: Any, logdir: Any, *args: Any, **kwargs: Any) -> Any:
        writer = original(logdir, *args, **kwargs)
        with Boundary("following a writer's folder"):
            if not module.is_tensor(logdir):
                note_opened(None, logdir, settings)
        return writer

    def in_a_graph() -> bool:
        return not module.executing_eagerly()

    patches.wrap(summary, "create_file_writer", create)
    for name in filter(lambda name: hasattr(summary, name), _WRITES):
        time_calls(patches, settings, summary, name, "tf.summary", skip=in_a_graph)
        getattr(summary, name).autograph_info__ = None  # AutoGraph leaves such a function alone.
