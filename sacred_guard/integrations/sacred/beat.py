"""The heartbeat with the fixes on: it handles only what is new, and sees the run to its end.

None of its work is done on the main thread, where a signal handler could leave it half done.
"""

from __future__ import annotations

import datetime
import math
import threading
import time
from collections.abc import Callable
from typing import Any

from ...monitor.recording import Recording
from ...runtime import lifetime
from ...runtime.boundary import Boundary, report_problem
from ...runtime.job_queue import JobQueue
from ...runtime.patches import Patches
from ...runtime.threads import sheltered
from ...storage.changes.metrics import as_stock
from ...storage.changes.output import FilteredOutput
from ...storage.files.disk import PATIENCE_SECONDS
from ...system import own_buffers
from .capture import Capture
from .children import ChildInbox
from .destinations import Beat, Destination
from .pending import PendingPoints
from .selection import DestinationSelector
from .stock import is_stock, observer_class
from .watch import OUTPUT_PART, PartTimer

#: The share of a beat's interval that goes to finding edits among the old items of `info`.
_VERIFY_SHARE = 0.0005


def can_replace_heartbeat(run: Any) -> bool:
    """Whether all that the guard would skip is still Sacred's own. If not, say so."""
    from sacred.metrics_logger import MetricsLogger
    from sacred.run import Run

    skipped = ("_emit_heartbeat", "_get_captured_output", "_safe_call")
    if is_stock(run, Run, *skipped) and is_stock(run._metrics, MetricsLogger, "get_last_metrics"):
        return True
    report_problem(
        "a changed heartbeat", "other code has changed Sacred's heartbeat, so it is only watched"
    )
    return False


class IncrementalHeartbeat:
    def __init__(self, run: Any, patches: Patches, recording: Recording) -> None:
        from sacred.utils import apply_backspaces_and_linefeeds

        self._run, self._settings, self._home = run, recording.settings, lifetime.Home()
        self._timer = PartTimer(recording)
        self._gathering, self._beating = threading.RLock(), threading.RLock()
        self._stopping = self._completed = False
        self._finished: list[Destination] = []
        self._in_observer_since = math.inf
        self._inbox = ChildInbox()
        self._pending = PendingPoints(run._metrics, recording, self._spill)
        self._output = FilteredOutput(math.inf, apply_backspaces_and_linefeeds)
        self._capture = Capture(run._output_file, self._spill)
        self._spiller = JobQueue("spill")
        self._selector = DestinationSelector(run, patches, recording, self._timer)
        self._selector.update()
        self._patch(patches)

    def _patch(self, patches: Patches) -> None:
        """Take over the run. Saving is patched first, so an interrupt here loses nothing."""
        run, logger = self._run, self._run._metrics
        patches.wrap(run, "_stop_heartbeat", self._stop)
        patches.wrap(run, "_safe_call", self._safe_call)
        patches.replace(run, "_emit_heartbeat", self._emit)
        patches.replace(run, "_get_captured_output", self._update_captured_out)
        patches.replace(logger, "get_last_metrics", lambda: sheltered(self._take_as_stock))
        patches.on_undo(lifetime.after_fork(self._become_child))
        self._pending.add_from_queue(logger)
        if "log_scalar_metric" not in vars(logger):  # Somebody else's patch still fills the queue.
            patches.replace(logger, "log_scalar_metric", self._pending.log)
        self._capture.begin(patches)

    def _safe_call(self, original: Any, obs: Any, method: str, **kwargs: Any) -> None:
        """Call an observer, and keep it after a failure if its writes are retried."""
        original(obs, method, **kwargs)
        failed = self._run._failed_observers
        if failed and failed[-1] is obs and self._selector.retries_writes_of(obs):
            failed.pop()

    def _take_as_stock(self) -> list[Any]:
        """Hand the waiting points to the caller instead of the observers, as Sacred does."""
        from sacred.metrics_logger import ScalarMetricLogEntry

        with self._gathering:
            self._pending.add_from_queue(self._run._metrics)
            by_name = as_stock(self._pending.take())
        entries = [
            ScalarMetricLogEntry(name, *point)
            for name, series in by_name.items()
            for point in zip(series["steps"], series["timestamps"], series["values"])
        ]
        return sorted(entries, key=lambda entry: entry.timestamp)

    def _update_captured_out(self) -> None:
        if self._home.is_here:
            with Boundary("saving captured output"):
                # The points wait for their beat, as an observer may be added before it.
                sheltered(lambda: self._gather(with_points=False))
                self._run.captured_out = self._output.tail()

    def _spill(self) -> None:
        """Start to save what waits. The thread that logs first waits for the last spill."""
        if self._home.is_here and self._spiller.wait(4 * PATIENCE_SECONDS):
            self._pending.count = 0
            self._spiller.submit(self._gather)

    def _gather(self, *, last: bool = False, with_points: bool = True) -> None:
        """Move the waiting points and output on to the destinations."""
        with self._gathering:
            if self._finished:
                return
            with Boundary("reading the run's observers"):
                self._follow_observers()
            self._pending.add_from_queue(self._run._metrics)
            for points, texts in self._inbox.receive(last=last):
                for point in points:
                    self._pending.add(*point)
                self._capture.texts.extend(texts)
                self._pass_on_metrics(last=False)
            if with_points:
                self._pass_on_metrics(last=last)
            with self._timer.part(OUTPUT_PART), Boundary("saving captured output"):
                for text in filter(None, self._capture.take(last=last)):
                    self._pass_on_output(text, last=False)
                if last:
                    self._pass_on_output("", last=True)

    def _follow_observers(self) -> None:
        dismissed = self._selector.update()
        # The whole text stays in memory if nothing else has it, or if an observer expects it.
        foreign = [destination.is_foreign for destination in self._selector.destinations]
        is_saved = foreign and not any(foreign)
        self._output.tail_chars = self._settings.output_tail_chars if is_saved else math.inf
        for observer in dismissed:
            if isinstance(observer, observer_class("FileStorageObserver")):
                observer.cout_write_cursor = len(self._output.tail())  # Sacred goes on from there.

    def _pass_on_metrics(self, *, last: bool) -> None:
        with self._timer.part("encoding the new metrics"):
            if batch := self._pending.take(last=last):
                self._each("saving metrics", lambda destination: destination.add_metrics(batch))

    def _pass_on_output(self, text: str, *, last: bool) -> None:
        edit = self._output.feed(text, self._run.captured_out_filter, last=last)
        self._each("saving output", lambda destination: destination.add_output(edit))

    def _each(self, place: str, action: Callable[[Destination], object]) -> None:
        for destination in self._selector.destinations:
            with Boundary(place):
                action(destination)

    def _emit(self) -> None:
        if not self._home.is_here:
            return  # What a forked child logs is saved by its parent.
        if threading.current_thread() is self._run._heartbeat:
            self._beat(exact=False)
        else:
            self.save_so_far()

    def save_so_far(self) -> None:
        """Make a beat for the program, and return once everything is written."""
        sheltered(lambda: self._beat(exact=True))

    def _beat(self, *, exact: bool) -> None:
        with self._beating, Boundary("beating"):
            if not self._completed:
                last = self._stopping
                self._deliver(self._prepare(exact=exact, last=last), self._selector.destinations)
                self._completed = last

    def _prepare(self, *, exact: bool, last: bool) -> Beat:
        run, now = self._run, datetime.datetime.now(datetime.timezone.utc).replace(tzinfo=None)
        self._gather(last=last)
        run.captured_out = own_buffers.counting(self._output.tail)
        verify_seconds = math.inf if exact else _VERIFY_SHARE * run.beat_interval
        return Beat(run.info, run.captured_out, now, run.result, verify_seconds, last)

    def _deliver(self, beat: Beat, destinations: list[Destination]) -> None:
        unsettled: list[Destination] = []
        for destination in destinations:
            if destination in self._finished:
                continue
            if beat.last:
                self._finished.append(destination)
            if destination.is_foreign:  # It may read what the earlier observers have written.
                _settle(unsettled)
                self._in_observer_since = time.monotonic()
            with Boundary("saving a heartbeat"):
                destination.beat(beat)
            self._in_observer_since = math.inf
            unsettled.append(destination)
        if beat.last or beat.verify_seconds == math.inf:
            _settle(unsettled)

    def _stop(self, original: Any) -> None:
        """Stop the heartbeat and await its last beat, which Sacred gives only two seconds."""
        self._stopping = True
        original()
        if self._home.is_here:
            sheltered(self.save_everything)

    def save_everything(self) -> None:
        """See to it that the last beat is made, even if an observer is stuck in an earlier one."""
        self._stopping = True
        while not self._completed:
            if self._beating.acquire(timeout=PATIENCE_SECONDS):
                try:
                    self._beat(exact=True)
                finally:
                    self._completed = True
                    self._beating.release()
            elif time.monotonic() - self._in_observer_since > self._settings.exit_wait_seconds:
                report_problem("last beat", "an observer is stuck, so the run ends without it")
                with Boundary("beating"):
                    beat = self._prepare(exact=True, last=True)
                    own = [d for d in self._selector.destinations if not d.is_foreign]
                    self._deliver(beat, own)
                self._completed = True

    def close(self, before_upload: Callable[[], None]) -> None:
        """End the files, then the journal, which tells of their losses, and then the upload."""
        self.save_everything()
        self._spiller.close()
        self._each("finishing the run's files", lambda destination: destination.close())
        before_upload()
        self._each("finishing the upload", lambda destination: destination.upload())
        self._capture.close()
        self._inbox.close()

    def _become_child(self) -> None:
        """Send a forked child's log to its parent, which also saves what was waiting."""
        logger = self._run._metrics

        def log_scalar_metric(metric_name: Any, value: Any, step: Any = None) -> None:
            self._inbox.send_point(*self._pending.as_point(metric_name, value, step))

        if vars(logger).get("log_scalar_metric") is self._pending.log:
            logger.log_scalar_metric = log_scalar_metric
        self._gathering = threading.RLock()
        self._capture.send_to(self._inbox.send_text)


def _settle(destinations: list[Destination]) -> None:
    while destinations:
        with Boundary("waiting for a heartbeat's writes"):
            destinations.pop(0).settle()
