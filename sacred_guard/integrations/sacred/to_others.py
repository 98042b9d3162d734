"""Serves observers that the guard does not know, with exactly the calls that Sacred makes."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

from ...runtime.settings import Settings
from ...storage.changes.metrics import NewPoints, as_stock
from ...storage.history.spill import Chunk
from .destinations import Beat, Destination
from .watch import PartTimer, observer_part


class OtherDestination(Destination):
    is_foreign = True

    def __init__(self, run: Any, observer: Any, settings: Settings, timer: PartTimer) -> None:
        self._run, self._observer, self._settings, self._timer = run, observer, settings, timer
        self._waiting: list[Sequence[NewPoints] | Chunk] = []

    def add_metrics(self, batch: Sequence[NewPoints]) -> None:
        """Keep the first batch since the last beat in memory, and any others on disk."""
        if self._waiting:
            self._waiting.append(Chunk(list(map(tuple, batch)), self._settings.spill_dir))
        else:
            self._waiting.append(batch)

    def _take(self, batches: int) -> dict[Any, dict[str, Any]]:
        taken = self._waiting[:batches]
        del self._waiting[: len(taken)]
        loaded = (batch.load() if isinstance(batch, Chunk) else batch for batch in taken)
        return as_stock([NewPoints(*series) for batch in loaded for series in batch])

    def _call(self, method: str, **arguments: Any) -> None:
        with self._timer.part(observer_part(self._observer, method)):
            self._run._safe_call(self._observer, method, **arguments)

    def beat(self, beat: Beat) -> None:
        self._call("log_metrics", metrics_by_name=self._take(len(self._waiting)), info=beat.info)
        self._heartbeat(beat)

    def _heartbeat(self, beat: Beat) -> None:
        self._call(
            "heartbeat_event",
            info=beat.info,
            captured_out=beat.captured_out,
            beat_time=beat.time,
            result=beat.result,
        )


class QueuedDestination(OtherDestination):
    """Serves a `QueueObserver`, whose backlog it caps.

    While the backlog is full, metrics wait on disk and beats are passed over. A beat carries the
    whole state, so the next one makes up for it.
    """

    def beat(self, beat: Beat) -> None:
        queue, limit = self._observer._queue, self._settings.queue_backlog
        while self._waiting and (beat.last or queue.qsize() < limit):
            self._queue_metrics(self._take(1), beat.info)
        if beat.last or queue.qsize() < limit:
            self._heartbeat(beat)

    def _queue_metrics(self, by_name: dict[Any, dict[str, Any]], info: dict[Any, Any]) -> None:
        from sacred.observers.queue import WrappedEvent

        covered = self._observer._covered_observer
        # Sacred queues a call of three arguments, on which an ordinary observer fails for ever.
        if list(inspect.signature(covered.log_metrics).parameters)[:1] == ["metrics_by_name"]:
            self._observer._queue.put(WrappedEvent("log_metrics", [by_name, info], {}))
        else:
            self._call("log_metrics", metrics_by_name=by_name, info=info)
