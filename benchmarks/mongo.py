"""Guarded runs against a real mongod: a beat's cost, an outage, and many runs at once."""

import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import GUARDED, NAMES, PYTHON, log_points, measure, peak_mb, run_sacred
from sacred.observers import MongoObserver

import sacred_guard

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.mongod import LossyLink, Mongod


def beats_after(history, port):
    """Beats are called by hand, and each is timed until the server shows it."""
    import pymongo

    server = type("Server", (), {"port": port})
    link, database = LossyLink(server), f"beats{time.monotonic_ns()}"
    shown = pymongo.MongoClient("127.0.0.1", port)[database].runs

    def beat(run):
        before, began, sent = shown.find_one()["heartbeat"], time.perf_counter(), link.sent_bytes
        run._emit_heartbeat()
        while shown.find_one({}, {"heartbeat": 1})["heartbeat"] == before:
            time.sleep(0.002)
        seconds = time.perf_counter() - began
        time.sleep(0.5)
        return 1000 * seconds, link.sent_bytes - sent

    def body(run):
        log_points(run.log_scalar, history)
        beat(run)
        time.sleep(8)
        costs = []
        for number in range(20):
            log_points(run.log_scalar, 1_000, history + 100 * number)
            costs.append(beat(run))
        return [statistics.mean(column) for column in zip(*costs)]

    return run_sacred(body, MongoObserver(url=link.url, db_name=database), beat=1000)


def steady_run(url, database, steps, pause):
    def body(run):
        start_mb, longest = peak_mb(), 0.0
        for step in range(steps):
            began = time.perf_counter()
            log_points(run.log_scalar, len(NAMES), step)
            print("step", step)
            longest = max(longest, time.perf_counter() - began)
            time.sleep(pause)
        return {"id": run._id, "mb": peak_mb() - start_mb, "longest_ms": 1000 * longest}

    return run_sacred(body, MongoObserver(url=url, db_name=database), beat=1)


def is_whole(server, database, run_id, steps):
    with sacred_guard.open_mongo_run(f"{server.url}/{database}", run_id) as run:
        metrics, output = run.metrics(), run.captured_out()
        return (
            run.entry["status"] == "COMPLETED"
            and all(metrics[name]["steps"] == list(range(steps)) for name in NAMES)
            and output.count("step ") == steps
        )


def beat_cost(server):
    for label, under in ("stock", PYTHON), ("guarded", GUARDED):
        for history in 10_000, 1_000_000:
            ms, sent = measure(beats_after, history, server.port, under=under)
            print(f"{label}, {history:,} points: a beat takes {ms:.0f} ms and {sent:,.0f} bytes")


def outage(server):
    with ThreadPoolExecutor() as pool:
        job = pool.submit(measure, steady_run, server.url, "outage", 8_000, 0.01, under=GUARDED)
        time.sleep(10)
        server.stop()
        time.sleep(60)
        server.start()
        got = job.result()
    print(f"60 s outage: {got}, whole: {is_whole(server, 'outage', got['id'], 8_000)}")


def many_runs(server):
    def one(_):
        return measure(steady_run, server.url, "many", 5_000, 0.002, under=GUARDED)["id"]

    with ThreadPoolExecutor(16) as pool:
        ids = set(pool.map(one, range(16)))
    print(f"16 runs at once: {sum(is_whole(server, 'many', each, 5_000) for each in ids)} whole")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Mongod(folder) as mongod:
        for part in beat_cost, outage, many_runs:
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part(mongod)
