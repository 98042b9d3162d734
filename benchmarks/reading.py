"""Time and memory of reading unguarded runs, beside the usual ways to read the same files."""

import datetime
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from harness import GUARDED, NAMES, measure, medians, peak_mb


def write_sacred_run(folder, points, names=NAMES):
    """As Sacred lays the file out, and written a column at a time."""
    start, steps = datetime.datetime(2025, 1, 1), range(points // len(names))
    columns = {
        "steps": str,
        "timestamps": lambda step: f'"{start + datetime.timedelta(seconds=step * 0.051):%FT%T.%f}"',
        "values": lambda step: str(step * 0.37) if step % 1_000 else "NaN",
    }
    series = ",\n".join(
        f'    "{column}": [\n      ' + ",\n      ".join(map(written, steps)) + "\n    ]"
        for column, written in columns.items()
    )
    Path(folder, "run.json").write_text(json.dumps({"status": "COMPLETED", "meta": {}}))
    with open(Path(folder, "metrics.json"), "w") as file:
        for number, name in enumerate(names):
            file.writelines([",\n" if number else "{\n", f'  "{name}": {{\n', series, "\n  }"])
        file.write("\n}")


def write_one_metric(folder, points):
    write_sacred_run(folder, points, NAMES[:1])


def write_events(folder, points):
    from tensorboardX import SummaryWriter

    with SummaryWriter(folder) as writer:
        for step in range(points // len(NAMES)):
            for name in NAMES:
                writer.add_scalar(name, step * 0.37, step, walltime=1.7e9 + step * 0.051)


def timed(read):
    """User time stands apart, because a virtual machine is slow to hand out fresh gigabytes."""
    user, began = os.times().user, time.perf_counter()
    read()
    seconds = time.perf_counter() - began
    return {"seconds": seconds, "user": os.times().user - user, "mb": peak_mb()}


def with_check(folder):
    from sacred_guard import check

    def read():
        assert check(folder).runs[0].verdict == "healthy"

    return timed(read)


def with_reader(folder):
    """All that `check` does before it judges: finding the files, and making the timeline."""
    from sacred_guard.readers import formats
    from sacred_guard.readers.discovery import paths

    formats.declared()  # Imports are left out on both sides.

    def read():
        assert paths.find_runs(folder).runs[0].read()[0].windows

    return timed(read)


def with_repair(folder):
    from sacred_guard.api.repairing import repair

    path = Path(folder, "metrics.json")
    os.truncate(path, path.stat().st_size - 1_000)

    def read():
        assert repair(Path(folder))

    return timed(read)


def with_json(folder):
    with open(Path(folder, "metrics.json")) as file:
        return timed(lambda: json.load(file))


def with_accumulator(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return timed(EventAccumulator(folder, size_guidance={"scalars": 0}).Reload)


def compare(write, points, readers, repeats):
    """Each reader is set against the first."""
    with tempfile.TemporaryDirectory() as folder:
        measure(write, folder, points, under=GUARDED)  # The guard writes events sooner.
        for journal in Path(folder).glob("guard/*"):
            journal.unlink()
        first = None
        for reader in readers:
            got = medians(measure(reader, folder) for _ in range(repeats))
            first = first or got
            print(
                f"{write.__name__[6:]}, {points:,} points, {reader.__name__[5:]}: "
                f"{got['seconds']:.3g} s ({got['user']:.2f} s user), peak {got['mb']:.0f} MB, "
                f"{first['seconds'] / got['seconds']:.3g} times as fast",
                flush=True,
            )


CASES = {
    "events": (write_events, 300_000, [with_accumulator, with_reader, with_check], 3),
    "many-events": (write_events, 3_000_000, [with_reader, with_check], 3),
    "metrics": (write_sacred_run, 1_000_000, [with_json, with_check], 3),
    "many-metrics": (write_sacred_run, 10_000_000, [with_check, with_repair], 1),
    "one-long-metric": (write_one_metric, 10_000_000, [with_check, with_repair], 1),
}

if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        compare(*CASES[case])
