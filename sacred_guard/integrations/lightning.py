"""Times PyTorch Lightning's loggers, and changes nothing in them."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from ..monitor import session
from ..runtime.boundary import Boundary
from ..runtime.libraries import Library
from ..runtime.patches import Patches
from ..runtime.settings import Settings
from ._calls import time_calls


def patch(module: ModuleType, patches: Patches, settings: Settings) -> None:
    def open_folder(original: Any, writer: Any, *args: Any, **kwargs: Any) -> None:
        original(writer, *args, **kwargs)
        with Boundary("following a writer's folder"):
            session.writer_opened(settings, writer, str(writer.log_dir))

    def finalize(original: Any, logger: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(logger, *args, **kwargs)
        with Boundary("following a writer's folder"):
            if writer := vars(logger).get("_experiment"):
                session.writer_closed(str(writer.log_dir))
        return result

    for name in ("TensorBoardLogger", "CSVLogger"):
        for method in ("log_metrics", "save"):
            owner, title = getattr(module, name), f"Lightning {name}"
            time_calls(patches, settings, owner, method, title, reads_tensors=True)
    # TensorBoardLogger's folder is reported by the SummaryWriter that it makes.
    patches.wrap(module.csv_logs.ExperimentWriter, "__init__", open_folder)
    patches.wrap(module.CSVLogger, "finalize", finalize)


LIBRARIES = tuple(
    Library(loggers, patch, logger_frames=(loggers, fabrics_loggers))
    for loggers, fabrics_loggers in (
        ("lightning.pytorch.loggers", "lightning.fabric.loggers"),
        ("pytorch_lightning.loggers", "lightning_fabric.loggers"),
    )
)
