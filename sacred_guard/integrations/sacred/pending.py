"""`log_scalar`: the points that wait in memory, and the path that every one of them takes."""

from __future__ import annotations

import datetime
import sys
from collections import defaultdict
from collections.abc import Callable
from time import perf_counter, time
from typing import Any

from ...monitor.recording import Recording
from ...monitor.updates.clock import Trust
from ...runtime.boundary import Boundary
from ...storage.changes.metrics import NewPoints
from ...storage.codec import is_tensor
from .stock import is_sacreds
from .tensors import Arriving, TensorReader
from .watch import LOG_SCALAR

#: One call in this many is timed, and checks the cap.
_CHECK_EVERY = 127
_LONGEST_PLAIN_CALL = 2e-5  # A longer one was interrupted, and must not be multiplied.
_converting = Boundary("converting a logged value")
_checking = Boundary("spilling metrics")


class PendingPoints:
    """Stands in for the queue of a run's `MetricsLogger`, whose step counters it keeps in step."""

    def __init__(self, logger: Any, recording: Recording, when_full: Callable[[], None]) -> None:
        self._logger, self._recording, self._when_full = logger, recording, when_full
        self._source = recording.clock.source("Sacred", Trust.LOGGED)
        self._source.steps = logger._metric_step_counter  # Both are the last step of each name.
        self._cap = recording.settings.pending_points
        self._period = min(_CHECK_EVERY, self._cap)
        self._numpy_scalar = sys.modules["numpy"].generic  # Sacred has loaded it.
        self._tensors = TensorReader()
        #: For each name, the step, value and time of one point after another.
        self._points: dict[Any, list[Any]] = defaultdict(list)
        self.count = 0
        self.log = self._make_log_scalar()

    def _make_log_scalar(self) -> Callable[..., None]:
        """Make `log_scalar` as a closure, since look-ups would be a third of its cost."""
        logger, points, source = self._logger, self._points, self._source
        kind, period = type(logger), self._period
        stock = kind.log_scalar_metric if is_sacreds(kind.log_scalar_metric) else None
        left = period

        def log_scalar_metric(metric_name: Any, value: Any, step: Any = None) -> None:
            nonlocal left
            now = time()
            if kind.log_scalar_metric is stock:
                if type(value) is not float:
                    value = self._plain(value)
                if type(step) is not int:
                    step = self._step(metric_name, step)
                # This one call stores the whole point, so a signal handler cannot tear it.
                points[metric_name].extend((step, value, now))
                logger._metric_step_counter[metric_name] = step
            else:
                kind.log_scalar_metric(logger, metric_name, value, step)
                step = logger._metric_step_counter.get(metric_name)
            left -= 1
            if left <= 0:
                left = period
                self._check(now)
            if metric_name == source.lead:
                source.tick(step)

        return log_scalar_metric

    def _plain(self, value: Any, *, wait: bool = False) -> Any:
        if isinstance(value, self._numpy_scalar):
            return value.item()
        if is_tensor(value):
            with _converting:
                return self._tensors.read(value, wait=wait)
        return value

    def _step(self, name: Any, step: Any) -> Any:
        if step is not None:
            step = self._plain(step, wait=True)  # The next step builds on it.
        # A tensor that cannot be read has become None, and is counted as a missing step is.
        return self._logger._metric_step_counter.get(name, -1) + 1 if step is None else step

    def _check(self, began: float) -> None:
        with _checking:
            seconds = max(0.0, min(time() - began, _LONGEST_PLAIN_CALL)) * self._period
            self.count += self._period
            if self.count >= self._cap:
                began = perf_counter()
                self._when_full()
                seconds += perf_counter() - began
            self._recording.cutter.add_call(LOG_SCALAR, seconds)

    def as_point(self, name: Any, value: Any, step: Any) -> tuple[Any, Any, Any]:
        step = self._logger._metric_step_counter[name] = self._step(name, step)
        return name, step, self._plain(value, wait=True)

    def add(self, name: Any, step: Any, value: Any, at: float) -> None:
        """Add a point that was logged elsewhere, and says nothing of this process's pace."""
        self._points[name].extend((step, value, at))

    def add_from_queue(self, logger: Any) -> None:
        """Take the points that went Sacred's own way: before the run, or through a patch."""
        for entry in type(logger).get_last_metrics(logger):
            at = entry.timestamp.replace(tzinfo=datetime.timezone.utc).timestamp()
            self.add(entry.name, entry.step, entry.value, at)

    def take(self, *, last: bool = False) -> list[NewPoints]:
        """Remove and return the points. Others may log meanwhile: each list call is atomic."""
        if last:
            self._tensors.wait_for_all(self._recording.settings.exit_wait_seconds)
        self.count, batch = 0, []
        for name, flat in list(self._points.items()):
            values = _arrived(flat[1::3], last)
            if length := 3 * len(values):
                batch.append(NewPoints(name, flat[0:length:3], values, flat[2:length:3]))
                del flat[:length]
        return batch


def _arrived(values: list[Any], last: bool) -> list[Any]:
    """Return the values before the first that is still on its way from a GPU."""
    if Arriving not in set(map(type, values)):
        return values
    arrived = []
    for value in values:
        if type(value) is Arriving and not (value.has_arrived() or last):
            break
        arrived.append(value.value if type(value) is Arriving else value)
    return arrived
