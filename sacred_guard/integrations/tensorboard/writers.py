"""The `SummaryWriter` of torch and of tensorboardX, which share their design."""

from __future__ import annotations

import functools
import json
import math
import sys
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ... import journal
from ...monitor import current
from ...runtime.boundary import Boundary
from ...runtime.patches import Patches
from ...runtime.settings import Settings
from ...storage import events
from ...storage.history import History
from .._calls import time_calls
from . import TENSORBOARDX, TORCH
from .curves import publish_to

_NUMBERS = frozenset({float, int, np.float32, np.float64, np.int32, np.int64})
_STEPS = frozenset({int, np.int32, np.int64})


def patch(module: ModuleType, patches: Patches, settings: Settings) -> None:
    library = module.__name__.partition(".")[0]
    writer_class = module.SummaryWriter
    if not settings.watch_only and (TORCH if library == "torch" else TENSORBOARDX).can_fix():
        _batch_writes(module, patches, settings)
        patches.wrap(writer_class, "add_scalar", _fast_scalar(library))
        if library == "tensorboardX":
            _cap_scalar_dict(writer_class, patches, settings)
    for method in list(vars(writer_class)):
        if method.startswith("add_") or method == "flush":
            time_calls(patches, settings, writer_class, method, "SummaryWriter")

    def create(original: Any, writer: Any, *args: Any, **kwargs: Any) -> None:
        original(writer, *args, **kwargs)
        with Boundary("placing the journal"):
            if getattr(writer, "_write_to_disk", True):
                note_writer(writer, writer._get_file_writer().get_logdir(), settings)

    patches.wrap(writer_class, "__init__", create)


def patch_tensorboardx(package: ModuleType, patches: Patches, settings: Settings) -> None:
    """The package sets its version only after importing its writer."""
    patch(package.writer, patches, settings)


def note_writer(writer: object, logdir: object, settings: Settings) -> None:
    recording = current.recording(settings)
    if writer is not None:
        recording.windows.census.include(writer)
    if "://" not in str(logdir):
        recording.place(Path(str(logdir), journal.FOLDER))
        if settings.publish:
            publish_to(recording, str(logdir))


def _batch_writes(module: ModuleType, patches: Patches, settings: Settings) -> None:
    stock = module.EventFileWriter

    def create(
        logdir: str, max_queue_size: int = 10, flush_secs: float = 120, filename_suffix: str = ""
    ) -> Any:
        if "://" in str(logdir) or not patches.active:  # Only the library can reach a bucket.
            return stock(logdir, max_queue_size, flush_secs, filename_suffix)
        return events.EventWriter.create(str(logdir), flush_secs, filename_suffix, settings)

    patches.replace(module, "EventFileWriter", create)
    patches.on_undo(events.EventHub.flush_all)


def _fast_scalar(library: str) -> Callable[..., None]:
    """Encodes the plain case itself. Anything else takes the library's own path."""
    is_tensorboardx = library == "tensorboardX"
    clean = sys.modules["tensorboardX.summary"]._clean_tag if is_tensorboardx else str
    prefix_of = functools.lru_cache(4096)(lambda tag: events.scalar_prefix(clean(tag)))

    def encode(
        writer: Any, tag: Any, scalar_value: Any, global_step: Any = None, walltime: Any = None
    ) -> bool:
        files = writer.file_writer
        stream = getattr(files, "event_writer", None)
        if (
            type(stream) is not events.EventWriter
            or stream.closed
            or type(tag) is not str
            or type(scalar_value) not in _NUMBERS
            or not (
                global_step is None or (type(global_step) in _STEPS and 0 <= global_step < 2**63)
            )
        ):
            return False
        value = float(scalar_value)
        # tensorboardX warns of values that are not finite, and may log to Comet as well.
        if is_tensorboardx and (
            not math.isfinite(value)
            or getattr(files, "_default_metadata", None)
            or not (writer._comet_config or {}).get("disabled")
        ):
            return False
        at = time.time() if walltime is None else walltime
        stream.add_encoded(events.scalar_event(prefix_of(tag), value, int(global_step or 0), at))
        return True

    def add_scalar(original: Any, *args: Any, **kwargs: Any) -> None:
        try:
            if encode(*args, **kwargs):
                return
        except Exception:
            pass  # Other options, or bad arguments: the library handles both in its own way.
        original(*args, **kwargs)

    return add_scalar


def _cap_scalar_dict(writer_class: Any, patches: Patches, settings: Settings) -> None:
    capped: weakref.WeakSet[Any] = weakref.WeakSet()
    # Each point is a list of three, and a writer has many tags.
    keep = max(1, settings.history_items // 4)

    def append(original: Any, writer: Any, tag: str, *args: Any) -> None:
        if tag not in writer.scalar_dict:
            with Boundary("capping scalar_dict"):
                writer.scalar_dict[tag] = History(keep=keep, spill_dir=settings.spill_dir)
                capped.add(writer)
        original(writer, tag, *args)

    def export(original: Any, writer: Any, path: Any) -> None:
        with open(path, "w") as file:
            file.write("{")
            for position, (tag, points) in enumerate(writer.scalar_dict.items()):
                file.write(f"{', ' * bool(position)}{json.dumps(tag)}: [")
                for start in range(0, len(points), 1000):
                    file.write(", " * bool(start) + json.dumps(points[start : start + 1000])[1:-1])
                file.write("]")
            file.write("}")
        writer.scalar_dict = {}

    def restore_lists() -> None:
        for writer in list(capped):
            writer.scalar_dict = {tag: list(points) for tag, points in writer.scalar_dict.items()}

    patches.wrap(writer_class, "_SummaryWriter__append_to_scalar_dict", append)
    patches.wrap(writer_class, "export_scalars_to_json", export)
    patches.on_undo(restore_lists)
