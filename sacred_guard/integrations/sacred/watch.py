"""Measures a run and changes none of its behaviour."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ...monitor.recording import Recording
from ...monitor.updates.clock import Trust
from ...runtime.boundary import Boundary
from ...runtime.patches import Patches
from .stock import observer_class

LOG_SCALAR = "Run.log_scalar"
OUTPUT_PART = "captured output and its filter"
_STOCK_WORK = {
    "FileStorageObserver": ("rewrites metrics.json", "rewrites run.json"),
    "MongoObserver": ("pushes metrics", "resends info and output"),
}
_counting = Boundary("timing a log call")


class PartTimer:
    """Measures the CPU time of the parts of a beat. One inside another is not counted twice."""

    def __init__(self, recording: Recording) -> None:
        self._clock = recording.clock
        self._inner = threading.local()

    @contextmanager
    def part(self, label: str) -> Iterator[None]:
        outer_inner, self._inner.seconds = getattr(self._inner, "seconds", 0), 0
        began = time.thread_time()
        try:
            yield
        finally:
            seconds = time.thread_time() - began
            if self._clock.beating:
                self._clock.tally.beat_parts[label] += seconds - self._inner.seconds
            self._inner.seconds = outer_inner + seconds


def observer_part(observer: object, method: str) -> str:
    """Name the part of a beat that this call to an observer is."""
    name, handler = type(observer).__name__, getattr(type(observer), method, None)
    for kind, (for_metrics, for_others) in _STOCK_WORK.items():
        if handler is getattr(observer_class(kind), method, False):
            return f"{name} {for_metrics if method == 'log_metrics' else for_others}"
    return f"{name}.{method}"


def time_stock_run(run: Any, patches: Patches, recording: Recording) -> None:
    timer, logger = PartTimer(recording), run._metrics
    source = recording.clock.source("Sacred", Trust.LOGGED)
    on_instance = vars(logger).get("log_scalar_metric")

    def log_scalar_metric(metric_name: Any, *args: Any, **kwargs: Any) -> Any:
        began = time.perf_counter()
        # The class is asked at each call, because the program may patch it in mid-run.
        original = on_instance or type(logger).log_scalar_metric.__get__(logger)
        result = original(metric_name, *args, **kwargs)
        with _counting:
            recording.cutter.add_call(LOG_SCALAR, time.perf_counter() - began)
            source.mark(metric_name, logger._metric_step_counter.get(metric_name))
        return result

    def timed_as(label_of: Callable[..., str]) -> Any:
        def around(original: Any, *args: Any, **kwargs: Any) -> Any:
            with timer.part(label_of(*args, *kwargs.values())):
                return original(*args, **kwargs)

        return around

    def rewriting(observer: object) -> Callable[..., str]:
        return lambda *args: f"{type(observer).__name__} rewrites {args[-1] if args else ''}"

    patches.replace(logger, "log_scalar_metric", log_scalar_metric)
    patches.wrap(run, "_emit_heartbeat", timed_as(lambda *_: "gathering the new metrics"))
    patches.wrap(run, "_get_captured_output", timed_as(lambda *_: OUTPUT_PART))
    patches.wrap(run, "_safe_call", timed_as(lambda *args: observer_part(*args[:2])))
    kind = observer_class("FileStorageObserver")
    for observer in run.observers:
        if isinstance(observer, kind):
            patches.wrap_for(observer, kind, "save_json", timed_as(rewriting(observer)))
            patches.wrap_for(observer, kind, "save_cout", timed_as(lambda *_: OUTPUT_PART))
