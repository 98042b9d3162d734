"""Observers that guard the runs they are added to, with no global patch."""

from __future__ import annotations

import sys
from typing import Any

from sacred.observers import FileStorageObserver, MongoObserver, RunObserver
from sacred.run import Run

from ...monitor.session import can_guard
from ...runtime.boundary import Boundary
from ...runtime.settings import Settings
from ...stacks.frames import frames_from
from ...storage.mongo.connection import require_server
from .guarded_run import attach


def _attach_to_calling_run(settings: Settings) -> None:
    """Guard the run that is calling, since Sacred does not tell an observer its run."""
    if not can_guard():
        return
    with Boundary("attaching to a Sacred run"):
        for frame in frames_from(sys._getframe()):
            if frame.f_code.co_name == "_emit_started" and isinstance(frame.f_locals["self"], Run):
                attach(frame.f_locals["self"], settings)
                return


class GuardObserver(RunObserver):  # type: ignore[misc]
    """Guards each run of its experiment. It takes the guard's settings as keywords."""

    priority = 10**6  # First, and it leaves the run's id to the others.

    def __init__(self, **settings: Any) -> None:
        self.guard_settings = Settings.load(**settings)
        self.chosen_settings = settings

    def started_event(self, *args: Any, **kwargs: Any) -> None:
        _attach_to_calling_run(self.guard_settings)


class GuardedFileStorageObserver(FileStorageObserver):  # type: ignore[misc]
    """A `FileStorageObserver` whose heartbeat costs only what is new."""

    def started_event(self, *args: Any, **kwargs: Any) -> Any:
        _attach_to_calling_run(Settings.load())
        return super().started_event(*args, **kwargs)


class GuardedMongoObserver(MongoObserver):  # type: ignore[misc]
    """A `MongoObserver` with no limit on size, which outlasts an outage."""

    def started_event(self, *args: Any, **kwargs: Any) -> Any:
        if can_guard():
            require_server(self.runs)
        _attach_to_calling_run(Settings.load())
        return super().started_event(*args, **kwargs)
