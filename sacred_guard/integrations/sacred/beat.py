"""The heartbeat with the fixes on: it handles only what is new, and sees the run to its end."""

from __future__ import annotations

import datetime
import math
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

from sacred.metrics_logger import ScalarMetricLogEntry

from ...monitor.recording import Recording
from ...runtime import lifetime
from ...runtime.boundary import Boundary, report_problem
from ...runtime.patches import Patches
from ...runtime.worker import Worker
from ...storage.disk import PATIENCE_SECONDS
from ...storage.metrics import as_stock
from ...storage.output import FilteredOutput
from .capture import Capture
from .children import ChildInbox
from .destinations import Beat, Destination, destinations_of
from .pending import PendingPoints
from .watch import OUTPUT_PART, PartTimer

#: The share of a beat's interval that goes to finding edits among the old items of `info`.
_VERIFY_SHARE = 0.002


class FixedHeartbeat:
    def __init__(self, run: Any, patches: Patches, recording: Recording) -> None:
        self._run, self._recording, self._pid = run, recording, os.getpid()
        self._timer = PartTimer(recording)
        self._gathering = threading.RLock()
        self._beating = threading.RLock()
        self._stopping = self._completed = False
        self._inbox = ChildInbox()
        self._pending = PendingPoints(recording, self._spill)
        self._destinations: list[Destination] = destinations_of(
            run, patches, recording, self._timer
        )
        # The whole text stays in memory if nothing else has it, or if an observer expects it.
        is_saved = self._destinations and not any(d.needs_whole_output for d in self._destinations)
        self._output = FilteredOutput(
            recording.settings.output_tail_chars if is_saved else math.inf
        )
        self._spiller = Worker("spill")
        self._capture = Capture(run._output_file, patches, self._spill)
        for entry in run._metrics.get_last_metrics():  # Logged before the run began.
            at = entry.timestamp.replace(tzinfo=datetime.timezone.utc).timestamp()
            self._pending.add(entry.name, entry.step, entry.value, at)
        self._log = self._pending.log
        patches.replace(run._metrics, "log_scalar_metric", self._log)
        patches.replace(run._metrics, "get_last_metrics", self._take_as_stock)
        patches.replace(run, "_emit_heartbeat", self._beat_unless_stopping)
        patches.replace(run, "_stop_heartbeat", self._stop)
        patches.replace(run, "_get_captured_output", lambda: None)  # The last beat follows it.
        _live.add(self)

    def _take_as_stock(self) -> list[Any]:
        """As in Sacred, the waiting points become the caller's, and no observer gets them."""
        with self._gathering:
            by_name = as_stock(self._pending.take())
        entries = [
            ScalarMetricLogEntry(name, *point)
            for name, series in by_name.items()
            for point in zip(series["steps"], series["timestamps"], series["values"])
        ]
        return sorted(entries, key=lambda entry: entry.timestamp)

    def _spill(self) -> None:
        """Called by the thread that logs. If the last spill is still under way, it waits."""
        if self._spiller.wait(4 * PATIENCE_SECONDS):
            self._pending.count, self._capture.buffer.room = 0, self._capture.buffer.full_room
            self._spiller.submit(self._gather)

    def _gather(self, *, last: bool = False) -> None:
        """Move the waiting points and output on to the destinations."""
        with self._gathering:
            from_children = []
            for messages in self._inbox.receive(last=last):
                for *message, at in messages:
                    if len(message) == 1:
                        from_children.append(message[0])
                    else:
                        self._pending.add(message[0], message[1], message[2], at)
                self._pass_on_metrics()
            self._pass_on_metrics()
            with self._timer.part(OUTPUT_PART), Boundary("saving captured output"):
                self._capture.buffer.texts.extend(from_children)
                for text in self._capture.take(last=last):
                    self._pass_on_output(text, last=False)
                if last:
                    self._pass_on_output("", last=True)

    def _pass_on_metrics(self) -> None:
        with self._timer.part("encoding the new metrics"):
            if batch := self._pending.take():
                self._each("saving metrics", lambda destination: destination.add_metrics(batch))

    def _pass_on_output(self, text: str, *, last: bool) -> None:
        if text or last:
            edit = self._output.feed(text, self._run.captured_out_filter, last=last)
            self._each("saving output", lambda destination: destination.add_output(edit))

    def _each(self, place: str, action: Callable[[Destination], object]) -> None:
        for destination in self._destinations:
            with Boundary(place):
                action(destination)

    def _beat_unless_stopping(self) -> None:
        if not self._stopping:
            self._beat(last=False)

    def _beat(self, *, last: bool) -> None:
        run = self._run
        with self._beating, Boundary("beating"):
            now = datetime.datetime.now(datetime.timezone.utc).replace(tzinfo=None)
            self._gather(last=last)
            run.captured_out = self._output.tail()
            verify_seconds = max(_VERIFY_SHARE * run.beat_interval, 0.0005)
            beat = Beat(run.info, run.captured_out, now, run.result, verify_seconds, last)
            self._each("saving a heartbeat", lambda destination: destination.beat(beat))

    def _stop(self) -> None:
        """Stock Sacred gives the last beat two seconds on its own thread. Here it is awaited."""
        if os.getpid() != self._pid:
            return
        self._stopping = True
        if self._run._heartbeat is not None:
            self._run._stop_heartbeat_event.set()
            self._run._heartbeat.join(max(self._recording.settings.exit_wait_seconds, 2))
        self.save_everything()

    def save_everything(self) -> None:
        self._stopping = True
        if self._completed:
            return
        if not self._beating.acquire(timeout=self._recording.settings.exit_wait_seconds):
            report_problem(
                "last beat", "an observer is stuck in a heartbeat, so it misses the last one"
            )
            self._beating = threading.RLock()
            self._destinations = [d for d in self._destinations if not d.needs_whole_output]
        else:
            self._beating.release()
        self._beat(last=True)
        self._completed = True

    def close(self, before_upload: Callable[[], None]) -> None:
        """The journal ends after the files, to tell of their losses, and before its own upload."""
        _live.discard(self)
        self._spiller.close()
        self._each("finishing the run's files", lambda destination: destination.close())
        before_upload()
        self._each("finishing the upload", lambda destination: destination.upload())
        self._capture.close()
        self._inbox.close()

    def _become_child(self) -> None:
        """After a fork. The child's copy of what was waiting is the parent's to save."""
        if getattr(self._run._metrics, "log_scalar_metric", None) is not self._log:
            return
        self._stopping = True

        def log_scalar(metric_name: Any, value: Any, step: Any = None) -> None:
            name, step, value = self._pending.as_point(metric_name, value, step)
            self._inbox.send(name, step, value)

        self._run._metrics.log_scalar_metric = log_scalar
        self._capture.buffer.write = self._inbox.send  # type: ignore[method-assign,assignment]


_live: weakref.WeakSet[FixedHeartbeat] = weakref.WeakSet()


def _after_fork() -> None:
    for heartbeat in list(_live):
        heartbeat._become_child()


lifetime.after_fork(_after_fork)
