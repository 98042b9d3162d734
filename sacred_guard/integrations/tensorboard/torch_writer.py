"""torch's `SummaryWriter`. Only the queue and the thread beneath it are replaced."""

from __future__ import annotations

import os
import sys
from types import ModuleType
from typing import Any

from ...runtime.patches import Patches
from ...runtime.settings import Settings
from ...storage import backlog
from ...storage.event_file import EventFile
from ...storage.events import frame
from .._calls import Record
from . import TORCH
from .short_path import shorten_add_scalar
from .stock import are_bound_to, stock_function
from .watching import report_folders, time_writer


def patch(module: ModuleType, patches: Patches, settings: Settings) -> None:
    report_folders(module.SummaryWriter, patches, settings)
    record = time_writer(module.SummaryWriter, "torch SummaryWriter", patches, settings)
    if not settings.watch_only and TORCH.can_fix():
        _fix(module, record, patches, settings)


def _fix(module: Any, record: Record, patches: Patches, settings: Settings) -> None:
    beneath: Any = sys.modules["tensorboard.summary.writer.event_file_writer"]
    summary: Any = sys.modules["torch.utils.tensorboard.summary"]
    threaded = beneath._AsyncWriter
    if not all(stock_function(threaded, name) for name in ("__init__", "write", "flush", "close")):
        return
    write_record = stock_function(beneath.RecordWriter, "write")
    scalar, make_np = stock_function(module, "scalar"), stock_function(summary, "make_np")
    skipped = {
        stock_function(module.SummaryWriter, "_get_file_writer"),
        stock_function(module.FileWriter, "add_summary"),
        stock_function(module.FileWriter, "add_event"),
        stock_function(beneath.EventFileWriter, "add_event"),
        write_record,
    }

    def choose_writer(records: Any, max_queue_size: int = 20, flush_secs: float = 120) -> Any:
        file = _take_over(records._writer, flush_secs, settings) if patches.active else None
        if file is None:
            return threaded(records, max_queue_size, flush_secs)
        records._writer = file
        return _DirectWriter(records, write_record)

    def file_behind(writer: Any) -> EventFile | None:
        files: Any = getattr(writer, "file_writer", None)
        events: Any = getattr(files, "event_writer", None)
        direct = getattr(events, "_async_writer", None)
        if type(direct) is not _DirectWriter or direct._closed or writer.all_writers is None:
            return None
        methods = (
            writer._get_file_writer,
            files.add_summary,
            files.add_event,
            events.add_event,
            direct._writer.write,
        )
        is_intact = module.scalar is scalar and summary.make_np is make_np
        return direct.file if is_intact and are_bound_to(methods, skipped) else None

    patches.replace(beneath, "_AsyncWriter", choose_writer)
    patches.on_undo(backlog.drain_all)
    shorten_add_scalar(patches, module.SummaryWriter, record, file_behind, keeps_tag=bool)


def _take_over(gfile: Any, flush_secs: float, settings: Settings) -> EventFile | None:
    """None for a bucket, or any other file that only the library can reach."""
    if type(getattr(gfile, "fs", None)).__name__ == "LocalFileSystem":
        return EventFile(os.fsdecode(gfile.filename), settings, by_path=True)
    # Where TensorFlow is installed, TensorBoard uses its files, which stay open.
    if type(gfile).__module__.startswith("tensorflow.") and "://" not in gfile.name:
        return EventFile(gfile.name, settings, by_path=False, sync_seconds=flush_secs)
    return None


class _DirectWriter:
    """Does the job of TensorBoard's `_AsyncWriter`, whose attribute names it keeps."""

    def __init__(self, records: Any, write_record: object) -> None:
        self.file: EventFile = records._writer
        self._writer = records
        self._closed = False
        self._write_record = write_record

    def write(self, bytestring: bytes) -> None:
        self._require_open()
        if are_bound_to([self._writer.write], [self._write_record]):
            self.file.write(frame(bytestring))  # The library's checksum is in pure Python.
        else:
            self._writer.write(bytestring)

    def flush(self) -> None:
        self._require_open()
        self._writer.flush()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._writer.close()

    def _require_open(self) -> None:
        if self._closed:
            raise OSError("Writer is closed")
