"""Chooses how each observer of a run is served, anew at each beat, as Sacred reads them anew."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple, Optional

from ...model.errors import InputError
from ...monitor.recording import Recording
from ...runtime.boundary import Boundary, warn
from ...runtime.patches import Patches
from ...storage.mongo.connection import require_server
from .destinations import Destination
from .stock import is_stock, observer_class
from .to_files import FileDestination
from .to_mongo import mongo_destination
from .to_others import OtherDestination, QueuedDestination
from .watch import PartTimer

_BEAT_METHODS = ("log_metrics", "heartbeat_event")
_FILE_METHODS = (*_BEAT_METHODS, "save_json", "save_cout")
_MONGO_METHODS = (*_BEAT_METHODS, "save", "final_save")
_QUEUED_KINDS = ("completed", "interrupted", "failed", "resource", "artifact")
_QUEUED_EVENTS = [f"{kind}_event" for kind in _QUEUED_KINDS]

Make = Callable[[Any, Patches, Recording, PartTimer], Optional[Destination]]


class _Served(NamedTuple):
    listed: Any  # What `run.observers` holds, which may be a queue around the observer.
    destination: Destination
    patches: Patches


class DestinationSelector:
    def __init__(self, run: Any, patches: Patches, recording: Recording, timer: PartTimer) -> None:
        self._run, self._recording, self._timer = run, recording, timer
        self._served: dict[int, _Served] = {}
        self._patches = patches
        patches.on_undo(self._unpatch)

    @property
    def destinations(self) -> list[Destination]:
        """The destinations, in the order in which Sacred calls their observers."""
        return [served.destination for served in self._served.values()]

    def retries_writes_of(self, observer: Any) -> bool:
        served = self._served.get(id(observer))
        return served is not None and not served.destination.is_foreign

    def update(self) -> list[Any]:
        """Follow `run.observers`, and return those that have been handed back to Sacred."""
        dismissed, base = [], observer_class("RunObserver")
        listed = {id(observer): observer for observer in list(self._run.observers)}
        for key, served in list(self._served.items()):
            if key not in listed or not self._still_fits(served):
                del self._served[key]
                self._dismiss(served)
                dismissed.append(behind_queue(served.listed))
        for key, observer in listed.items():
            if key not in self._served and not is_stock(observer, base, *_BEAT_METHODS):
                self._served[key] = self._serve(observer)
        self._served = {key: self._served[key] for key in listed if key in self._served}
        return dismissed

    def _still_fits(self, served: _Served) -> bool:
        if served.destination.is_foreign:
            return True
        is_known = _maker_for(behind_queue(served.listed)) is not None
        return is_known and served.destination.still_serves()

    def _serve(self, listed: Any) -> _Served:
        observer, patches = behind_queue(listed), Patches()
        if make := _maker_for(observer):
            with Boundary(f"taking over the writes of {type(observer).__name__}"):
                if destination := make(observer, patches, self._recording, self._timer):
                    if observer is not listed:
                        _bypass_queue(listed, observer, self._patches)
                    return _Served(listed, destination, patches)
            patches.undo()
        is_queue_working = observer is not listed and not listed._stop_worker_event.is_set()
        kind = QueuedDestination if is_queue_working else OtherDestination
        called = listed if is_queue_working else observer
        other = kind(self._run, called, self._recording.settings, self._timer)
        return _Served(listed, other, patches)

    def _dismiss(self, served: _Served) -> None:
        with Boundary("handing an observer back to Sacred"):
            served.destination.hand_back()
            served.destination.close()
            served.destination.upload()
        served.patches.undo()

    def _unpatch(self) -> None:
        for served in self._served.values():
            served.patches.undo()


def behind_queue(observer: Any) -> Any:
    """Return the observer inside a working, unchanged `QueueObserver`, or else the one given."""
    queue = observer_class("QueueObserver")
    is_plain_queue = is_stock(observer, queue, *_BEAT_METHODS) and all(
        getattr(type(observer), name) is getattr(queue, name) for name in _QUEUED_EVENTS
    )
    return observer._covered_observer if is_plain_queue and observer._queue else observer


def _maker_for(observer: Any) -> Make | None:
    """Return what makes the observer's destination, or None if it must get the stock calls."""
    if is_stock(observer, observer_class("FileStorageObserver"), *_FILE_METHODS):
        return FileDestination if observer.dir and observer.run_entry else None
    return mongo_destination if _is_stock_mongo(observer) and observer.run_entry else None


def _is_stock_mongo(observer: Any) -> bool:
    kinds = map(observer_class, ["MongoObserver", "QueueCompatibleMongoObserver"])
    if not any(is_stock(observer, kind, *_MONGO_METHODS) for kind in kinds):
        return False
    collection = getattr(sys.modules.get("pymongo.collection"), "Collection", None)
    return type(observer.runs) is collection and type(observer.metrics) is collection


def _bypass_queue(queue: Any, observer: Any, patches: Patches) -> None:
    """Send events straight to the observer, as the guard itself queues and retries the writes."""
    for name in _QUEUED_EVENTS:
        patches.replace(queue, name, getattr(observer, name))
    queue._stop_worker_event.set()


def warn_of_silent_servers(run: Any) -> None:
    """Tell the user at once why a server cannot be used, for which Sacred waits 30 s in silence."""
    queue = observer_class("QueueObserver")
    observers = (each._covered_observer if type(each) is queue else each for each in run.observers)
    for observer in filter(_is_stock_mongo, observers):
        with Boundary("looking for the MongoDB server"):
            try:
                require_server(observer.runs)
            except InputError as error:
                warn(str(error))
