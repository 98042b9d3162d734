"""Patches tensorboardX's `SummaryWriter`, replacing its queue, its thread and its open file."""

from __future__ import annotations

import atexit
import copy
import inspect
import io
import os
import re
from types import ModuleType, SimpleNamespace
from typing import Any

from ...runtime.patches import Patches
from ...runtime.settings import Settings
from ...storage.events import backlog
from ...storage.events.appender import EventAppender
from ...storage.events.encoding import frame
from .._calls import Record
from . import known_code
from .no_queue import NO_LOCK, NoQueue
from .scalar_dict import cap_scalar_dict
from .short_path import shorten_add_scalar
from .stock import are_bound_to, is_known, stock_function
from .watching import report_folders, time_writer

#: The library rewrites any other tag, and logs that it has.
_CLEAN_TAG = re.compile(r"[-\w.][-/\w.]*")


def patch(package: ModuleType, patches: Patches, settings: Settings) -> None:
    writer_class = package.writer.SummaryWriter
    report_folders(writer_class, patches, settings)
    record = time_writer(writer_class, "tensorboardX SummaryWriter", patches, settings)
    if not settings.watch_only and is_known(*known_code.TENSORBOARDX):
        _write_directly(package, patches, settings)
        _shorten(package, record, patches)
        cap_scalar_dict(writer_class, patches, settings)


def _write_directly(package: Any, patches: Patches, settings: Settings) -> None:
    beneath, files = package.event_file_writer, package.record_writer
    stock_records = beneath.RecordWriter
    write_record = stock_function(stock_records, "write")
    if not stock_function(beneath.EventFileWriter, "__init__") or type(stock_records) is not type:
        return

    def is_plain_file(path: object) -> bool:
        return (
            type(path) is str
            and path.partition(":")[0] not in files.REGISTERED_FACTORIES
            and stock_function(files, "open_file") is not None
            and stock_function(stock_records, "__init__") is not None
        )

    class RecordWriter(stock_records):  # type: ignore[misc, valid-type]
        def __init__(self, path: Any) -> None:
            if is_plain_file(path):
                # Two writers that are made within a second get the same file name. The library
                # lets the second erase the first one's events, and this appends to them.
                self.path, self._writer = path, EventAppender(path, settings, by_path=False)
            else:
                super().__init__(path)

        def write(self, data: bytes) -> None:
            if type(self._writer) is not EventAppender:
                super().write(data)
            elif stock_records.write is write_record:
                self._writer.write(frame(data))
            else:  # The library writes a record in four pieces, which must not come apart.
                gathering: Any = copy.copy(self)
                gathering._writer = io.BytesIO()
                stock_records.write(gathering, data)
                self._writer.write(gathering._writer.getvalue())

    def create(
        original: Any,
        writer: Any,
        logdir: Any,
        max_queue_size: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        if not is_plain_file(logdir) or beneath.RecordWriter is not RecordWriter:
            original(writer, logdir, max_queue_size, flush_secs, filename_suffix)
            return
        beneath.directory_check(logdir)
        events = beneath.EventsWriter(os.path.join(logdir, "events"), filename_suffix)
        events._lock = NO_LOCK
        events._py_recordio_writer._writer.sync_seconds = flush_secs
        writer._logdir, writer._flush_secs, writer._closed = logdir, flush_secs, False
        writer._event_queue = writer._worker = NoQueue(lambda event: events.write_event(event))
        writer._ev_writer = events

    patches.replace(beneath, "RecordWriter", RecordWriter)
    patches.wrap(beneath.EventFileWriter, "__init__", create)
    patches.replace(package.writer, "atexit", SimpleNamespace(register=_close_at_exit))
    patches.on_undo(backlog.drain_all)


def _close_at_exit(cleanup: Any) -> None:
    """Have a `FileWriter` closed at exit only if it has a queue to empty.

    The library's `cleanup` would keep a writer that the program has dropped, with its descriptor.
    """
    events = inspect.getclosurevars(cleanup).nonlocals["self"].event_writer
    if type(getattr(events, "_event_queue", None)) is not NoQueue:
        atexit.register(cleanup)


def _shorten(package: Any, record: Record, patches: Patches) -> None:
    module, summary, beneath = package.writer, package.summary, package.event_file_writer
    records = package.record_writer.RecordWriter
    scalar, write_record = stock_function(module, "scalar"), stock_function(records, "write")
    clean_tag, make_np = stock_function(summary, "_clean_tag"), stock_function(summary, "make_np")
    skipped = {
        stock_function(module.SummaryWriter, "_get_file_writer"),
        stock_function(module.SummaryWriter, "_get_comet_logger"),
        stock_function(module.CometLogger, "log_metric"),
        stock_function(module.FileWriter, "add_summary"),
        stock_function(module.FileWriter, "add_event"),
        stock_function(beneath.EventFileWriter, "add_event"),
        stock_function(beneath.EventsWriter, "write_event"),
        stock_function(beneath.EventsWriter, "_write_serialized_event"),
        beneath.RecordWriter.write,
    }

    def file_behind(writer: Any) -> EventAppender | None:
        files, comet = writer.file_writer, writer._comet_logger
        events = files.event_writer
        if (
            type(events._event_queue) is not NoQueue
            or comet._logging is not False
            or getattr(files, "_default_metadata", None)
            or writer.all_writers is None
            or not writer._write_to_disk
        ):
            return None
        inner = events._ev_writer
        methods = (
            writer._get_file_writer,
            writer._get_comet_logger,
            comet.log_metric,
            files.add_summary,
            files.add_event,
            events.add_event,
            inner.write_event,
            inner._write_serialized_event,
            inner._py_recordio_writer.write,
        )
        is_intact = (
            module.scalar is scalar
            and summary._clean_tag is clean_tag
            and summary.make_np is make_np
            and records.write is write_record
            and are_bound_to(methods, skipped)
        )
        return inner._py_recordio_writer._writer if is_intact else None

    shorten_add_scalar(patches, module.SummaryWriter, record, file_behind, _CLEAN_TAG.fullmatch)
