"""Usage: watching.py [first | workers | steady [MINUTES]]. What watching costs, side by side."""

import multiprocessing
import os
import sys
import time

import psutil
from harness import GUARDED, PYTHON, measure, medians


def updater():
    import sacred_guard

    return sacred_guard.update if "SACRED_GUARD_PID" in os.environ else int


def first_updates():
    """The first update, and the longest of those in the next second."""
    update = updater()
    gaps, last = [], time.perf_counter()
    end = last + 1
    while last < end:
        update()
        gaps.append(-last + (last := time.perf_counter()))
    return {"first": 1000 * gaps[0], "longest": 1000 * max(gaps)}


def steady(minutes):
    """CPU beside the work in the last sixth of a run with a million live objects, in percent."""
    import numpy as np

    update, heap, weights = updater(), [[n] for n in range(1_000_000)], np.random.rand(40_000)
    for seconds in (50 * minutes, 10 * minutes):
        began, cpu, work = time.monotonic(), time.process_time(), 0.0
        while time.monotonic() < began + seconds:
            before = time.thread_time()
            weights = np.tanh(weights) + len(heap)
            time.sleep(0.1)  # A GPU at work.
            work += time.thread_time() - before
            update()
    return 100 * (time.process_time() - cpu - work) / seconds


def serve(pipe):
    import numpy as np

    state, began, work = np.zeros(1000), time.process_time(), -time.thread_time()
    while pipe.recv():
        pipe.send(float((state := state + 1).sum()))
    beside = time.process_time() - began - (time.thread_time() + work)
    pipe.send([psutil.Process().memory_full_info().uss / 1e6, beside])


def worker(method, seconds=30):
    """A worker's private memory in MB, and its CPU beside its own thread's, in percent."""
    from tensorboardX import SummaryWriter

    context = multiprocessing.get_context(method)
    ours, theirs = context.Pipe()
    context.Process(target=serve, args=(theirs,)).start()
    with SummaryWriter("events") as writer:
        for step in range(50 * seconds):
            ours.send(True)
            writer.add_scalar("reward", ours.recv(), step)
            time.sleep(0.02)
    ours.send(False)
    megabytes, beside = ours.recv()
    return megabytes, 100 * beside / seconds


if __name__ == "__main__":
    wanted, minutes = (*sys.argv[1:2], "")[0], float((*sys.argv[2:3], 12)[0])
    for name, under in (("stock", PYTHON), ("guarded", GUARDED)):
        if wanted in ("", "first"):
            got = medians(measure(first_updates, under=under) for _ in range(7))
            print(f"{name}: first update {got['first']:.1f} ms, longest {got['longest']:.1f} ms")
        for method in ("fork", "forkserver", "spawn") if wanted in ("", "workers") else ():
            megabytes, percent = measure(worker, method, under=under)
            print(f"{name}: {method} worker {megabytes:.1f} MB, {percent:.2f}% of a core")
        if wanted in ("", "steady"):
            print(f"{name}: {measure(steady, minutes, under=under):.3f}% of a core at the end")
