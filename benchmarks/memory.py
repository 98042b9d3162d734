"""Peak memory and time of a guarded Sacred run, at one load and at up to ten times that load."""

import json
import time
from pathlib import Path

from harness import GUARDED, PYTHON, log_points, measure, peak_mb, run_sacred
from sacred import Experiment  # noqa: F401 (imported before the baseline is taken)

POINTS, LINES = 2_000_000, 500_000


def heavy_run(scale):
    def body(run):
        before = peak_mb(), time.monotonic()
        log_points(run.log_scalar, POINTS * scale)
        for _ in range(LINES * scale):
            print("-" * 99)
        return before

    start_mb, began = run_sacred(body)
    figures = {"mb": peak_mb() - start_mb, "seconds": time.monotonic() - began}
    with open("runs/1/metrics.json") as saved:
        points = sum(len(series["steps"]) for series in json.load(saved).values())
    lines = Path("runs/1/cout.txt").stat().st_size // 100
    return figures | {"whole": (points, lines) == (POINTS * scale, LINES * scale)}


if __name__ == "__main__":
    for label, under, scale in (
        ("stock", PYTHON, 1),
        ("guarded", GUARDED, 1),
        ("guarded", GUARDED, 5),
        ("guarded", GUARDED, 10),
    ):
        got = measure(heavy_run, scale, under=under)
        print(
            f"{label} x{scale}: +{got['mb']:.0f} MB, {got['seconds']:.1f} s, whole: {got['whole']}"
        )
