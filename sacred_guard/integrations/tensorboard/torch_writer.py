"""Patches torch's `SummaryWriter`, replacing only the queue and the thread beneath it."""

from __future__ import annotations

import os
import sys
from types import ModuleType
from typing import Any

from ...runtime.patches import Patches
from ...runtime.settings import Settings
from ...storage.events import backlog
from ...storage.events.appender import EventAppender
from ...storage.events.encoding import frame
from .._calls import Record
from . import known_code
from .no_queue import NO_LOCK, NoQueue
from .short_path import shorten_add_scalar
from .stock import are_bound_to, is_known, stock_function
from .watching import report_folders, time_writer


def patch(module: ModuleType, patches: Patches, settings: Settings) -> None:
    report_folders(module.SummaryWriter, patches, settings)
    record = time_writer(module.SummaryWriter, "torch SummaryWriter", patches, settings)
    if not settings.watch_only and is_known(*known_code.TORCH):
        beneath = sys.modules["tensorboard.summary.writer.event_file_writer"]
        _write_directly(beneath, patches, settings)
        _shorten(module, beneath, record, patches)


def _write_directly(beneath: Any, patches: Patches, settings: Settings) -> None:
    stock_write = {stock_function(beneath.RecordWriter, "write")}

    def create(
        original: Any,
        writer: Any,
        record_writer: Any,
        max_queue_size: int = 20,
        flush_secs: float = 120,
    ) -> None:
        def write(event: bytes) -> None:
            if are_bound_to([record_writer.write], stock_write):
                record_writer._writer.write(frame(event))  # The library's checksum is pure Python.
            else:
                record_writer.write(event)

        if file := _take_over(getattr(record_writer, "_writer", None), flush_secs, settings):
            record_writer._writer = file
            writer._writer, writer._closed, writer._lock = record_writer, False, NO_LOCK
            writer._byte_queue = writer._worker = NoQueue(write)
        else:
            original(writer, record_writer, max_queue_size, flush_secs)

    if stock_function(beneath._AsyncWriter, "__init__"):
        patches.wrap(beneath._AsyncWriter, "__init__", create)
        patches.on_undo(backlog.drain_all)


def _take_over(gfile: Any, flush_secs: float, settings: Settings) -> EventAppender | None:
    """Return an appender for the library's file, or None if only the library can reach it."""
    if type(getattr(gfile, "fs", None)).__name__ == "LocalFileSystem":
        return EventAppender(os.fsdecode(gfile.filename), settings, by_path=True)
    # Where TensorFlow is installed, TensorBoard uses its files, which stay open.
    if type(gfile).__module__.startswith("tensorflow.") and "://" not in gfile.name:
        return EventAppender(gfile.name, settings, by_path=False, sync_seconds=flush_secs)
    return None


def _shorten(module: Any, beneath: Any, record: Record, patches: Patches) -> None:
    summary: Any = sys.modules["torch.utils.tensorboard.summary"]
    scalar, make_np = stock_function(module, "scalar"), stock_function(summary, "make_np")
    skipped = {
        stock_function(module.SummaryWriter, "_get_file_writer"),
        stock_function(module.FileWriter, "add_summary"),
        stock_function(module.FileWriter, "add_event"),
        stock_function(beneath.EventFileWriter, "add_event"),
        stock_function(beneath._AsyncWriter, "write"),
        stock_function(beneath.RecordWriter, "write"),
    }

    def file_behind(writer: Any) -> EventAppender | None:
        files = writer.file_writer
        events = files.event_writer
        inner = events._async_writer
        if type(inner._byte_queue) is not NoQueue or inner._closed or writer.all_writers is None:
            return None
        methods = (
            writer._get_file_writer,
            files.add_summary,
            files.add_event,
            events.add_event,
            inner.write,
            inner._writer.write,
        )
        is_intact = module.scalar is scalar and summary.make_np is make_np
        return inner._writer._writer if is_intact and are_bound_to(methods, skipped) else None

    shorten_add_scalar(patches, module.SummaryWriter, record, file_behind, keeps_tag=bool)
