"""Tells the monitor of a writer's calls and folders. It changes nothing in the writer."""

from __future__ import annotations

from typing import Any

from ...monitor import session
from ...runtime.boundary import Boundary
from ...runtime.patches import Patches
from ...runtime.settings import Settings
from .._calls import Record, outermost, time_calls
from .curves import publish_to

_noting = Boundary("following a writer's folder")


def time_writer(writer_class: type, title: str, patches: Patches, settings: Settings) -> Record:
    """Time each method that logs, and return the function that records `add_scalar`."""
    records = {
        method: time_calls(
            patches, settings, writer_class, method, title, reads_tensors=method != "add_graph"
        )
        for method in list(vars(writer_class))
        if method.startswith("add_") or method == "flush"
    }
    return records["add_scalar"]


def report_folders(writer_class: Any, patches: Patches, settings: Settings) -> None:
    def get_file_writer(original: Any, writer: Any) -> Any:
        """Note a folder that is opened, which both libraries do here, also after `close`."""
        was_closed = getattr(writer, "file_writer", None) is None
        files = original(writer)
        if was_closed and _is_the_programs(writer):
            with _noting:
                note_opened(writer, files.get_logdir(), settings)
        return files

    def close(original: Any, writer: Any) -> Any:
        files = getattr(writer, "file_writer", None)
        result = original(writer)
        if files is not None and _is_the_programs(writer):
            with _noting:
                session.writer_closed(str(files.get_logdir()))
        return result

    patches.wrap(writer_class, "_get_file_writer", get_file_writer)
    patches.wrap(writer_class, "close", close)


def note_opened(writer: object, folder: object, settings: Settings) -> None:
    recording = session.writer_opened(settings, writer, str(folder))
    if settings.publish and "://" not in str(folder):
        publish_to(recording, str(folder))


def _is_the_programs(writer: object) -> bool:
    """Whether the writer has a folder, and is not the one that `add_hparams` makes for itself."""
    return outermost.method != "add_hparams" and getattr(writer, "_write_to_disk", True)
