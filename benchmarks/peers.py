"""The cost of logging, of watching and of the import, beside the other tools for each job.

Needs the `benchmarks` extra. Arguments choose parts: logging_cost, watching_cost, import_cost.
"""

import importlib
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil
from harness import GUARDED, PYTHON, cpu_seconds, log_points, measure, medians, run_sacred

BIN = Path(sys.executable).parent


def per_point(log, finish, points):
    began, on_thread = cpu_seconds(), time.thread_time()
    log_points(log, points)
    in_call = time.thread_time() - on_thread
    finish()
    return {"call": 1e6 * in_call / points, "total": 1e6 * (cpu_seconds() - began) / points}


def sacred_points(points):
    began, figures = run_sacred(
        lambda run: (cpu_seconds(), per_point(run.log_scalar, lambda: None, points))
    )
    return figures | {"total": 1e6 * (cpu_seconds() - began) / points}


def writer_points(points, module):
    writer = importlib.import_module(module).SummaryWriter("events")
    return per_point(writer.add_scalar, writer.close, points)


def wandb_points(points):
    os.environ.update(WANDB_ERROR_REPORTING="false", WANDB_MODE="offline")
    import wandb

    run, row = wandb.init(dir="."), {}

    def log(name, value, step):  # A step's ten values in one call, which is wandb's cheap way.
        row[name] = value
        if len(row) == 10:
            run.log(row, step=step)
            row.clear()

    return per_point(log, run.finish, points)


def mlflow_points(points):
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_ALLOW_FILE_STORE="true")
    import mlflow

    mlflow.set_tracking_uri(Path("mlruns").absolute().as_uri())
    mlflow.start_run()
    row = {}

    def log(name, value, step):
        row[name] = value
        if len(row) == 10:
            mlflow.log_metrics(row, step=step)
            row.clear()

    return per_point(log, mlflow.end_run, points)


def logging_cost():
    print("CPU microseconds a point: in the call, and in all")
    for label, under, job, *arguments in [
        ("Sacred, guarded", GUARDED, sacred_points, 300_000),
        ("Sacred", PYTHON, sacred_points, 300_000),
        ("torch writer, guarded", GUARDED, writer_points, 30_000, "torch.utils.tensorboard"),
        ("torch writer", PYTHON, writer_points, 30_000, "torch.utils.tensorboard"),
        ("tensorboardX, guarded", GUARDED, writer_points, 30_000, "tensorboardX"),
        ("tensorboardX", PYTHON, writer_points, 30_000, "tensorboardX"),
        ("wandb offline", PYTHON, wandb_points, 30_000),
        ("MLflow file store", PYTHON, mlflow_points, 3_000),
    ]:
        got = medians(measure(job, *arguments, under=under) for _ in range(3))
        print(f"  {label:24}{got['call']:8.1f}{got['total']:8.1f}")


def watched_loop(census_seconds):
    """Returns the CPU of everything but the updates, over theirs, and an update's own CPU."""
    import numpy as np
    import objgraph

    import sacred_guard

    guarded = "SACRED_GUARD_PID" in os.environ
    heap, weights, updates = [[n] for n in range(1_000_000)], np.random.rand(2_000), []
    parent = psutil.Process().parent()  # py-spy samples from there.

    def all_cpu():
        return cpu_seconds() + sum(parent.cpu_times()[:2])

    if guarded:
        sacred_guard.update()  # The first one imports the monitor. No tool's start-up is counted.
        time.sleep(1)
    began, counted, end = all_cpu(), time.monotonic(), time.monotonic() + 60
    while (now := time.monotonic()) < end:
        before = time.thread_time()
        for _ in range(1_000):
            weights = np.tanh(weights) + sum([0.001] * 100)
        updates.append(time.thread_time() - before)
        if guarded:
            sacred_guard.update()
        if census_seconds and now - counted > census_seconds:
            counted = now
            objgraph.growth()
    beside = (all_cpu() - began) / sum(updates) - 1
    return {"beside": beside, "update_ms": 1000 * statistics.mean(updates), "heap": len(heap)}


def watching_cost():
    print("With 1M live objects: CPU beside the updates, and the CPU of one update")
    for label, under, census_seconds in [
        ("nothing", PYTHON, 0),
        ("sacred-guard", GUARDED, 0),
        ("py-spy", (BIN / "py-spy", "record", "-o", "spy.svg", "--", *PYTHON), 0),
        ("memray", (*PYTHON, "-m", "memray", "run", "-o", "trace.bin"), 0),
        ("Scalene", (*PYTHON, "-m", "scalene", "run"), 0),
        ("objgraph.growth(), 2 s", PYTHON, 2),
    ]:
        try:
            got = measure(watched_loop, census_seconds, under=under, timeout=120)
        except subprocess.TimeoutExpired:  # Scalene can stall on this heap, and fill the memory.
            print(f"  {label:24}did not finish")
        else:
            print(f"  {label:24}{got['beside']:8.2%}{got['update_ms']:8.2f} ms")


def import_ms():
    importlib.import_module("sacred")
    began = time.perf_counter()
    importlib.import_module("sacred_guard.patch")
    return 1000 * (time.perf_counter() - began)


def import_cost():
    milliseconds = statistics.median(measure(import_ms) for _ in range(9))
    print(f"Importing the patch after Sacred: {milliseconds:.0f} ms")


if __name__ == "__main__":
    for part in logging_cost, watching_cost, import_cost:
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
