"""Measures a run and changes none of its behaviour."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sacred.observers import FileStorageObserver, MongoObserver

from ...monitor.clock import Trust
from ...monitor.recording import Recording
from ...runtime.boundary import Boundary
from ...runtime.patches import Patches

LOG_SCALAR = "Run.log_scalar"
OUTPUT_PART = "captured output and its filter"
_counting = Boundary("timing a log call")


class PartTimer:
    """CPU time of the parts of a beat. A part inside another is not counted twice."""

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
    name = type(observer).__name__
    handler = getattr(type(observer), method, None)
    if handler is getattr(FileStorageObserver, method, False):
        return f"{name} rewrites {'metrics.json' if method == 'log_metrics' else 'run.json'}"
    if handler is getattr(MongoObserver, method, False):
        return (
            f"{name} {'pushes metrics' if method == 'log_metrics' else 'resends info and output'}"
        )
    return f"{name}.{method}"


def time_stock_run(run: Any, patches: Patches, recording: Recording) -> None:
    timer = PartTimer(recording)
    source = recording.clock.source("Sacred", Trust.LOGGED)

    def log_scalar(original: Any, *args: Any, **kwargs: Any) -> None:
        began = time.perf_counter()
        original(*args, **kwargs)
        with _counting:
            recording.windows.add_call(LOG_SCALAR, time.perf_counter() - began)
            name = args[0] if args else kwargs["metric_name"]
            source.mark(name, run._metrics._metric_step_counter[name])

    def timed_as(label_of: Any) -> Any:
        def around(original: Any, *args: Any, **kwargs: Any) -> Any:
            with timer.part(label_of(*args)):
                return original(*args, **kwargs)

        return around

    patches.wrap(run._metrics, "log_scalar_metric", log_scalar)
    patches.wrap(run, "_emit_heartbeat", timed_as(lambda: "gathering the new metrics"))
    patches.wrap(run, "_get_captured_output", timed_as(lambda: OUTPUT_PART))
    patches.wrap(run, "_safe_call", timed_as(observer_part))
    for observer in run.observers:
        if isinstance(observer, FileStorageObserver):
            name = type(observer).__name__
            rewrites = timed_as(lambda _, file="", name=name: f"{name} rewrites {file}")
            patches.wrap(observer, "save_json", rewrites)
            patches.wrap(observer, "save_cout", timed_as(lambda: OUTPUT_PART))
