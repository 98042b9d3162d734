"""`log_scalar`: the points that wait in memory, and the path that every one of them takes."""

from __future__ import annotations

import sys
from collections.abc import Callable
from time import perf_counter, time
from typing import Any

import numpy as np

from ...monitor.clock import Trust
from ...monitor.recording import Recording
from ...runtime.boundary import Boundary
from ...storage.codec import is_tensor
from ...storage.metrics import Series
from .watch import LOG_SCALAR

#: One call in this many is timed, and checks the cap.
_CHECK_EVERY = 61
_LONGEST_PLAIN_CALL = 2e-5  # A longer one was interrupted, and must not be multiplied.
_converting = Boundary("converting a logged value")
_checking = Boundary("spilling metrics")


class _OnDevice:
    """A copy of a tensor that is read later, off the training thread."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor.detach().clone()  # The original may be changed in place.
        self._ready = None
        if tensor.is_cuda:
            cuda = sys.modules["torch"].cuda
            self._ready = cuda.current_stream(tensor.device).record_event()

    def read(self) -> Any:
        with _converting:
            if self._ready:
                self._ready.synchronize()
            return _numbers_of(self._tensor)
        return None


def _numbers_of(tensor: Any) -> Any:
    return tensor.item() if tensor.numel() == 1 else tensor.tolist()


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if is_tensor(value):
        with _converting:
            return _numbers_of(value.detach()) if value.device.type == "cpu" else _OnDevice(value)
    return value


def resolved(values: list[Any]) -> list[Any]:
    if _OnDevice not in set(map(type, values)):
        return values
    return [value.read() if type(value) is _OnDevice else value for value in values]


class PendingPoints:
    def __init__(self, recording: Recording, when_full: Callable[[], None]) -> None:
        self._recording, self._when_full = recording, when_full
        self._source = recording.clock.source("Sacred", Trust.LOGGED)
        self._cap = recording.settings.pending_points
        self._period = min(_CHECK_EVERY, self._cap)
        self._points: dict[Any, list[Any]] = {}  # For each name: step, value, time, step...
        self.count = 0
        self.log = self._logger()

    def _logger(self) -> Callable[..., None]:
        """A closure, since attribute look-ups would be a third of its cost."""
        points, source, last_steps = self._points, self._source, self._source.steps
        period = left = self._period

        def log_scalar(metric_name: Any, value: Any, step: Any = None) -> None:
            nonlocal left
            now = time()
            if type(value) is not float:
                value = _plain(value)
            if type(step) is not int:
                step = self._step(metric_name, step)
            try:
                points[metric_name].extend((step, value, now))
            except KeyError:
                points.setdefault(metric_name, []).extend((step, value, now))
            last_steps[metric_name] = step
            left -= 1
            if left <= 0:
                left = period
                self._check(now)
            if metric_name == source.lead:
                source.tick(step)

        return log_scalar

    def _step(self, name: Any, step: Any) -> Any:
        if step is None:
            return self._source.steps.get(name, -1) + 1
        step = _plain(step)
        return step.read() if type(step) is _OnDevice else step  # The next step builds on it.

    def _check(self, began: float) -> None:
        with _checking:
            seconds = max(0.0, min(time() - began, _LONGEST_PLAIN_CALL)) * self._period
            self.count += self._period
            if self.count >= self._cap:
                began = perf_counter()
                self._when_full()
                seconds += perf_counter() - began
            self._recording.windows.add_call(LOG_SCALAR, seconds)

    def as_point(self, name: Any, value: Any, step: Any) -> tuple[Any, Any, Any]:
        step = self._source.steps[name] = self._step(name, step)
        return name, step, resolved([_plain(value)])[0]

    def add(self, name: Any, step: Any, value: Any, at: float) -> None:
        """A point that was logged elsewhere, and says nothing of this process's pace."""
        self._points.setdefault(name, []).extend((step, value, at))

    def take(self) -> list[Series]:
        """Safe beside `log` on other threads: each list operation is atomic."""
        self.count, batch = 0, []
        for name, flat in list(self._points.items()):
            if length := len(flat):
                taken = flat[:length]
                del flat[:length]
                batch.append(Series(name, taken[0::3], resolved(taken[1::3]), taken[2::3]))
        return batch
