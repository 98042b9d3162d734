"""Usage: soak.py [MINUTES]. Memory and overhead of a long, healthy, guarded run, by sixths."""

import sys
import time
from pathlib import Path

import psutil
from harness import GUARDED, log_points, measure, run_sacred

import sacred_guard


def soak(minutes):
    from tensorboardX import SummaryWriter

    def body(run):
        writer, step, parts = SummaryWriter("events"), 0, []
        for _ in range(6):
            began, cpu, work = time.monotonic(), time.process_time(), 0.0
            while time.monotonic() - began < minutes * 10:
                before = time.thread_time()
                time.sleep(0.02)  # A GPU at work.
                work += time.thread_time() - before
                log_points(run.log_scalar, 10, step)
                writer.add_scalar("loss", 0.5, step)
                print("update", step := step + 1)
            share = (time.process_time() - cpu - work) / (time.monotonic() - began)
            parts.append(
                f"{psutil.Process().memory_info().rss / 1e6:.1f} MB, {share:.2%} of a core"
            )
        return parts, step

    parts, updates = run_sacred(body)
    (run,) = sacred_guard.check("runs/1").runs
    size = sum(path.stat().st_size for path in Path().rglob("journal-*"))
    windows = len(run.timeline.samples)
    return [*parts, f"{updates} updates, {run.verdict}; journal {size:,} bytes, {windows} windows"]


if __name__ == "__main__":
    print(*measure(soak, float(sys.argv[1]) if sys.argv[1:] else 30, under=GUARDED), sep="\n")
