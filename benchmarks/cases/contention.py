"""Other threads and processes that take the time."""

import os
import subprocess
import sys
import threading
import time

import numpy as np

from .job import UPDATE_SECONDS, case


def poll_status(job):
    while True:
        deadline = time.perf_counter() + 0.1 * min(
            0.9, job.extra_seconds / (UPDATE_SECONDS + job.extra_seconds)
        )
        while time.perf_counter() < deadline:
            pass
        time.sleep(
            max(0, deadline - time.perf_counter())
            + 0.1 * UPDATE_SECONDS / (UPDATE_SECONDS + job.extra_seconds)
        )


@case("other", "poll_status")
def busy_thread(job):
    threading.Thread(target=poll_status, args=(job,), daemon=True).start()
    while True:
        job.train()
        yield


NEIGHBOUR = """
import sys, time
share, deadline = float(sys.argv[1]), time.monotonic() + float(sys.argv[2])
while time.monotonic() < deadline:
    until = time.monotonic() + 0.2 * share
    while time.monotonic() < until:
        pass
    time.sleep(0.2 * (1 - share))
"""


@case("other", "another process")
def second_job(job):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    share = min(1, 2 * job.strength / (1 + job.strength))
    subprocess.Popen([sys.executable, "-I", "-c", NEIGHBOUR, str(share), str(job.seconds)])
    while True:
        job.train()
        yield


def spin(weights):
    while True:
        np.tanh(weights)


@case("other", "oversubscription")
def too_many_threads(job):
    cores = len(os.sched_getaffinity(0))
    for _ in range(round(3 * cores * bool(job.strength))):
        threading.Thread(target=spin, args=(np.random.rand(400_000),), daemon=True).start()
    job.weights = np.random.rand(400_000)
    while True:
        job.train(0.05)
        yield
