"""Chooses how each observer of a run is served."""

from __future__ import annotations

import datetime
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

from sacred.observers import FileStorageObserver, MongoObserver, QueueObserver, RunObserver
from sacred.observers.mongo import QueueCompatibleMongoObserver

from ...errors import InputError
from ...runtime.boundary import Boundary, warn

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ...monitor.recording import Recording
    from ...runtime.patches import Patches
    from ...storage.metrics import Series
    from ...storage.output import OutputEdit
    from .watch import PartTimer

_BEAT_METHODS = ("log_metrics", "heartbeat_event")


class Beat(NamedTuple):
    info: dict[Any, Any]
    captured_out: str
    time: datetime.datetime
    result: Any
    verify_seconds: float
    last: bool


class Destination:
    needs_whole_output = False

    def add_metrics(self, batch: Sequence[Series]) -> None:
        raise NotImplementedError

    def add_output(self, edit: OutputEdit) -> None:
        """For a destination that does not take the whole text at each beat."""

    def beat(self, beat: Beat) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Finish what is written locally."""

    def upload(self) -> None:
        """Finish what is sent elsewhere."""


def behind_queue(observer: Any) -> Any:
    return observer._covered_observer if isinstance(observer, QueueObserver) else observer


def destinations_of(
    run: Any, patches: Patches, recording: Recording, timer: PartTimer
) -> list[Destination]:
    from .to_files import FileDestination
    from .to_others import OtherDestination, QueuedDestination

    destinations: list[Destination] = []
    known: list[Any] = []
    for outer in run.observers:
        observer = behind_queue(outer)
        if _is_stock(observer, RunObserver):
            continue
        if _is_stock(observer, FileStorageObserver, "save_json", "save_cout"):
            destinations.append(FileDestination(observer, patches, recording, timer))
        elif _is_stock_mongo(observer):
            from .to_mongo import MongoDestination

            destinations.append(MongoDestination(observer, patches, recording, timer))
        else:
            kind = OtherDestination if observer is outer else QueuedDestination
            destinations.append(kind(run, outer, recording.settings, timer))
            continue
        known.append(outer)
        if observer is not outer:
            _bypass_queue(outer, observer, patches)

    def safe_call(original: Any, observer: Any, method: str, **kwargs: Any) -> None:
        """One failed artifact does not end an observer whose writes are retried."""
        original(observer, method, **kwargs)
        run._failed_observers[:] = [
            failed for failed in run._failed_observers if not any(failed is k for k in known)
        ]

    patches.wrap(run, "_safe_call", safe_call)
    return destinations


def _is_stock(observer: Any, stock: type, *more: str) -> bool:
    """A subclass that changes how a beat is saved is not known, and gets the stock calls."""
    return isinstance(observer, stock) and all(
        getattr(type(observer), name) is getattr(stock, name) and name not in vars(observer)
        for name in (*_BEAT_METHODS, *more)
    )


def _is_stock_mongo(observer: Any) -> bool:
    stocks = (MongoObserver, QueueCompatibleMongoObserver)
    if not any(_is_stock(observer, stock, "save", "final_save") for stock in stocks):
        return False
    collection = getattr(sys.modules.get("pymongo.collection"), "Collection", None)
    return type(observer.runs) is collection and type(observer.metrics) is collection


def _bypass_queue(queue: Any, observer: Any, patches: Patches) -> None:
    """The guard already writes in the background, and retries."""
    for event in ("completed", "interrupted", "failed", "resource", "artifact"):
        patches.replace(queue, f"{event}_event", getattr(observer, f"{event}_event"))
    queue._stop_worker_event.set()


def warn_of_silent_servers(run: Any) -> None:
    """Sacred waits 30 s for a server in silence. It still does, but the user hears why."""
    for observer in filter(_is_stock_mongo, map(behind_queue, run.observers)):
        from ...storage.mongo.connection import require_server

        with Boundary("looking for the MongoDB server"):
            try:
                require_server(observer.runs)
            except InputError as error:
                warn(str(error))
