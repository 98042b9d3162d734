"""Faults of logging."""

import logging
import time

import numpy as np

from .job import UPDATE_SECONDS, case, cost_of


@case("logging", "metrics.json", logger="sacred")
def many_metrics(job):
    count = max(1, round(2 * job.strength * 0.25 / 5.5e-6 / job.updates)) if job.strength else 0
    while True:
        job.train()
        for number in range(count):
            job.run.log_scalar(f"metric{number}", 0.123)
        yield


@case("logging", "info", logger="sacred")
def arrays_in_info(job):
    count = max(1, round(2 * job.strength * 0.25 / 25e-6 / job.updates))
    while True:
        job.train()
        errors = job.run.info.setdefault("errors", [])
        errors.extend(job.weights[:count])
        if not job.strength:
            del errors[:-20]
        yield


@case("logging", "output", logger="sacred")
def chatty_output(job):
    from sacred.utils import apply_backspaces_and_linefeeds

    job.run.captured_out_filter = apply_backspaces_and_linefeeds
    width = round(2 * job.strength * 0.25 / 0.8e-7 / job.updates) + 10
    while True:
        job.train()
        print("x" * width)
        yield


class Dashboard:
    priority = 0

    def __init__(self, job):
        self.job = job

    def heartbeat_event(self, **event):
        deadline = time.perf_counter() + 0.25 * self.job.extra_seconds / UPDATE_SECONDS
        while time.perf_counter() < deadline:
            pass

    def __getattr__(self, name):
        return lambda *args, **kwargs: None


@case("logging", "Dashboard", logger="sacred")
def slow_observer(job):
    job.run.observers.append(Dashboard(job))
    while True:
        job.train()
        yield


@case("logging", "add_image", logger="tensorboardX")
def frequent_images(job):
    image = np.random.randint(0, 255, (3, 96, 96), dtype=np.uint8)
    owed = 0.0
    while True:
        job.train()
        owed += (job.strength or 0.02) * UPDATE_SECONDS
        while owed > 0:
            owed -= cost_of(lambda _: job.writer.add_image("frame", image), [0])
        yield


@case("logging", "debug|Logger")
def debug_logging(job):
    logger = logging.Logger("agent")
    logger.addHandler(logging.FileHandler("debug.log"))
    each = cost_of(lambda items: [logger.debug("%s", item) for item in items], range(2_000))
    while True:
        job.train()
        for number in range(round((job.strength or 0.02) * UPDATE_SECONDS / each)):
            logger.debug("action %s", number)
        yield
