"""What the guard costs beside 64 idle workers or 200 idle threads: CPU, and the longest pause."""

import multiprocessing
import os
import threading
import time

import psutil
from harness import GUARDED, PYTHON, measure

SECONDS = 15


def train(seconds):
    """Make updates of about 2 ms, and return the longest in milliseconds."""
    from sacred_guard import update

    mark = update if "SACRED_GUARD_PID" in os.environ else int
    longest, last = 0.0, time.perf_counter()
    end = last + seconds
    while last < end:
        sum(range(100_000))
        mark()
        now = time.perf_counter()
        longest, last = max(longest, now - last), now
    return 1000 * longest


def cpu_of(workers):
    """From the scheduler's own count, because that of `cpu_times` moves in steps of 10 ms."""
    total = 0
    for worker in workers:
        for thread in psutil.Process(worker.pid).threads():
            with open(f"/proc/{worker.pid}/task/{thread.id}/schedstat") as file:
                total += int(file.read().split()[0]) / 1e9
    return total


def beside_workers():
    idle, release = os.pipe()
    workers = [multiprocessing.Process(target=os.read, args=(idle, 1)) for _ in range(64)]
    for worker in workers:
        worker.start()
    first_ms, began = train(SECONDS / 3), cpu_of(workers)
    later_ms, used = train(SECONDS), cpu_of(workers) - began
    os.write(release, bytes(len(workers)))
    return f"longest {max(first_ms, later_ms):.0f} ms; they use {used / SECONDS:.2%} of a core"


def beside_threads():
    for _ in range(200):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    return f"longest {train(SECONDS):.0f} ms"


if __name__ == "__main__":
    for job in (beside_workers, beside_threads):
        for name, under in (("stock", PYTHON), ("guarded", GUARDED)):
            print(f"{job.__name__}, {name}: {measure(job, under=under)}")
