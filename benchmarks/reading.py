"""Time and memory of `check` on unguarded runs, beside the usual ways to read the same files."""

import datetime
import json
import os
import tempfile
import time
from pathlib import Path

from harness import GUARDED, NAMES, measure, medians, peak_mb


def write_sacred_run(folder, points):
    start, steps = datetime.datetime(2025, 1, 1), range(points // len(NAMES))
    times = [(start + datetime.timedelta(seconds=step * 0.051)).isoformat() for step in steps]
    series = {"steps": list(steps), "timestamps": times, "values": [s * 0.37 for s in steps]}
    Path(folder, "run.json").write_text(json.dumps({"status": "COMPLETED", "meta": {}}))
    with open(Path(folder, "metrics.json"), "w") as file:
        json.dump(dict.fromkeys(NAMES, series), file, indent=2)


def write_events(folder, points):
    from tensorboardX import SummaryWriter

    with SummaryWriter(folder) as writer:
        for step in range(points // len(NAMES)):
            for name in NAMES:
                writer.add_scalar(name, step * 0.37, step, walltime=1.7e9 + step * 0.051)


def timed(read):
    """User time stands apart, because a virtual machine is slow to hand out fresh gigabytes."""
    start_mb, user, began = peak_mb(), os.times().user, time.perf_counter()
    read()
    seconds = time.perf_counter() - began
    return {"seconds": seconds, "user": os.times().user - user, "mb": peak_mb() - start_mb}


def with_check(folder):
    from sacred_guard import check

    def read():
        assert check(folder).runs[0].verdict == "healthy"

    return timed(read)


def with_json(folder):
    with open(Path(folder, "metrics.json")) as file:
        return timed(lambda: json.load(file))


def with_accumulator(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return timed(EventAccumulator(folder, size_guidance={"scalars": 0}).Reload)


def compare(write, points, readers, repeats):
    with tempfile.TemporaryDirectory() as folder:
        measure(write, folder, points, under=GUARDED)  # The guard writes events sooner.
        for journal in Path(folder).glob("guard/*"):
            journal.unlink()
        for reader in readers:
            got = medians(measure(reader, folder) for _ in range(repeats))
            print(
                f"{write.__name__[6:]}, {points:,} points, {reader.__name__[5:]}: "
                f"{got['seconds']:.2f} s ({got['user']:.2f} s user), +{got['mb']:.0f} MB"
            )


if __name__ == "__main__":
    compare(write_sacred_run, 1_000_000, [with_json, with_check], 3)
    compare(write_sacred_run, 10_000_000, [with_json, with_check], 3)
    compare(write_events, 300_000, [with_accumulator, with_check], 3)
    compare(write_events, 3_000_000, [with_check], 3)
