"""PyTorch Lightning's loggers are timed, and not changed."""

from __future__ import annotations

from pathlib import Path
from types import ModuleType
from typing import Any

from ..runtime.boundary import Boundary
from ..runtime.libraries import Library
from ..runtime.patches import Patches
from ..runtime.settings import Settings


def patch(module: ModuleType, patches: Patches, settings: Settings) -> None:
    from .. import journal
    from ..monitor import current
    from ._calls import time_calls

    def place_journal(original: Any, logger: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(logger, *args, **kwargs)
        with Boundary("placing the journal"):
            recording = current.recording(settings)
            if (
                recording.folder is None
                and not recording.process.rank
                and "://" not in logger.log_dir
            ):
                recording.place(Path(logger.log_dir, journal.FOLDER))
        return result

    for name in ("TensorBoardLogger", "CSVLogger"):
        for method in ("log_metrics", "save"):
            time_calls(patches, settings, getattr(module, name), method, name)
    patches.wrap(module.CSVLogger, "log_metrics", place_journal)


LIBRARIES = (
    Library(
        "lightning.pytorch.loggers",
        patch,
        logger_frames=("lightning.pytorch.loggers", "lightning.fabric.loggers"),
    ),
    Library(
        "pytorch_lightning.loggers",
        patch,
        logger_frames=("pytorch_lightning.loggers", "lightning_fabric.loggers"),
    ),
)
